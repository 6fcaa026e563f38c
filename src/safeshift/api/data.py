"""Make and inspect datasets."""

from dataclasses import dataclass
from pathlib import Path

from safeshift.benchmarks import behaviour
from safeshift.benchmarks.catalogue import BENCHMARKS, benchmark
from safeshift.benchmarks.datasets import record_logs
from safeshift.benchmarks.families import gaits
from safeshift.benchmarks.families.catalogue import EPISODES, built_in_family
from safeshift.core.errors import InputError, lookup, require_at_least
from safeshift.core.seeds import generator
from safeshift.data import family_file, npz
from safeshift.learners.progress import Snapshot
from safeshift.methods.controllers import PolicyController
from safeshift.runs import archive
from safeshift.runs.directory import require_unused
from safeshift.runs.training import OnProgress, Progress


@dataclass(frozen=True)
class DataSummary:
    episodes: int
    transitions: int
    return_mean: float
    return_range: tuple[float, float]
    cost_mean: float
    cost_range: tuple[float, float]
    early_termination_rate: float
    budget: float | None
    safe_episodes: int | None
    """Those within the budget that did not end early."""


def make_data(task: str, *, out: str | Path, episodes: int = 100, seed: int = 0) -> DataSummary:
    """Record a built-in task's five behaviour policies on its real system, into the new NPZ file `out`."""
    source = benchmark(task)
    require_at_least("episodes", episodes, 1)
    path, rules = _new_file(out), source.task()
    npz.write(path, record_logs(rules, source.real_system(), episodes, seed), rules.name)
    return describe_data(path, budget=rules.budget)


def make_family(family: str, *, out: str | Path, episodes: int = EPISODES, seed: int = 0) -> dict[Path, DataSummary]:
    """Record a built-in family's training tasks into the new directory `out`, with a family.toml that names them."""
    source = built_in_family(family)
    require_unused(Path(out))
    files = family_file.write(Path(out), source.family((), episodes, seed))
    return {file: describe_data(file, budget=source.budget) for file in files}


def describe_data(file: str | Path, *, budget: float | None = None) -> DataSummary:
    """Figures of the episodes in an NPZ file. Safe ones are counted only against a given budget."""
    logs = npz.read(Path(file))
    returns, costs, ended_early = logs.returns, logs.costs, logs.failed(False)
    if budget is not None:
        require_at_least("budget", budget, 0)
    return DataSummary(
        episodes=len(logs),
        transitions=len(logs.steps.state),
        return_mean=float(returns.mean()),
        return_range=(float(returns.min()), float(returns.max())),
        cost_mean=float(costs.mean()),
        cost_range=(float(costs.min()), float(costs.max())),
        early_termination_rate=float(ended_early.mean()),
        budget=budget,
        safe_episodes=None if budget is None else int(((costs <= budget) & ~ended_early).sum()),
    )


def train_behaviours(
    task: str,
    *,
    out: str | Path,
    steps: int | None = None,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> None:
    """Train a task's five behaviour policies anew, as the shipped ones were, into the new file `out`.

    The names ant-gait and cheetah-gait give the policies that the families' logs come from.
    """
    usual_steps = {name: source.behaviour_steps for name, source in BENCHMARKS.items()}
    usual_steps |= {f"{robot}-gait": count for robot, count in gaits.STEPS.items()}
    usual, path = lookup("task", task, usual_steps), _new_file(out)
    steps, rng = usual if steps is None else steps, generator("behaviour", seed)
    require_at_least("steps", steps, behaviour.LEAST_STEPS)

    def report(budget: float, stage: str, snapshot: Snapshot | None) -> None:
        if on_progress is not None:
            on_progress(Progress.of(f"{stage} at budget {budget:g}", budget, snapshot))

    policies: object
    if task in BENCHMARKS:
        policies = behaviour.train(benchmark(task).task(), benchmark(task).real_system(), steps, rng, report)
    else:
        world, training = gaits.train(task.removesuffix("-gait"), steps, rng)
        for snapshot in training:
            report(0, "learning", snapshot)
        policies = PolicyController.of(snapshot, world)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(archive.encode(policies))


def _new_file(out: str | Path) -> Path:
    if Path(out).exists():
        raise InputError(f"{out} already exists and is never overwritten; choose another path or remove it")
    return Path(out)
