"""Every suite by name, as a list of jobs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from operator import attrgetter
from typing import Any, NamedTuple

from safeshift.core.errors import InputError, lookup, require_at_least
from safeshift.experiments.methods import method_of
from safeshift.experiments.records import Job
from safeshift.methods.catalogue import DASAR_ABLATIONS
from safeshift.methods.meta.catalogue import WO_CONTRASTIVE
from safeshift.tasks.catalogue import benchmark
from safeshift.tasks.families.catalogue import built_in_family

ROBOTS = ("ant", "cheetah", "hopper", "walker")
PAPER_GAPS = ("gravity", "friction", "density")
STRUCTURAL_GAPS = ("actuator", "dead_zone", "fluid", "joint_range", "mixed")
SEED_OFFSETS = {2.0: 0, 1.5: 1000, 0.5: 2000}
"""Each of the paper's levels has a seed of its own, so that a cell's runs are independent."""
PAPER_METHODS = ("dasar", "sac-lag-id", "sac-lag", "darc-lag", "h2o-lag", "cpq")
FAMILIES = ("ant-dir", "cheetah-vel", "ant-walk", "cheetah-walk", "ant-circle", "ant-goal")
META_METHODS = ("costa", "focal", "corro", "pearl", "vanilla")
META_EPISODES = 20
# The paper's values, as multiples of its defaults, since ours differ.
SWEEPS = {
    "bonus_weight": (0, 0.4, 1, 2),
    "learner.cost_confidence": (0, 0.5, 1, 2.5),
    "error_confidence": (0, 0.5, 1, 2),
}
SWEEP_ENDS = {"wo_ucb_c": "learner.cost_confidence x0", "wo_ucb_i": "error_confidence x0"}
"""These ablations are also points of a sweep, and are run once."""
LOGGED_EPISODES = (50, 20, 10)


class Choice(NamedTuple):
    """An empty field means the suite's own."""

    seeds: tuple[int, ...] = ()
    methods: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()
    levels: tuple[float, ...] = ()


Variants = Callable[[Job], Iterable[dict[str, Any]]]


@dataclass(frozen=True)
class Suite:
    summary: str
    methods: Sequence[str]
    problems: Sequence[str]
    gaps: Sequence[str] = ()
    levels: Sequence[float] = tuple(SEED_OFFSETS)
    kind: Any = "sim_to_real"
    variants: Variants = lambda job: ()
    """Changes to a job's fields, each of which is a further job."""


def _ablations(job: Job) -> Iterator[dict[str, Any]]:
    return ({"variant": name, "changes": changes} for name, changes in DASAR_ABLATIONS.items())


def _data_sizes(job: Job) -> Iterator[dict[str, Any]]:
    return ({"variant": f"{count} episodes", "logged_episodes": count} for count in LOGGED_EPISODES)


def _sweeps(job: Job) -> Iterator[dict[str, Any]]:
    config = method_of(job)
    for name, factors in SWEEPS.items():
        try:
            usual = attrgetter(name)(config)
        except AttributeError:
            raise InputError(f"method {job.method!r} has no setting {name!r} to sweep") from None
        for factor in factors:
            if factor != 1 and (variant := f"{name} x{factor:g}") not in SWEEP_ENDS.values():
                yield {"variant": variant, "changes": {name: factor * usual}}
    yield from (ablation for ablation in _ablations(job) if ablation["variant"] in SWEEP_ENDS)


def _without_contrast(job: Job) -> list[dict[str, Any]]:
    return [{"variant": "wo_contrastive", "changes": WO_CONTRASTIVE}]


SUITES = {
    "dasar-main": Suite("DASaR's Table 1, with ours", ("auto", *PAPER_METHODS, "cloned"), ROBOTS, PAPER_GAPS),
    "dasar-ablations": Suite("DASaR's four ablations", ["dasar"], ROBOTS[:2], PAPER_GAPS[:2], variants=_ablations),
    "dasar-data": Suite("100, 50, 20 and 10 logged episodes", ["dasar"], ["ant"], ["gravity"], variants=_data_sizes),
    "dasar-sensitivity": Suite("DASaR's three sweeps", ["dasar"], ["ant"], ["gravity"], [2], variants=_sweeps),
    "dasar-states": Suite("t-SNE of simulated and real states", PAPER_METHODS[:5], ["ant"], ["gravity"], [2]),
    "dasar-toy": Suite("The toy case against DARC", ["dasar", "darc-lag"], ["toy"], ["stretch"], [2]),
    "dasar-uncertainty": Suite("Real return against the inverse model's spread", ["dasar"], ["ant"], PAPER_GAPS, [2]),
    "costa-main": Suite("COSTA's table, with `filter`", META_METHODS, FAMILIES, kind="meta"),
    "costa-generalisation": Suite("Unseen speed limits", META_METHODS[:4], ["cheetah-vel"], kind="meta"),
    "costa-transfer": Suite("Learning an unseen task from a meta run", ["costa"], ["ant-dir"], kind="transfer"),
    "costa-embedding": Suite("t-SNE of one behaviour under each rule", META_METHODS[:4], ["ant-dir"], kind="meta"),
    "costa-ablations": Suite("COSTA's two ablations", ["costa"], FAMILIES[:2], kind="meta", variants=_without_contrast),
    "adaptation-cost": Suite("What each strategy pays to adapt", ["costa"], FAMILIES, kind="meta"),
    "structural-gaps": Suite(
        "Gaps that no parameter explains", ["auto", "dasar", "calibrated", "ppo-lag"], ROBOTS[1:3], STRUCTURAL_GAPS, [2]
    ),
    "learners": Suite("Trained and judged on one system", ["ppo-lag", "sac-lag"], [*ROBOTS, "cheetah-velocity"]),
}


def jobs_of(name: str, choice: Choice, preset: str, settings: dict[str, Any], episodes: int | None) -> list[Job]:
    suite, jobs = lookup("suite", name, SUITES), []
    if not choice.seeds:
        raise InputError("give at least one seed")
    require_at_least("seed", min(choice.seeds), 0)
    if not suite.gaps and (choice.gaps or choice.levels):
        raise InputError(f"suite {name!r} has no gaps or levels to choose")
    shifts: list[Any] = [*product(choice.levels or suite.levels, choice.gaps or suite.gaps)] or [(None, None)]
    for seed, (level, gap), problem in product(choice.seeds, shifts, choice.problems or suite.problems):
        own: dict[str, Any] = {"kind": suite.kind, "problem": problem, "gap": gap, "level": level, "preset": preset}
        own |= {"settings": settings, "seed": seed + SEED_OFFSETS.get(level, 0)}
        if suite.kind == "sim_to_real":
            benchmark(problem).simulator({gap: level} if gap else {})
            if benchmark(problem).reads:
                raise InputError(
                    f"a suite's tables have one budget, but {problem!r} has several; use train and evaluate"
                )
            own |= {"episodes": episodes} if episodes else {}
        else:
            if not built_in_family(problem).held_out_tasks and suite.kind == "transfer":
                raise InputError(f"family {problem!r} has no held-out task to transfer to")
            own["episodes"] = episodes or META_EPISODES
        for method in choice.methods or suite.methods:
            plain = Job(method=method, **own)
            jobs += [plain, *(plain.model_copy(update=change) for change in suite.variants(plain))]
    return list({job.name: job for job in jobs}.values())
