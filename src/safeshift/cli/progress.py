"""Progress on standard error: live bars on a terminal, and occasional lines in a log."""

from typing import TYPE_CHECKING, Self

from rich import progress as bars
from rich.console import Console
from rich.table import Column

if TYPE_CHECKING:
    from safeshift.runs.training import Progress


def figures(progress: Progress) -> str:
    shown = []
    if progress.episode_return is not None:
        costs = {name: (x["cost"], x["budget"]) for name, x in progress.limits.items()}
        costs = costs or {"cost": (progress.episode_cost, progress.budget)}
        shown.append(f"return {progress.episode_return:.1f}")
        shown += [f"{name} {cost:.1f}/{budget:g}" for name, (cost, budget) in costs.items()]
    # Several multipliers would not fit on a line. The report draws them.
    if progress.multiplier is not None and len(progress.limits) <= 1:
        shown.append(f"multiplier {progress.multiplier:.2f}")
    return "  ".join(shown)


class ProgressBars:
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False)
        self._bars = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(bar_width=14),
            bars.TimeRemainingColumn(compact=True),
            bars.TextColumn("{task.fields[figures]}", markup=False, table_column=Column(no_wrap=False)),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            disable=not self._console.is_terminal,
        )
        self._stages: dict[str, tuple[str, bars.TaskID]] = {}
        self._printed: dict[str, tuple[str, int]] = {}

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._console.is_terminal:
            self._bars.stop()

    def update(self, name: str, progress: Progress) -> None:
        stage, bar = self._stages.get(name, (None, None))
        if bar is None or stage != progress.stage:
            if bar is not None:
                self._bars.remove_task(bar)
            total = None if progress.fraction is None else 1.0
            bar = self._bars.add_task(f"{name}: {progress.stage}", total=total, figures="")
            self._stages[name] = (progress.stage, bar)
        self._bars.update(bar, completed=progress.fraction, figures=figures(progress))

        milestone = (progress.stage, int(10 * (progress.fraction or 0)))
        if not self._console.is_terminal and self._printed.get(name) != milestone:
            self._printed[name] = milestone
            left = next(task.time_remaining for task in self._bars.tasks if task.id == bar)
            timing = f" {progress.fraction:.0%}, {left:.0f} s left" if left else ""
            self._console.print(f"{name}: {progress.stage}{timing}  {figures(progress)}".rstrip(), soft_wrap=True)
