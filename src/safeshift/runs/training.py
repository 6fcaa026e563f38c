"""Running a method into a run directory."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple, TypedDict

from safeshift.control.controller import Deployed, OnboardController
from safeshift.control.observation import Onboard
from safeshift.core.errors import InputError
from safeshift.core.seeds import generator
from safeshift.core.terms import Terms
from safeshift.identify.identification import with_whole_states
from safeshift.learners.progress import Snapshot
from safeshift.methods.base import Method
from safeshift.methods.controllers import InverseController, PolicyController
from safeshift.problems.assembly import Assembled
from safeshift.problems.definition import Definition
from safeshift.runs.checkpoints import Checkpoints
from safeshift.runs.directory import Run
from safeshift.runs.portrait import portray
from safeshift.runs.rules import recorded_rules
from safeshift.runs.writer import RunWriter
from safeshift.sims.gym import EpisodicEnv


class LimitProgress(TypedDict):
    cost: float | None
    budget: float
    multiplier: float


class Progress(NamedTuple):
    """Return and cost are recent means in the simulator of training. Of several limits, they give the tightest."""

    stage: str
    budget: float
    fraction: float | None = None
    steps: int | None = None
    multiplier: float | None = None
    episode_return: float | None = None
    episode_cost: float | None = None
    failure_rate: float | None = None
    limits: Mapping[str, LimitProgress] = {}

    @staticmethod
    def of(stage: str, terms: Terms, snapshot: Snapshot | None) -> Progress:
        if snapshot is None:
            return Progress(stage, terms.budgets[0].amount)
        recent, multipliers = snapshot.outcome, snapshot.multipliers.tolist()
        costs = [None] * len(multipliers) if recent is None else recent.costs.tolist()
        limits = {
            budget.name: LimitProgress(cost=cost, budget=budget.amount, multiplier=multiplier)
            for budget, cost, multiplier in zip(terms.budgets, costs, multipliers, strict=True)
        }
        tightest = limits[terms.names[0 if recent is None else terms.loads(recent.costs).argmax()]]
        progress = Progress(stage, tightest["budget"], snapshot.fraction, snapshot.steps, tightest["multiplier"])
        if recent is not None:
            progress = progress._replace(episode_return=recent.episode_return, failure_rate=recent.failed)
        return progress._replace(episode_cost=tightest["cost"], limits=limits)


OnProgress = Callable[[Progress], None]


def train_into(
    writer: RunWriter,
    assembled: Assembled,
    definition: Definition | None,
    method: Method,
    on_progress: OnProgress | None,
) -> Run:
    """From the writer's checkpoint, if it has one. A built-in task has no `definition`."""
    problem = assembled.problem
    policy = "deterministic" if getattr(getattr(method, "learner", None), "probes", 0) else "stochastic"

    def listen(stage: str, snapshot: Snapshot | None) -> None:
        progress = Progress.of(stage, problem.task.terms, snapshot)
        if snapshot is not None:
            journal.log({**progress._asdict(), "policy": policy, "measured_on": "simulator"})
        if on_progress is not None:
            on_progress(progress)

    # The episodes that run in such an environment cannot be stored, so a resumed run starts anew.
    episodic = isinstance(problem.simulator, EpisodicEnv)
    journal, record = Checkpoints(writer, listen, keeps_loops=not episodic), writer.record
    assert record.layout is not None
    rng = generator("training", record.seed)
    trained = method.train(
        with_whole_states(problem, rng, journal) if method.uses_logs and method.needs_states else problem, rng, journal
    )
    if not isinstance(getattr(trained, "controller", None), PolicyController | InverseController):
        raise InputError(f"{record.method} must return a Trained whose controller is a network, which a run can store")
    journal.report("describing the result")
    figures, extras = portray(assembled, trained, generator("inspection", record.seed))
    controller: Deployed = trained.controller
    if isinstance(observer := problem.task.observer, Onboard):
        assert isinstance(controller, PolicyController)
        controller = OnboardController(observer, controller, assembled.task.commands)
    if episodic:
        assert isinstance(controller, PolicyController)
        controller = replace(controller, state_size=len(record.layout.names))
    if definition is not None:
        writer.keep_rules(*recorded_rules(record, definition, problem))
    writer.finish(controller, trained.evidence | figures, extras, journal.seconds)
    return Run.open(writer.path)
