"""Running a method into a run directory."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from safeshift.core.errors import InputError
from safeshift.core.problem import Problem
from safeshift.core.seeds import generator
from safeshift.learners.progress import Snapshot
from safeshift.methods.base import Method
from safeshift.methods.controllers import InverseController, PolicyController
from safeshift.problems.definition import Definition
from safeshift.runs.checkpoints import Checkpoints
from safeshift.runs.directory import Run
from safeshift.runs.portrait import portray
from safeshift.runs.rules import recorded_rules
from safeshift.runs.writer import RunWriter
from safeshift.sims.gym import EpisodicEnv


class Progress(NamedTuple):
    """Return and cost are recent means of the exploring policy, in the simulator that it trains in."""

    stage: str
    budget: float
    fraction: float | None = None
    steps: int | None = None
    multiplier: float | None = None
    episode_return: float | None = None
    episode_cost: float | None = None
    failure_rate: float | None = None

    @staticmethod
    def of(stage: str, budget: float, snapshot: Snapshot | None) -> Progress:
        if snapshot is None:
            return Progress(stage, budget)
        recent = snapshot.outcome
        measured = () if recent is None else (recent.episode_return, recent.cost, recent.failed)
        return Progress(stage, budget, snapshot.fraction, snapshot.steps, snapshot.multiplier, *measured)


OnProgress = Callable[[Progress], None]


def train_into(
    writer: RunWriter, problem: Problem, definition: Definition | None, method: Method, on_progress: OnProgress | None
) -> Run:
    """From the writer's checkpoint, if it has one. A built-in task has no `definition`."""

    def listen(stage: str, snapshot: Snapshot | None) -> None:
        progress = Progress.of(stage, problem.task.budget, snapshot)
        if snapshot is not None:
            journal.log({**progress._asdict(), "policy": "stochastic", "measured_on": "simulator"})
        if on_progress is not None:
            on_progress(progress)

    # The episodes that run in such an environment cannot be stored, so a resumed run starts anew.
    episodic = isinstance(problem.simulator, EpisodicEnv)
    journal, record = Checkpoints(writer, listen, keeps_loops=not episodic), writer.record
    assert record.layout is not None
    trained = method.train(problem, generator("training", record.seed), journal)
    if not isinstance(getattr(trained, "controller", None), PolicyController | InverseController):
        raise InputError(f"{record.method} must return a Trained whose controller is a network, which a run can store")
    journal.report("describing the result")
    figures, extras = portray(problem, record.layout, trained, generator("inspection", record.seed))
    controller = trained.controller
    if episodic:
        assert isinstance(controller, PolicyController)
        controller = replace(controller, state_size=len(record.layout.names))
    if definition is not None:
        writer.keep_rules(*recorded_rules(record, definition, problem))
    writer.finish(controller, trained.evidence | figures, extras, journal.seconds)
    return Run.open(writer.path)
