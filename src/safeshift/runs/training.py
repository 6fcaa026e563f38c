"""Running a method into a run directory."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from safeshift.core.problem import Problem
from safeshift.core.seeds import generator
from safeshift.learners.progress import Snapshot
from safeshift.methods.base import Method
from safeshift.runs.directory import Run, RunRecord, RunWriter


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
    def of(stage: str, budget: float, snapshot: Snapshot | None) -> "Progress":
        if snapshot is None:
            return Progress(stage, budget)
        recent = snapshot.outcome
        measured = () if recent is None else (recent.episode_return, recent.cost, recent.failed)
        return Progress(stage, budget, snapshot.fraction, snapshot.steps, snapshot.multiplier, *measured)


OnProgress = Callable[[Progress], None]


def train_into(path: Path, problem: Problem, method: Method, record: RunRecord, on_progress: OnProgress | None) -> Run:
    rng = generator("training", record.seed)
    writer, started = RunWriter(path, record), time.perf_counter()

    def report(stage: str, snapshot: Snapshot | None) -> None:
        progress = Progress.of(stage, problem.task.budget, snapshot)
        if snapshot is not None:
            context = {"policy": "stochastic", "measured_on": "simulator"}
            writer.log({**progress._asdict(), **context, "seconds": round(time.perf_counter() - started, 2)})
        if on_progress is not None:
            on_progress(progress)

    controller, evidence = method.train(problem, rng, report)
    writer.finish(controller, evidence, round(time.perf_counter() - started, 2))
    return Run.open(path)
