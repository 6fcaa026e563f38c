"""Tables as values: means over runs, their intervals, and the papers' ranking rule."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

FEWEST_FOR_INTERVAL, RESAMPLES = 3, 5000


class Mean(NamedTuple):
    value: float
    interval: tuple[float, float] | None = None


Cell = Mean | None


class Row(NamedTuple):
    labels: tuple[str, ...]
    """The last names what is compared, among the rows that share the others."""
    cells: Mapping[str, Cell]
    best: bool = False


class Table(NamedTuple):
    title: str
    note: str
    headings: tuple[str, ...]
    """Of the labels."""
    rows: Sequence[Row]

    @property
    def columns(self) -> list[str]:
        """Those in which any row has a figure."""
        names = dict.fromkeys(name for row in self.rows for name in row.cells)
        return [name for name in names if any(row.cells.get(name) is not None for row in self.rows)]


def mean_of(values: Sequence[float]) -> Cell:
    """One value for each run. The interval is the 95% percentile bootstrap's."""
    if not values:
        return None
    if len(values) < FEWEST_FOR_INTERVAL:
        return Mean(float(np.mean(values)))
    means = np.random.default_rng(0).choice(sorted(values), (RESAMPLES, len(values))).mean(axis=1)
    low, high = np.quantile(means, [0.025, 0.975])
    return Mean(float(np.mean(values)), (float(low), float(high)))


def plain_mean(values: Sequence[float]) -> Cell:
    return Mean(float(np.mean(values))) if values else None


def published(figures: tuple[float, float] | None) -> dict[str, Cell]:
    reward, cost = (None, None) if figures is None else map(Mean, figures)
    return {"Paper's reward": reward, "Paper's cost": cost}


def merit(episode_return: float, cost_ratio: float) -> tuple[float, float]:
    """A sort key, larger for better: over budget by cost, and otherwise by return."""
    return -max(cost_ratio, 1), episode_return


def ranked(rows: Sequence[Row], return_column: str) -> list[Row]:
    """With the best of each group of rivals marked."""
    winners = set()
    for rivals in grouped(rows, lambda row: row.labels[:-1]).values():
        merits = {
            row.labels: merit(gain.value, cost.value)
            for row in rivals
            if (gain := row.cells[return_column]) and (cost := row.cells["Cost ratio"])
        }
        winners |= {labels for labels, own in merits.items() if len(merits) > 1 and own == max(merits.values())}
    return [row._replace(best=row.labels in winners) for row in rows]


def grouped[Item, Key](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def common_ground[Item](
    items: Sequence[Item], rival: Callable[[Item], str], setting: Callable[[Item], object]
) -> list[list[Item]]:
    """For each set of settings that some rival ran in, the runs there of every rival that ran in all of them."""
    covered = {name: frozenset(map(setting, own)) for name, own in grouped(items, rival).items()}
    return [
        [item for item in items if setting(item) in settings and covered[rival(item)] >= settings]
        for settings in sorted(dict.fromkeys(covered.values()), key=len, reverse=True)
    ]
