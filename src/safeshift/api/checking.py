"""What can be said of a problem before any training."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from safeshift.api.problems import ProblemName, Source
from safeshift.core.delay import as_logged
from safeshift.core.journal import Journal
from safeshift.core.seeds import generator
from safeshift.core.settings import override
from safeshift.data.files import Patterns
from safeshift.identify.open_loop import Replays
from safeshift.identify.states import States
from safeshift.methods.sim_to_real.auto import Auto
from safeshift.models.diagnosis import excitation, velocity_errors
from safeshift.runs.machine import computing_on
from safeshift.runs.results import LoggedResult
from safeshift.runs.training import OnProgress, Progress
from safeshift.runs.verdict import logged_result

FEW_STEPS_PER_ENTRY = 100
SERIOUS_DELAY = 0.5
POOR_FIT = 0.5


@dataclass(frozen=True)
class Checkup:
    episodes: int
    transitions: int
    safe_episodes: int
    """Those within the budget that did not end early. One that the log cut short is scaled to the horizon."""
    budget: float
    held_out_transitions: int
    velocity_rmse: dict[str, float]
    """Of one held-out step: for the `simulator`, the `grounded` one, and a `constant` velocity."""
    joints: list[dict[str, Any]]
    """The same for each joint."""
    delay_periods: float
    """How late commands take effect. 0 if no delay shows."""
    delay_seconds: float | None
    actuators: list[dict[str, Any]]
    decisions: list[str]
    warnings: list[str]
    logged: LoggedResult
    reliability: float | None = None
    """The share of episodes that the task asks to keep every budget."""
    position_rmse: dict[str, float] = field(default_factory=dict)
    """Of open-loop replays of held-out logs: for the `simulator` and the `grounded` one."""
    window_seconds: float | None = None


@computing_on()
def check(
    problem: ProblemName,
    *,
    logs: Patterns = (),
    held_out: Patterns = (),
    gap: Mapping[str, float] | None = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    on_progress: OnProgress | None = None,
) -> Checkup:
    """Read a problem's logs, ground its simulator as `auto` would, and say what was found. Nothing is written.

    Errors are measured on the files `held_out`, which are then left out of the logs, or else on a tenth of the logs.
    """
    source, method, rng = Source.of(problem, gap), override(Auto(), settings or {}), generator("training", seed)
    files, apart = source.files_and_held_out(logs, held_out)
    source, whole = source.assembled_as_meant(files, "check")
    assembled, unseen = whole.to_learn_from(), source.assembled(apart, "check").problem.logs if apart else None
    task, simulator, layout = assembled.problem.task, assembled.simulator, assembled.layout
    episodes, used = whole.episodes, assembled.problem.logs
    assert episodes is not None and used is not None
    safe, steps = int(task.terms.safe(episodes).sum()), len(episodes.steps.state)
    budget, measured = task.terms.budgets[0].amount, assembled.rows.measures(task)
    logged = logged_result(episodes, task.terms, measured)
    unmeasured = [
        f"The logs do not measure the limit {name}, so trials like them cannot show that it is met."
        for name, limit in logged.limits.items()
        if not limit.measured
    ]
    journal = Journal(on_progress and (lambda stage, _: on_progress(Progress(stage, budget))))
    posterior = method.posterior(assembled.problem, rng, journal)
    unseen = (
        posterior.reserved if unseen is None else States.of(posterior.physics, posterior.measurements, unseen).as_read
    )
    simulators, delay = {"simulator": simulator, "grounded": posterior.simulator}, posterior.delay
    errors = velocity_errors(simulators, unseen, layout, posterior.measurements.shown)
    replays = Replays.of(simulators, as_logged(unseen), posterior.measurements)
    actuators = excitation(posterior.examples, task.dynamics_view, simulator, layout)

    warnings = [*whole.warnings, *unmeasured] + [
        f"The actions of {row['name']} hardly vary, or follow from the state. "
        "Log some with noise added, so that their effect shows."
        for row in actuators
        if not row["varies_enough"]
    ]
    if len(used.steps.state) < FEW_STEPS_PER_ENTRY * len(layout.names):
        warnings.append(f"The logs are short for a state of {len(layout.names)} entries. Expect a rough forecast.")
    if not safe:
        warnings.append("No logged episode is within the budget, so training has no safe behaviour to start from.")
    if delay >= SERIOUS_DELAY:
        warnings.append(
            "Actions take effect late. If the logger causes that, shift them. "
            "If the robot does, `auto` and `calibrated` train with the delay."
        )
    if errors["velocity_rmse"] and errors["velocity_rmse"]["grounded"] > POOR_FIT * errors["velocity_rmse"]["constant"]:
        warnings.append(
            "Even grounded, the simulator misses over half of the motion. Check the columns' order, signs and noise."
        )
    return Checkup(
        episodes=len(episodes),
        transitions=steps,
        safe_episodes=safe,
        budget=budget,
        logged=logged,
        reliability=task.reliability,
        held_out_transitions=len(unseen.steps.state),
        delay_periods=delay,
        delay_seconds=layout.period and delay * layout.period,
        actuators=actuators,
        position_rmse=replays.position_rmse,
        window_seconds=replays.window_seconds,
        decisions=assembled.notes + posterior.decisions + posterior.advice,
        warnings=warnings,
        **errors,
    )
