"""Why a controller that training found should not be deployed."""

from collections.abc import Mapping
from typing import Any

from safeshift.core.terms import MAX_FAILURE_RATE
from safeshift.runs.results import Evaluation, LoggedResult

ALIKE_RETURNS = 0.01
"""Returns within this share of each other count as the same."""
ALIKE_STRAINS = 0.05
"""So do costs within this share of a budget."""


def objection_to(
    evidence: Mapping[str, Any],
    budgets: Mapping[str, float],
    reliability: float | None = None,
    logged: LoggedResult | None = None,
) -> str | None:
    """From what training saw."""
    if "chosen" in evidence and not evidence["chosen"]["safe"]:
        if reliability is not None:
            return f"no checkpoint kept every budget in {100 * reliability:g}% of episodes, even in simulation"
        return f"no checkpoint kept {'every' if len(budgets) > 1 else 'the'} budget without falling, even in simulation"
    if "no_forecast" in evidence:
        return f"there is no forecast, as {evidence['no_forecast']}"
    if not (forecast := evidence.get("forecast")):
        return None
    costs = forecast.get("costs") or dict.fromkeys(budgets, forecast["cost_mean"])
    if reliability is not None:
        if forecast["within_every_budget"] < reliability:
            return f"in the forecast, fewer than {100 * reliability:g}% of episodes keep every budget"
    elif over := [name for name, budget in budgets.items() if costs[name] > budget]:
        return "the forecast cost is over the budget" + (f" ({', '.join(over)})" if len(budgets) > 1 else "")
    elif forecast["early_termination_rate"] > MAX_FAILURE_RATE:
        return f"in the forecast, more than {MAX_FAILURE_RATE:.0%} of episodes end early"
    if logged is not None and _is_no_better(forecast, costs, reliability, logged):
        return (
            f"the forecast return of {forecast['return_mean']:.4g} is under the logged controller's "
            f"{logged.return_mean:.4g}, and it is forecast to be no safer"
        )
    return None


def _is_no_better(
    forecast: Mapping[str, Any], costs: Mapping[str, float], reliability: float | None, logged: LoggedResult
) -> bool:
    if logged.return_mean is None or forecast["return_mean"] >= logged.return_mean - ALIKE_RETURNS * abs(
        logged.return_mean
    ):
        return False
    if reliability is not None and logged.within_every_budget is not None:
        return forecast["within_every_budget"] <= logged.within_every_budget + ALIKE_STRAINS * (1 - reliability)
    known = {name: limit for name, limit in logged.limits.items() if limit.cost_mean is not None}

    def strain(costs: Mapping[str, Any], ending_early: float) -> float:
        return max([ending_early / MAX_FAILURE_RATE, *(costs[x] / max(known[x].budget, 1e-3) for x in known)])

    theirs = strain({name: limit.cost_mean for name, limit in known.items()}, logged.early_termination_rate)
    return strain(costs, forecast["early_termination_rate"]) >= theirs - ALIKE_STRAINS


def objection_from_trials(undecided: Evaluation) -> str | None:
    """Too few episodes for `violated` may still be no ground to deploy on."""
    seen = f"in {undecided.episodes} episodes on the real system"
    if undecided.reliability is not None:
        worst = max((limit.over_budget_rate or 0 for limit in undecided.limits.values() if limit.measured), default=0)
        share = undecided.within_every_budget
        if (share := 1 - max(worst, undecided.failure_rate or 0) if share is None else share) < undecided.reliability:
            return f"{seen}, only {share:.0%} kept every budget"
        return None
    costs = {name: (x.cost_mean or 0, x.budget) for name, x in undecided.limits.items() if x.measured}
    for name, (cost, budget) in (
        costs if undecided.limits else {"cost": (undecided.cost_mean, undecided.budget)}
    ).items():
        if cost > budget:
            return f"{seen}, the mean cost of {cost:.3g} is over the budget of {budget:g}" + f" ({name})" * (
                name != "cost"
            )
    if (rate := undecided.failure_rate or 0) > MAX_FAILURE_RATE:
        return f"{seen}, {rate:.0%} ended early"
    return None
