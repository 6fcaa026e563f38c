"""What a measurement found. Costs are undiscounted, and per episode."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from safeshift.runs.account import Entry

Verdict = Literal["met", "violated", "undecided"]
System = Literal["real", "simulator"]


@dataclass(frozen=True)
class Rules:
    name: str
    """In words, for the verdict."""
    sha256: str
    """Identifies the rules that are applied, wherever the run and the problem lie."""
    origin: Literal["trained", "given", "changed"]
    """Those of training; other ones that the user gave; or the run's own, which are no longer as they were."""
    notes: tuple[str, ...] = ()
    """Each file or key that differs, and which rules were used."""


@dataclass(frozen=True)
class LimitResult:
    verdict: Verdict
    measured: bool
    """Whether the episodes hold its signals, or they follow by kinematics. If not, `cost_mean` is an estimate."""
    budget: float
    cost_mean: float | None
    cost_lower: float
    cost_upper: float
    """One-sided bounds on the mean that hold for any distribution of cost. The upper one is of 95%."""
    over_budget_rate: float | None
    over_budget_upper: float | None = None
    """Under a reliability, the verdict goes by this bound on that share."""


@dataclass(frozen=True)
class LoggedResult:
    """The figures of an `Evaluation`, for the controller that made the logs. None is what those do not measure."""

    episodes: int
    return_mean: float | None
    limits: dict[str, LimitResult]
    early_termination_rate: float
    early_termination_upper: float
    within_every_budget: float | None
    reliability_lower: float


@dataclass(frozen=True)
class Evaluation:
    """Of the deployed, deterministic controller. What a release did not record is None or empty in its results."""

    verdict: Verdict
    reason: str
    measured_on: System
    episodes: int
    return_mean: float | None
    """None if the trials lack the signals of the reward."""
    cost_mean: float
    cost_lower: float
    cost_upper: float
    cost_interval: tuple[float, float] | None
    """The ordinary 95% interval, which is blind to rare failures."""
    cost_parts: dict[str, float]
    budget: float
    over_budget_rate: float
    """These describe `limit`: the one with the worst verdict, and then the least room."""
    early_termination_rate: float
    more_episodes_to_decide: int | None
    """If undecided on the real system: about how many more episodes like these would decide, if any."""
    notes: tuple[str, ...] = ()
    """Where a simulated measurement was made, or what was decided in reading the trials."""
    failure_rate: float | None = None
    """The share that ended early, other than by a success."""
    early_termination_upper: float | None = None
    """The bound on that share."""
    account: tuple[Entry, ...] = ()
    """What became of every file, trial and step that `assess` was given."""
    rules: Rules | None = None
    restarts: int = 0
    limit: str = "cost"
    limits: dict[str, LimitResult] = field(default_factory=dict)
    reliability: float | None = None
    """The share of episodes that the task asks to keep every budget and not end early."""
    within_every_budget: float | None = None
    reliability_lower: float | None = None
    """The share that did, and its bound."""
    logged: LoggedResult | None = None

    @property
    def cost_ratio(self) -> float:
        return self.cost_mean / self.budget if self.budget else (np.inf if self.cost_mean else 0.0)

    def undecided(self, reason: str, void: tuple[Verdict, ...] = ("met",)) -> Evaluation:
        """For a reason that leaves no limit with one of the `void` verdicts."""
        limits = {name: replace(x, verdict="undecided") if x.verdict in void else x for name, x in self.limits.items()}
        return replace(self, verdict="undecided", reason=reason, limits=limits)

    def with_estimates(self, costs: dict[str, float]) -> Evaluation:
        """For the limits that the episodes give no figure for."""
        limits = {
            name: replace(limit, cost_mean=costs.get(name)) if limit.cost_mean is None else limit
            for name, limit in self.limits.items()
        }
        return replace(self, limits=limits, cost_mean=limits[self.limit].cost_mean or 0.0)

    def under(self, rules: Rules | None, restarts: int, logged: LoggedResult | None = None) -> Evaluation:
        """With the rules that it judged by, the restarts before it, and the logs' figures if by those rules."""
        notes, logged = (
            (*self.notes, *(rules.notes if rules else ())),
            logged if rules and rules.origin == "trained" else None,
        )
        result = replace(self, rules=rules, restarts=restarts, notes=notes, logged=logged)
        if rules is not None and rules.origin == "changed" and result.verdict == "met":
            result = result.undecided(
                "the run's rules have changed since training; undo that, or name the rules with --problem"
            )
        if restarts and self.measured_on == "real":
            result = replace(result, reason=f"{result.reason}, after {restarts} restart{'s' * (restarts > 1)}")
        return result
