"""Describe and convert datasets."""

from dataclasses import dataclass
from pathlib import Path

from safeshift.core.episodes import Episodes
from safeshift.core.errors import InputError, require_at_least, require_unused
from safeshift.data import datasets
from safeshift.data.files import Patterns, find
from safeshift.problems.assembly import Assembled, assemble
from safeshift.problems.definition import Definition, read_problem


@dataclass(frozen=True)
class DataSummary:
    episodes: int
    transitions: int
    return_mean: float
    return_range: tuple[float, float]
    cost_mean: float
    cost_range: tuple[float, float]
    early_termination_rate: float
    budget: float | None
    safe_episodes: int | None
    """Those within the budget that did not end early."""
    notes: tuple[str, ...] = ()

    @staticmethod
    def of(logs: Episodes, budget: float | None, source: Assembled | None = None) -> DataSummary:
        failed = logs.failed(source is not None and source.task.ending_is_success)
        returns, costs, ended_early = logs.returns, logs.costs, logs.failed(False)
        return DataSummary(
            episodes=len(logs),
            transitions=len(logs.steps.state),
            return_mean=float(returns.mean()),
            return_range=(float(returns.min()), float(returns.max())),
            cost_mean=float(costs.mean()),
            cost_range=(float(costs.min()), float(costs.max())),
            early_termination_rate=float(ended_early.mean()),
            budget=budget,
            safe_episodes=None if budget is None else int(((costs <= budget) & ~failed).sum()),
            notes=() if source is None else tuple(source.notes),
        )


def describe_data(
    files: Patterns, *, budget: float | None = None, problem: str | Path | Definition | None = None
) -> DataSummary:
    """Figures of the episodes in datasets. Safe ones are counted only against a given budget.

    With a `problem`, whose code then runs, the files are read as its logs and scored by its task.
    """
    if budget is not None:
        require_at_least("budget", budget, 0)
    episodes, source = _episodes(files, problem)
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
    form, (episodes, source) = datasets.format_of(path, format), _episodes(files, problem)
    datasets.write(path, episodes, form)
    return DataSummary.of(episodes, None, source)


def _episodes(files: Patterns, problem: str | Path | Definition | None) -> tuple[Episodes, Assembled | None]:
    if not (paths := find(files)):
        raise InputError("give at least one file")
    if problem is None:
        parts = {path: datasets.read(path) for path in paths}
        datasets.require_alike(parts)
        return Episodes.join(list(parts.values())), None
    definition = problem if isinstance(problem, Definition) else read_problem(Path(problem))
    source = assemble(definition, paths, sets_state="scoring logs")
    assert source.logged is not None
    return source.logged.unbroken, source
