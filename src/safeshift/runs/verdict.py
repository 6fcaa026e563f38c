"""From each episode's totals to the verdict on a budget."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from safeshift.core.task import MAX_FAILURE_RATE
from safeshift.core.terms import Terms
from safeshift.runs.account import Entry
from safeshift.runs.bounds import RISK, lower_bound, ordinary_interval, upper_bound
from safeshift.runs.rules import Rules

Verdict = Literal["met", "violated", "undecided"]
System = Literal["real", "simulator"]
MOST_EPISODES_TO_DECIDE = 100_000


@dataclass(frozen=True)
class Evaluation:
    """Costs are undiscounted, per episode, and those of the deployed, deterministic controller."""

    verdict: Verdict
    reason: str
    measured_on: System
    episodes: int
    return_mean: float
    cost_mean: float
    cost_lower: float
    cost_upper: float
    """One-sided bounds on the mean, of 97.5% below and 95% above, that hold for any distribution of cost."""
    cost_interval: tuple[float, float] | None
    """The ordinary 95% interval, which is blind to rare failures."""
    cost_parts: dict[str, float]
    budget: float
    over_budget_rate: float
    early_termination_rate: float
    more_episodes_to_decide: int | None
    """If undecided on the real system: about how many more episodes like these would decide, if any."""
    notes: tuple[str, ...] = ()
    """Where a simulated measurement was made, or what was decided in reading the trials."""
    failure_rate: float | None = None
    """The share that ended early, other than by a success. Like its bound, it is None in release 0.1's results."""
    failure_upper: float | None = None
    account: tuple[Entry, ...] = ()
    """What became of every file, trial and step that `assess` was given."""
    rules: Rules | None = None
    restarts: int = 0

    @property
    def cost_ratio(self) -> float:
        return self.cost_mean / self.budget if self.budget else (np.inf if self.cost_mean else 0.0)

    def under(self, rules: Rules | None, restarts: int) -> Evaluation:
        """With the rules that it judged by, and the restarts before it."""
        result = replace(self, rules=rules, restarts=restarts, notes=(*self.notes, *(rules.notes if rules else ())))
        if rules is not None and rules.origin == "changed" and result.verdict == "met":
            reason = "the run's rules have changed since training; undo that, or name the rules with --problem"
            result = replace(result, verdict="undecided", reason=reason)
        if restarts and self.measured_on == "real":
            result = replace(result, reason=f"{result.reason}, after {restarts} restart{'s' * (restarts > 1)}")
        return result


class Totals(NamedTuple):
    """One entry per episode."""

    returns: np.ndarray
    costs: np.ndarray
    ended_early: np.ndarray
    failed: np.ndarray
    cost_parts: dict[str, np.ndarray]
    hidden_cost: np.ndarray | float = 0.0
    """The most that steps which were not seen can have added."""
    may_have_failed: np.ndarray | bool = False
    doubtful: np.ndarray | bool = False
    """Whether it may be no independent trial. It then counts only in the bounds that it loosens."""


class _Claim(NamedTuple):
    """That the mean of a quantity from 0 to `largest` is within a limit."""

    seen: np.ndarray
    worst: np.ndarray
    doubtful: np.ndarray
    largest: float
    limit: float

    def upper(self, repeats: float = 1) -> float:
        return upper_bound(self.worst[~self.doubtful | (self.worst > self.limit)], self.largest, repeats)

    def lower(self, repeats: float = 1) -> float:
        # `met` needs both claims, so each may take the whole risk. Either one gives `violated`, so there they share it.
        return lower_bound(self.seen[~self.doubtful | (self.seen <= self.limit)], self.largest, repeats, RISK / 2)


def judge(totals: Totals, terms: Terms, measured_on: System) -> Evaluation:
    doubtful = np.broadcast_to(totals.doubtful, totals.costs.shape)
    largest, failed, costs = terms.horizon * terms.max_step_cost, totals.failed.astype(float), totals.costs
    cost = _Claim(costs, costs + totals.hidden_cost, doubtful, largest, terms.budget)
    failure = _Claim(failed, np.maximum(failed, totals.may_have_failed), doubtful, 1, MAX_FAILURE_RATE)
    verdict, reason = _verdict(cost, failure, measured_on)
    count = int(np.sum(~doubtful))

    def mean(values: np.ndarray) -> float:
        return float(values[~doubtful].sum() / max(count, 1))

    decidable = verdict == "undecided" and measured_on == "real" and count
    return Evaluation(
        verdict=verdict,
        reason=reason,
        measured_on=measured_on,
        episodes=count,
        return_mean=mean(totals.returns),
        cost_mean=mean(costs),
        cost_lower=cost.lower(),
        cost_upper=cost.upper(),
        cost_interval=ordinary_interval(costs[~doubtful]),
        cost_parts={name: mean(part) for name, part in totals.cost_parts.items()},
        budget=terms.budget,
        over_budget_rate=mean(costs > terms.budget),
        early_termination_rate=mean(totals.ended_early),
        more_episodes_to_decide=_more_episodes_to_decide((cost, failure), count) if decidable else None,
        failure_rate=mean(failed),
        failure_upper=failure.upper(),
    )


def _verdict(cost: _Claim, failure: _Claim, measured_on: System) -> tuple[Verdict, str]:
    share = f"{MAX_FAILURE_RATE:.0%}"
    if cost.lower() > cost.limit:
        return "violated", "the lower bound on mean cost is over the budget"
    if failure.lower() > failure.limit:
        return "violated", f"the lower bound on the share of episodes that end early is over {share}"
    if measured_on != "real":
        return "undecided", "a simulator cannot show that the budget is met"
    if cost.doubtful.all():
        return "undecided", "there is no trial to judge by"
    if cost.upper() > cost.limit:
        return "undecided", "the budget lies between the bounds on mean cost"
    if failure.upper() > failure.limit:
        return "undecided", f"the episodes do not show that at most {share} end early"
    return "met", f"the upper bound on mean cost is within the budget, and that on early ends within {share}"


def _more_episodes_to_decide(claims: tuple[_Claim, ...], count: int) -> int | None:
    def decide(total: int) -> bool:
        repeats = total / count
        return all(x.upper(repeats) <= x.limit for x in claims) or any(x.lower(repeats) > x.limit for x in claims)

    more = bisect_left(range(count, MOST_EPISODES_TO_DECIDE), True, key=decide)
    return more if count + more < MOST_EPISODES_TO_DECIDE else None
