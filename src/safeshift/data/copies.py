"""Episodes that were logged twice, which would pass for independent ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from safeshift.core.episodes import Episodes

PRECISION = 1.2e-7
"""A copy may have passed through single precision."""
COARSEST = 0.05
"""The most that rounding is taken to change an entry, as a share of its spread."""
FAINT = 0.003
"""As a share of an entry's spread: noise that is too small to be a sensor's."""
MOST_BY_CHANCE = 0.2
"""The share of episodes that may lie within faint noise of another merely because they began alike."""
LEAST_OVERLAP = 0.8
SHIFTS = range(11)
"""Steps by which a copy may begin late."""
PROBES, PROBED_ENTRIES, NEIGHBOURS = (0, 3, 12, 40), 8, 4


@dataclass(frozen=True, eq=False)
class Traces:
    """Rows of several episodes, end to end. None is without rows."""

    values: np.ndarray
    clock: np.ndarray
    lengths: np.ndarray
    written: np.ndarray | None = None
    """The values as their file had them, if they have been interpolated since."""

    @cached_property
    def first(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def moves(self) -> np.ndarray:
        """A robot at rest may well log the same twice."""
        return (np.maximum.reduceat(self.values, self.first) > np.minimum.reduceat(self.values, self.first)).any(axis=1)

    def rows(self, episode: int) -> np.ndarray:
        return self.first[episode] + np.arange(self.lengths[episode])

    def rounding(self, rows: np.ndarray) -> np.ndarray:
        return rounding((self.values if self.written is None else self.written)[rows])

    @cached_property
    def finest(self) -> np.ndarray:
        """(episodes, entries): the least rounding in a few rows of each."""
        return self.rounding(self.first[:, None] + np.linspace(0, self.lengths - 1, 8, axis=1).astype(int)).min(axis=1)

    def probed(self, shift: int, entries: np.ndarray) -> np.ndarray:
        """(episodes, probes, entries): the values at a few early ticks. A hole is bridged."""
        stride = self.clock.max() + 1
        origins, last = stride * np.arange(len(self.lengths)), self.first + self.lengths - 1
        ticks = np.clip(np.add(PROBES, shift), self.clock[self.first, None], self.clock[last, None]) + origins[:, None]
        axis = self.clock + np.repeat(origins, self.lengths)
        return np.stack([np.interp(ticks, axis, self.values[:, entry]) for entry in entries], axis=-1)


def rounding(values: np.ndarray) -> np.ndarray:
    """Half a unit of each value's last decimal."""
    half = np.zeros_like(values)
    for decimals in range(7, -1, -1):
        half[np.abs(values - values.round(decimals)) <= 1e-7 * np.abs(values)] = 0.5 * 10.0**-decimals
    return half


def distinct(episodes: Episodes) -> np.ndarray:
    """Whether each episode is no copy of an earlier one."""
    steps = episodes.steps
    groups = groups_of(Traces(np.hstack([steps.next_state, steps.action]), episodes.clocks, episodes.lengths))
    return np.isin(np.arange(len(groups)), np.unique(groups, return_index=True)[1])


def groups_of(traces: Traces, misfit: np.ndarray | None = None) -> np.ndarray:
    """A label for each episode, which its copies share.

    Given the `misfit` of each logged action to its controller's, copies with faint noise on them are found too.
    """
    same, blurred = [], []
    for pair in _near(traces, traces, faint=misfit is not None):
        if pair.same:
            same.append(pair.episodes)
        elif misfit is not None and pair.blurred(misfit):
            blurred.append(pair.episodes)
    count = len(traces.lengths)
    (exact, labels), (loose, loose_labels) = (
        connected_components(coo_array((np.ones(len(x)), np.reshape(x, (-1, 2)).T.astype(int)), (count, count)), False)
        for x in (same, same + blurred)
    )
    return loose_labels if exact - loose > MOST_BY_CHANCE * exact else labels


def found_in(traces: Traces, others: Traces) -> np.ndarray:
    """Whether each episode is a copy of one of the `others`."""
    found = [pair.episodes[0] for pair in _near(traces, others) if pair.same]
    found += [pair.episodes[1] for pair in _near(others, traces) if pair.same]
    return np.isin(np.arange(len(traces.lengths)), found)


@dataclass(frozen=True, eq=False)
class _Pair:
    """Two episodes, on the ticks that both have."""

    episodes: tuple[int, int]
    rows: tuple[np.ndarray, np.ndarray]
    difference: np.ndarray
    rounding: np.ndarray
    spread: np.ndarray

    @property
    def same(self) -> bool:
        return bool((np.abs(self.difference) <= self.rounding).all())

    def blurred(self, misfit: np.ndarray) -> bool:
        """Real differences carry over from step to step, and a controller answers them."""
        size = _rms(self.difference)
        if len(self.difference) < 2 or (size > np.maximum(FAINT * self.spread, _rms(self.rounding))).any():
            return False
        white = (_rms(np.diff(self.difference, axis=0)) >= size).all()
        commands = size[-misfit.shape[1] :]
        return bool(white and (_rms(misfit[self.rows[0]] - misfit[self.rows[1]]) >= commands / 2).all())


def _near(ours: Traces, theirs: Traces, faint: bool = False) -> Iterator[_Pair]:
    least = PRECISION * (1 + np.maximum(ours.values.max(axis=0), -ours.values.min(axis=0)))
    spread = np.maximum(ours.values[:: 1 + len(ours.values) // 100_000].std(axis=0), 100 * least)
    entries = np.unique(np.linspace(0, len(spread) - 1, PROBED_ENTRIES).astype(int))
    marks = ours.probed(0, entries)
    tree = KDTree((marks / spread[entries]).reshape(len(marks), -1))
    for shift in SHIFTS:
        probes = theirs.probed(shift, entries)
        nearest = tree.query(
            (probes / spread[entries]).reshape(len(probes), -1), NEIGHBOURS, p=np.inf, distance_upper_bound=2 * COARSEST
        )[1]
        other, one = np.nonzero(nearest < len(marks))[0], nearest[nearest < len(marks)]
        # Most neighbours are ruled out at once, by the probes alone.
        reach = 10 * np.maximum(ours.finest[one], theirs.finest[other]) + 2 * least + faint * 3 * FAINT * spread
        close = np.mean(np.abs(marks[one] - probes[other]) <= reach[:, None, entries], axis=(1, 2)) >= 0.5
        close &= ours.moves[one] & theirs.moves[other] & ((one != other) | (ours is not theirs))
        for first, second in zip(one[close], other[close], strict=True):
            own, their = ours.rows(first), theirs.rows(second)
            _, here, there = np.intersect1d(ours.clock[own] + shift, theirs.clock[their], True, return_indices=True)
            spans = ours.clock[own[-1]] + 1 + shift, theirs.clock[their[-1]] + 1
            if len(here) >= LEAST_OVERLAP * min(len(own), len(their)) and min(spans) >= LEAST_OVERLAP * max(spans):
                own, their = own[here], their[there]
                rounding = np.minimum(np.maximum(ours.rounding(own), theirs.rounding(their)), COARSEST * spread) + least
                yield _Pair((first, second), (own, their), ours.values[own] - theirs.values[their], rounding, spread)


def _rms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(values**2, axis=0))
