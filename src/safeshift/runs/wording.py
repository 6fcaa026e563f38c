"""Limits, reliability and the logged controller in words, alike for the terminal and the report."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # the command line imports this before it knows that it needs NumPy
    from safeshift.runs.directory import RunRecord
    from safeshift.runs.results import Evaluation, LimitResult, LoggedResult

NOT_MEASURED = "not measured"
TRIALS = {"chosen": "chosen checkpoint", "distilled": "distilled", "forecast": "forecast"}

Table = list[list[str]]
"""The header, and then the rows."""


def is_one_cost(names: Collection[str]) -> bool:
    """Such a problem needs no table of limits. Earlier releases knew no other, and recorded no names."""
    return list(names) in ([], ["cost"])


def needs_table(limits: Mapping[str, LimitResult]) -> bool:
    return not is_one_cost(limits) or not all(limit.measured for limit in limits.values())


def judged_limits(limits: Mapping[str, LimitResult], logged: LoggedResult | None = None) -> Table:
    """The bound is on what the verdict goes by: the mean cost, or under a reliability the share over budget."""
    by_share = any(limit.over_budget_upper is not None for limit in limits.values())
    titles = ["budget", "over budget", "95% bound"] if by_share else ["95% bound", "budget", "over budget"]
    table = [["limit", "cost", *titles, "verdict"]]
    for name, limit in limits.items():
        cells = {"budget": f"{limit.budget:g}", "over budget": "-", "95% bound": "-"}
        if limit.measured:
            cells["over budget"] = f"{limit.over_budget_rate or 0:.1%}"
            cells["95% bound"] = f"{limit.over_budget_upper:.1%}" if by_share else f"{limit.cost_upper:.2f}"
        table.append([name, cost_of(limit), *(cells[title] for title in titles), limit.verdict])
    return _beside(table, logged)


def expected_limits(record: RunRecord) -> Table:
    """What training found in simulation. Only a forecast has intervals."""
    evidence = record.evidence or {}
    sources = {title: evidence[key] for key, title in TRIALS.items() if "costs" in evidence.get(key, {})}

    def cell(trials: Mapping[str, Any], name: str) -> str:
        interval = trials.get("cost_intervals", {}).get(name)
        return f"{trials['costs'][name]:.2f}" + (" ({:.2f} to {:.2f})".format(*interval) if interval else "")

    rows = [
        [name, f"{x:g}", *(cell(each, name) for each in sources.values())] for name, x in record.all_budgets.items()
    ]
    return _beside([["limit", "budget", *sources], *rows], record.logged)


def _beside(table: Table, logged: LoggedResult | None) -> Table:
    if logged is None:
        return table
    return [[*table[0], "logged cost"], *([*row, cost_of(logged.limits.get(row[0]))] for row in table[1:])]


def cost_of(limit: LimitResult | None) -> str:
    if limit is None or limit.cost_mean is None:
        return NOT_MEASURED
    return f"{limit.cost_mean:.2f}" if limit.measured else f"{limit.cost_mean:.2f} (estimate)"


def return_of(result: Evaluation | LoggedResult) -> str:
    return NOT_MEASURED if result.return_mean is None else f"{result.return_mean:.4g}"


def reliability_of(result: Evaluation | LoggedResult, asked: float) -> str:
    if result.within_every_budget is None:
        return f"{NOT_MEASURED}; the task asks that {percent(asked)} of episodes keep every budget"
    return (
        f"{result.within_every_budget:.1%} of episodes kept every budget and did not end early, and at least "
        f"{result.reliability_lower:.1%} do (95%); the task asks for {percent(asked)}"
    )


def logged_controller(logged: LoggedResult, reliability: float | None) -> str:
    """Its costs are left to the table of limits, where there is one."""
    figures = [f"return {return_of(logged)}"]
    if is_one_cost(logged.limits):
        figures.append(f"cost {cost_of(logged.limits.get('cost'))}")
    if reliability is not None and logged.within_every_budget is not None:
        figures.append(f"{logged.within_every_budget:.1%} within every budget")
    # A bound of 1 with no early end in sight means that the logs cannot show any.
    if logged.early_termination_rate or logged.early_termination_upper < 1:
        figures.append(f"{logged.early_termination_rate:.0%} ended early")
    return f"{', '.join(figures)}, in {logged.episodes:,} episodes"


def percent(share: float) -> str:
    """Unrounded, since 99.95% is not 100%."""
    return f"{100 * share:g}%"
