"""Describe and convert datasets."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.errors import InputError, require_at_least, require_unused
from safeshift.data import datasets
from safeshift.data.files import Patterns, find
from safeshift.problems.assembly import Assembled, assemble
from safeshift.problems.definition import Definition, read_problem
from safeshift.problems.rows import Measured


@dataclass(frozen=True)
class LimitSummary:
    budget: float
    measured: bool
    """If not, the figures are the model's estimates, or None."""
    cost_mean: float | None
    cost_range: tuple[float, float] | None


@dataclass(frozen=True)
class DataSummary:
    """None is what the logs do not measure."""

    episodes: int
    transitions: int
    return_mean: float | None
    return_range: tuple[float, float] | None
    cost_mean: float | None
    cost_range: tuple[float, float] | None
    """Also None if there are several limits, whose costs are never added up."""
    early_termination_rate: float
    budget: float | None
    safe_episodes: int | None
    """Those within the budget that did not end early."""
    notes: tuple[str, ...] = ()
    limits: dict[str, LimitSummary] = field(default_factory=dict)
    """Those of the problem, if one was given."""

    @staticmethod
    def of(logs: Episodes, budget: float | None, source: Assembled | None = None) -> DataSummary:
        failed = logs.failed(source is not None and source.task.ending_is_success)
        measured = Measured() if source is None else source.rows.measures(source.task)
        returns = _figures(logs.returns, measured.reward)
        costs = [_figures(*each) for each in zip(logs.limit_costs.T, measured.estimated, strict=True)]
        cost_mean, cost_range = costs[0] if len(costs) == 1 else (None, None)
        if budget is not None and cost_mean is None:
            raise InputError("these logs do not measure the cost, so no episode can be counted as within a budget")
        return DataSummary(
            episodes=len(logs),
            transitions=len(logs.steps.state),
            return_mean=returns[0],
            return_range=returns[1],
            cost_mean=cost_mean,
            cost_range=cost_range,
            early_termination_rate=float(logs.failed(False).mean()),
            budget=budget,
            safe_episodes=None if budget is None else int(((logs.costs <= budget) & ~failed).sum()),
            notes=() if source is None else tuple(source.notes),
            limits={
                each.name: LimitSummary(each.amount, bool(measured.limits[index]), *costs[index])
                for index, each in enumerate(() if source is None else source.task.terms.budgets)
            },
        )


def _figures(totals: np.ndarray, known: bool) -> tuple[float | None, tuple[float, float] | None]:
    return (float(totals.mean()), (float(totals.min()), float(totals.max()))) if known else (None, None)


def require_one_cost(owner: str, limits: Collection[str]) -> None:
    """Before a dataset is made."""
    if len(limits) > 1:
        raise InputError(
            f"a dataset holds one cost, but {owner} has {len(limits)} limits ({', '.join(limits)}), which are never "
            "added up; training needs no dataset"
        )


def describe_data(
    files: Patterns, *, budget: float | None = None, problem: str | Path | Definition | None = None
) -> DataSummary:
    """Figures of the episodes in datasets. Safe ones are counted only against a given budget.

    With a `problem`, whose code then runs, the files are read as its logs and scored by its task.
    """
    definition = _definition_of(problem)
    if budget is not None:
        require_at_least("budget", budget, 0)
        if definition is not None and len(limits := definition.spec.budgets) > 1:
            raise InputError(
                f"one budget cannot stand for the limits {', '.join(limits)}; leave it out, "
                "or use `check` to count the episodes that keep them all"
            )
    episodes, source = _episodes(files, definition)
    return DataSummary.of(source.logged.whole if source and source.logged else episodes, budget, source)


def convert_data(
    files: Patterns,
    *,
    out: str | Path,
    format: datasets.Format | None = None,
    problem: str | Path | Definition | None = None,
) -> DataSummary:
    """Write datasets, or the logs of a `problem`, as one new dataset. The name of `out` gives the format."""
    path = Path(out)
    require_unused(path, empty_folder=False)
    form, definition = datasets.format_of(path, format), _definition_of(problem)
    if definition is not None:
        require_one_cost(definition.origin, definition.spec.budgets)
    episodes, source = _episodes(files, definition)
    summary = DataSummary.of(episodes, None, source)
    if summary.return_mean is None or summary.cost_mean is None:
        lacking = "reward" if summary.return_mean is None else "cost"
        raise InputError(f"a dataset holds each step's {lacking}, but the logs lack the signals that this needs")
    datasets.write(path, episodes, form)
    return summary


def _definition_of(problem: str | Path | Definition | None) -> Definition | None:
    if problem is None:
        return None
    return problem.require_task() if isinstance(problem, Definition) else read_problem(Path(problem))


def _episodes(files: Patterns, definition: Definition | None) -> tuple[Episodes, Assembled | None]:
    if not (paths := find(files)):
        raise InputError("give at least one file")
    if definition is None:
        parts = {path: datasets.read(path) for path in paths}
        datasets.require_alike(parts)
        return Episodes.join(list(parts.values())), None
    source = assemble(definition, paths, sets_state="scoring logs")
    assert source.logged is not None
    return source.logged.unbroken, source
