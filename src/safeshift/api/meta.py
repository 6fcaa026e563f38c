"""Meta-train on logs of several safety rules, and adapt to an unknown one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from safeshift.core.errors import InputError, require_at_least, require_unused
from safeshift.core.rollout import advance
from safeshift.core.seeds import generator
from safeshift.data import family_file
from safeshift.data.arrays import fingerprint
from safeshift.methods.meta.adaptation import Adaptation
from safeshift.methods.meta.catalogue import configure
from safeshift.problems.code import execute, guarded, importing_from
from safeshift.runs.directory import LogsRecord, Run, RunRecord
from safeshift.runs.evaluation import measure
from safeshift.runs.machine import Device, computing_on, find
from safeshift.runs.measurements import keep
from safeshift.runs.meta import MetaRun, Session, meta_train_into
from safeshift.runs.results import Evaluation
from safeshift.runs.training import OnProgress
from safeshift.runs.writer import RunWriter
from safeshift.sims.layouts import layout_of
from safeshift.tasks.families.catalogue import EPISODES, FAMILIES, built_in_family
from safeshift.tasks.families.rules import Rule

Reset = Callable[[], np.ndarray]
StepOnce = Callable[[np.ndarray], Any]
"""From an action to (next_state, reward, cost, terminated)."""


@dataclass(frozen=True)
class Adapted:
    run: Run
    evaluation: Evaluation | None
    """On fresh episodes after adaptation. Only a built-in task is measured."""

    @property
    def course(self) -> dict[str, Any]:
        """The trials, what they cost, and the final belief."""
        return (self.run.record.evidence or {})["adaptation"]


def meta_train(
    family: str | Path,
    *,
    out: str | Path,
    method: str = "costa",
    preset: str = "fast",
    tasks: Sequence[int] = (),
    episodes: int | None = None,
    start: str | Path | MetaRun | None = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    device: Device = "cpu",
    on_progress: OnProgress | None = None,
) -> MetaRun:
    """Train on a built-in family or a family.toml, offline, into the new directory `out`.

    For a built-in family, `tasks` and `episodes` say whose logs to regenerate and how many of each. `start` is an
    earlier meta run whose networks training begins from. If a task has no safe episode, `objection` says so.
    """
    find(device)
    config = configure(method, preset, str(family), settings or {})
    require_unused(Path(out))
    require_at_least("seed", seed, 0)
    first = None if start is None else MetaRun.open(start).model
    if str(family) not in FAMILIES and (Path(family).suffix.lower() == ".toml" or Path(family).is_file()):
        if tasks or episodes is not None:
            raise InputError(f"tasks and episodes are for built-in families; {family} names its own logs")
        (problem, files), layout = family_file.read(Path(family)), None
    else:
        source = built_in_family(str(family))
        problem, files = source.family(tasks, EPISODES if episodes is None else episodes), []
        layout = layout_of(source.rule(0).system)
    if first is not None:
        config.require_fit(first, problem)
    logs = problem.joined
    record = RunRecord(
        kind="meta",
        task=problem.name,
        gaps={},
        budget=problem.terms.budget,
        method=method,
        preset=preset,
        seed=seed,
        config=asdict(config),
        logs=LogsRecord(files=[file.name for file in files], episodes=len(logs), sha256=fingerprint(logs)),
        layout=layout,
        device=device,
    )
    with computing_on(device), RunWriter.create(Path(out), record, {"family": problem, "start": first}) as writer:
        return meta_train_into(writer, problem, config, first, on_progress)


def start_adaptation(
    run: str | Path | MetaRun, *, strategy: str | None = None, budget: float | None = None, seed: int = 0
) -> Session:
    """Begin to adapt in a loop of your own. By default a COSTA run uses `filter`, and a baseline its own strategy.

    `budget` limits the cost of all trials together. By default it is one episode's budget for `filter`,
    and unlimited for the other strategies.
    """
    return Session(MetaRun.open(run), strategy, budget, seed)


def meta_adapt(
    run: str | Path | MetaRun,
    *,
    task: int | None = None,
    system: str | Path | None = None,
    strategy: str | None = None,
    budget: float | None = None,
    episodes: int = 100,
    seed: int = 0,
    out: str | Path | None = None,
) -> Adapted:
    """Adapt to a built-in family's `task`, or to the `system` that a Python file drives, and save the controller.

    The file defines reset() and step(action), and is executed. If the chosen controller is one that no trial ran, it
    gets a trial of its own there. On a built-in task, it is measured on `episodes` fresh episodes instead. The run's
    `objection` says if nothing vouches for it. Whatever stops the adaptation, the trials so far are saved.
    """
    run = MetaRun.open(run)
    if (task is None) == (system is None):
        raise InputError("give either a task of a built-in family, or a system file with reset() and step(action)")
    require_at_least("episodes", episodes, 1)
    if out is not None:
        require_unused(Path(out))
    session = Session(run, strategy, budget, seed)
    if system is None:
        rule = _rule(run.record, task, f"{run.path} was trained on your own logs; give a system file, not a task")
        reset, step = built_in_system(rule, generator("adaptation starts", seed))
    else:
        rule, (reset, step) = None, _users_system(Path(system))
    # Before the trials: what they cost would be wasted if the result had nowhere to go.
    place = run.new_directory() if out is None else Path(out)
    place.mkdir(parents=True, exist_ok=True)
    measured = None
    try:
        drive(session, reset, step)
        if rule is None:
            session.try_choice()
            drive(session, reset, step)
        else:
            measured = measure(session.controller, *rule[:2], "real", episodes, seed)
    except BaseException as error:
        session.abandon_episode()
        if not session.attempts:
            place.rmdir()
            raise
        session.save(place, built_in_task=task, objection="the adaptation was stopped before its end")
        kept = f"The trials so far cost {session.cost:g}, and are kept in {place}"
        if isinstance(error, InputError | KeyboardInterrupt):
            error.args = (f"{str(error) or 'interrupted'}. {kept}",)
        else:
            error.add_note(kept)
        raise
    adapted = session.save(place, built_in_task=task, measured=measured)
    return Adapted(adapted, None if measured is None else keep(place, "adapt", "trained", measured))


def rule_of(run: Run) -> Rule:
    """The built-in task that a run was adapted to."""
    task = (run.record.evidence or {}).get("built_in_task")
    return _rule(run.record, task, f"{run.path} was adapted to your own system, which safeshift cannot run")


def _rule(record: RunRecord, task: int | None, otherwise: str) -> Rule:
    if task is None or (record.logs is not None and record.logs.files):
        raise InputError(otherwise)
    return built_in_family(record.task).rule(task)


def drive(session: Adaptation, reset: Reset, step: StepOnce) -> None:
    while not session.done:
        state, stop = reset(), False
        while not stop:
            result = step(session.act(state))
            if not isinstance(result, tuple | list) or len(result) != 4:
                raise InputError("step(action) must return (next_state, reward, cost, terminated)")
            state, stop = result[0], session.report(*result)


def _users_system(path: Path) -> tuple[Reset, StepOnce]:
    with importing_from(path.parent):
        names, _ = execute(path)
    for name in ("reset", "step"):
        if not callable(names.get(name)):
            raise InputError(f"{path} defines no function {name!r}; it needs reset() and step(action)")
    return guarded(names["reset"], "reset"), guarded(names["step"], "step")


def built_in_system(rule: Rule, rng: np.random.Generator) -> tuple[Reset, StepOnce]:
    state = np.empty((1, rule.system.state_size))

    def reset() -> np.ndarray:
        state[:] = rule.task.start(rng, 1)
        return state[0]

    def step(action: np.ndarray) -> tuple[np.ndarray, float, float, bool]:
        done = advance(rule.task, rule.system, state, action[None])
        state[:] = done.next_state
        return state[0], done.reward[0], done.cost[0], done.terminated[0]

    return reset, step
