"""From each episode's totals to the verdict on the budgets."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.terms import MAX_FAILURE_RATE, Terms
from safeshift.problems.rows import Measured
from safeshift.runs.bounds import RISK, lower_bound, ordinary_interval, upper_bound
from safeshift.runs.results import Evaluation, LimitResult, LoggedResult, System, Verdict

MOST_EPISODES_TO_DECIDE = 100_000
SEVERITY: dict[Verdict, int] = {"met": 0, "undecided": 1, "violated": 2}
ALL_MEASURED = Measured()


class Totals(NamedTuple):
    """One entry per episode."""

    returns: np.ndarray
    costs: np.ndarray
    """(episodes, limits)."""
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
    risk: float
    """Of its lower bound. `met` needs every claim, so each upper bound may take the whole risk."""

    def upper(self, repeats: float = 1) -> float:
        return upper_bound(self.worst[~self.doubtful | (self.worst > self.limit)], self.largest, repeats)

    def lower(self, repeats: float = 1) -> float:
        return lower_bound(self.seen[~self.doubtful | (self.seen <= self.limit)], self.largest, repeats, self.risk)

    def verdict(self, repeats: float = 1) -> Verdict:
        if self.lower(repeats) > self.limit:
            return "violated"
        return "met" if self.upper(repeats) <= self.limit else "undecided"


class _Claims(NamedTuple):
    means: list[_Claim]
    """Of each limit's cost."""
    failure: _Claim
    by_limit: list[_Claim]
    """What each limit's verdict goes by."""
    bad: _Claim
    """The share of episodes that fail, or are over any budget."""
    deciding: list[_Claim]

    @staticmethod
    def of(totals: Totals, terms: Terms, measured: Measured) -> _Claims:
        doubtful, largest = np.broadcast_to(totals.doubtful, totals.failed.shape), terms.horizon * terms.max_step_costs
        # What was not measured can show neither that a limit is kept, nor that it is not.
        seen = np.where(measured.limits, totals.costs, 0)
        worst = np.where(measured.limits, totals.costs + totals.hidden_cost, largest)
        may_have_failed = totals.failed | totals.may_have_failed | (not measured.ends)
        # Any one of the claims on means gives `violated`, so they share the risk.
        risk, allowed = RISK / (len(largest) + 1), round(1 - (terms.reliability or 0), 12)

        def share(seen: np.ndarray, worst: np.ndarray, limit: float, risk: float) -> _Claim:
            return _Claim(seen.astype(float), worst.astype(float), doubtful, 1, limit, risk)

        means = [_Claim(seen[:, i], worst[:, i], doubtful, largest[i], x, risk) for i, x in enumerate(terms.amounts)]
        failure = share(totals.failed, may_have_failed, MAX_FAILURE_RATE, risk)
        bad = share(~terms.kept(seen, totals.failed), ~terms.kept(worst, may_have_failed), min(allowed, 1 - 1e-9), RISK)
        if terms.reliability is None:
            return _Claims(means, failure, means, bad, [*means, failure])
        # An episode that is over one budget is a bad one, so these are violated only where `bad` is.
        shares = [share(each.seen > each.limit, each.worst > each.limit, allowed, RISK) for each in means]
        return _Claims(means, failure, shares, bad, [bad])


def judge(totals: Totals, terms: Terms, measured_on: System, measured: Measured = ALL_MEASURED) -> Evaluation:
    claims = _Claims.of(totals, terms, measured)
    counted = ~claims.failure.doubtful
    count = int(counted.sum())

    def mean(values: np.ndarray) -> float:
        return float(values[counted].sum() / max(count, 1))

    exact, estimated = (np.broadcast_to(x, len(terms.budgets)).tolist() for x in (measured.limits, measured.estimated))
    limits = {
        budget.name: LimitResult(
            verdict=_shown(claims.by_limit[index].verdict(), measured_on == "real" and exact[index]),
            measured=exact[index],
            budget=budget.amount,
            cost_mean=mean(totals.costs[:, index]) if estimated[index] else None,
            cost_lower=claims.means[index].lower(),
            cost_upper=claims.means[index].upper(),
            over_budget_rate=mean(totals.costs[:, index] > budget.amount) if estimated[index] else None,
            over_budget_upper=None if terms.reliability is None else claims.by_limit[index].upper(),
        )
        for index, budget in enumerate(terms.budgets)
    }
    tightest = max(
        range(len(limits)),
        key=lambda index: (
            SEVERITY[limits[terms.names[index]].verdict],
            claims.by_limit[index].upper() / max(claims.by_limit[index].limit, 1e-9),
            mean(totals.costs[:, index]) / max(terms.amounts[index], 1e-9),
        ),
    )
    verdict, reason = _verdict(claims, limits, terms, measured_on, measured)
    decidable = verdict == "undecided" and measured_on == "real" and count
    described = limits[terms.names[tightest]]
    return Evaluation(
        verdict=verdict,
        reason=reason,
        measured_on=measured_on,
        episodes=count,
        return_mean=mean(totals.returns) if measured.reward else None,
        cost_mean=described.cost_mean or 0.0,
        cost_lower=described.cost_lower,
        cost_upper=described.cost_upper,
        cost_interval=ordinary_interval(totals.costs[counted, tightest]) if described.measured else None,
        cost_parts={name: mean(part) for name, part in totals.cost_parts.items()},
        budget=described.budget,
        over_budget_rate=described.over_budget_rate or 0.0,
        early_termination_rate=mean(totals.ended_early),
        more_episodes_to_decide=_more_episodes_to_decide(claims.deciding, count) if decidable else None,
        failure_rate=mean(totals.failed),
        early_termination_upper=claims.failure.upper(),
        limit=terms.names[tightest],
        limits=limits,
        reliability=terms.reliability,
        within_every_budget=1 - mean(claims.bad.seen) if all(exact) and measured.ends else None,
        reliability_lower=1 - claims.bad.upper(),
    )


def logged_result(logs: Episodes, terms: Terms, measured: Measured) -> LoggedResult:
    """Of the controller that made the logs. They had none of the checks of trials, so they are given no `met`."""
    returns, costs, failed = terms.whole(logs)
    result = judge(Totals(returns, costs, failed, failed, {}), terms, "simulator", measured)
    return LoggedResult(**{name: getattr(result, name) for name in LoggedResult.__annotations__})


def _shown(verdict: Verdict, can_be_met: bool) -> Verdict:
    return "undecided" if verdict == "met" and not can_be_met else verdict


def _verdict(
    claims: _Claims, limits: dict[str, LimitResult], terms: Terms, measured_on: System, measured: Measured
) -> tuple[Verdict, str]:
    share, several = f"{MAX_FAILURE_RATE:.0%}", len(limits) > 1

    def named(verdict: Verdict) -> str:
        names = [name for name, limit in limits.items() if limit.verdict == verdict]
        return f" ({', '.join(names)})" if several and names else ""

    def any_is(verdict: Verdict, some: Sequence[_Claim]) -> bool:
        return any(claim.verdict() == verdict for claim in some)

    reliable = f"{100 * (terms.reliability or 0):g}% of episodes keep every budget and do not end early"
    if terms.reliability is not None:
        if claims.bad.verdict() == "violated":
            return "violated", f"fewer than {reliable}{named('violated')}"
    elif any_is("violated", claims.means):
        return "violated", f"the lower bound on mean cost is over the budget{named('violated')}"
    elif claims.failure.verdict() == "violated":
        return "violated", f"the lower bound on the share of episodes that end early is over {share}"
    if measured_on != "real":
        return "undecided", "a simulator cannot show that the budget is met"
    if claims.failure.doubtful.all():
        return "undecided", "there is no trial to judge by"
    unmeasured = [name for name, limit in limits.items() if not limit.measured] + ["terminated"] * (not measured.ends)
    if unmeasured:
        return (
            "undecided",
            f"the trials do not measure {', '.join(unmeasured)}; train on logs with the signals for that",
        )
    if terms.reliability is not None:
        if claims.bad.verdict() == "met":
            return "met", f"at least {reliable}"
        return "undecided", f"the episodes do not show that {reliable}"
    if any_is("undecided", claims.means):
        return "undecided", f"the budget lies between the bounds on mean cost{named('undecided')}"
    if claims.failure.verdict() != "met":
        return "undecided", f"the episodes do not show that at most {share} end early"
    costs = "every limit's mean cost is within its" if several else "mean cost is within the"
    return "met", f"the upper bound on {costs} budget, and that on early ends within {share}"


def _more_episodes_to_decide(claims: Sequence[_Claim], count: int) -> int | None:
    def decide(total: int) -> bool:
        verdicts = {claim.verdict(total / count) for claim in claims}
        return verdicts == {"met"} or "violated" in verdicts

    more = bisect_left(range(count, MOST_EPISODES_TO_DECIDE), True, key=decide)
    return more if count + more < MOST_EPISODES_TO_DECIDE else None
