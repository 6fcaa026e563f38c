"""Columns that change places or signs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from safeshift.core.layout import Layout
from safeshift.data.csv_header import folded
from safeshift.data.logs import LogFormat

BONUS = 0.1
"""On a logarithmic score, for a column that keeps its place and sign. It settles ties."""


@dataclass(frozen=True, eq=False)
class Relabelling:
    """Place k is to take the column at `order[k]`, times `signs[k]`."""

    order: np.ndarray
    signs: np.ndarray

    @classmethod
    def none(cls, size: int) -> Self:
        return cls(np.arange(size), np.ones(size))

    @classmethod
    def swap(cls, size: int, these: list[int], those: list[int]) -> Self:
        order = np.arange(size)
        order[these + those] = those + these
        return cls(order, np.ones(size))

    @classmethod
    def flip(cls, size: int, place: int) -> Self:
        return cls(np.arange(size), np.where(np.arange(size) == place, -1.0, 1.0))

    @classmethod
    def best(cls, scores: np.ndarray) -> Self:
        """By `scores` (signs + and -, places, columns)."""
        scores = scores + np.array([np.eye(scores.shape[1]), np.zeros(scores.shape[1:])]) * BONUS
        places, order = linear_sum_assignment(scores.max(axis=0), maximize=True)
        return cls(order, 1.0 - 2 * scores.argmax(axis=0)[places, order])

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return values[..., self.order] * self.signs

    @property
    def changed(self) -> np.ndarray:
        return np.flatnonzero((self.order != np.arange(len(self.order))) | (self.signs < 0))

    @property
    def inverse(self) -> Relabelling:
        order = np.argsort(self.order)
        return Relabelling(order, self.signs[order])

    def picked(self, scores: np.ndarray) -> np.ndarray:
        """For each place, its entry of `scores` (signs + and -, places, columns)."""
        return scores[(self.signs < 0).astype(int), np.arange(len(self.order)), self.order]

    def cycles(self) -> list[np.ndarray]:
        """The groups of changed places that trade columns among themselves."""
        found, left = [], set(self.changed.tolist())
        while left:
            cycle = [min(left)]
            while (following := int(self.order[cycle[-1]])) != cycle[0]:
                cycle.append(following)
            found.append(np.array(cycle))
            left -= set(cycle)
        return found

    def only(self, cycles: list[np.ndarray]) -> Relabelling:
        places = np.arange(len(self.order))
        kept = np.isin(places, [place for cycle in cycles for place in cycle])
        return Relabelling(np.where(kept, self.order, places), np.where(kept, self.signs, 1))

    def within(self, size: int, *groups: np.ndarray) -> Relabelling:
        """The same in each group of places among `size`."""
        wider = Relabelling.none(size)
        for places in groups:
            wider.order[places], wider.signs[places] = places[self.order], self.signs
        return wider

    def applied_to(self, form: LogFormat, layout: Layout) -> LogFormat:
        """Its places are those of a row, and then those of the action."""
        names = np.array(form.names(layout), object)
        sizes, columns = {**layout.groups, "action": len(layout.actuators)}, form.columns.model_dump(exclude_none=True)
        for group, places in zip(sizes, np.split(np.arange(len(names)), np.cumsum([*sizes.values()])), strict=False):
            if (self.order[places] != places).any():
                columns[group] = names[self.order[places]].tolist()
        scale, keys = dict(form.scale), {folded(name): name for name in form.scale}
        for name in names[self.order[self.signs < 0]]:
            key = keys.get(folded(name), name)
            scale[key] = -scale.get(key, 1.0)
        return form.model_copy(update={"columns": type(form.columns)(**columns), "scale": scale})
