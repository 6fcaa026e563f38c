"""From timed rows to steps of one control period, none of which spans a hole or a reset."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.errors import InputError
from safeshift.core.protocols import Simulator
from safeshift.data.breaks import Stretches, make_continuous, stretches_of
from safeshift.data.readings import Readings, onward
from safeshift.data.ticks import LEAST_ROWS_PER_TICK, SAME_RATE, in_phase

OVERRUN = 0.25
"""How far, in periods, the last step may reach past the last row, so that jitter costs no step."""


@dataclass(frozen=True, eq=False)
class Recorded:
    """Stretches of unbroken steps, not yet scored. An episode is several if its log has holes."""

    stretches: Episodes
    fresh: np.ndarray
    """Whether each stretch begins a recording, or follows a reset."""
    missed: np.ndarray
    """The steps lost in the hole before each."""
    wrapped: dict[int, float]
    """For each angle that the logs wrap, the middle of the range that they keep it in."""
    notes: list[str]
    period: float | None
    """In seconds: the simulator's, or else the usual interval of logs that have a clock."""
    warnings: Sequence[str] = ()
    """Those of the notes that the user should act on."""

    @staticmethod
    def join(parts: list[Recorded]) -> Recorded:
        if len(parts) == 1:
            return parts[0]
        return Recorded(
            Episodes.join([part.stretches for part in parts]),
            np.concatenate([part.fresh for part in parts]),
            np.concatenate([part.missed for part in parts]),
            {entry: middle for part in parts for entry, middle in part.wrapped.items()},
            [note for part in parts for note in part.notes],
            next((part.period for part in parts if part.period), None),
        )


@dataclass(frozen=True, eq=False)
class Timeline:
    """Each row's time in control periods, from the start of its stretch."""

    readings: Readings
    stretches: Stretches
    clock: np.ndarray

    @staticmethod
    def of(readings: Readings, stretches: Stretches) -> Timeline:
        began = np.repeat(readings.time[stretches.first], stretches.last - stretches.first + 1)
        return Timeline(readings, stretches, (readings.time - began) / (readings.layout.period or 1))

    @cached_property
    def intervals(self) -> np.ndarray:
        """The usual one between the rows of each stretch."""
        return self.readings.usual_interval[self.stretches.first] / (self.readings.layout.period or 1)

    def rows(self, stretch: int | np.integer) -> slice:
        return slice(self.stretches.first[stretch], self.stretches.last[stretch] + 1)

    @cached_property
    def action_changed(self) -> np.ndarray:
        table = self.readings.table
        changed = np.roll(np.any([onward(column) != 0 for column in self.readings.action], axis=0), 1) & ~table.last
        changed[self.stretches.first] = False
        return changed

    @property
    def counts(self) -> np.ndarray:
        """The whole steps of each stretch."""
        return np.maximum(self.clock[self.stretches.last] + OVERRUN, 0).astype(int)

    def missed(self, counts: np.ndarray) -> np.ndarray:
        """The steps between each stretch and the one before, if those have `counts` steps."""
        (first, last, fresh, _), time = self.stretches, self.readings.time / (self.readings.layout.period or 1)
        begins, ends = time[first] - self.clock[first], time[last] - self.clock[last] + counts
        return ~fresh * (begins - np.roll(ends, 1)).round().clip(0, 2**40).astype(int)

    def axis(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The clock with all stretches end to end, and the whole number at which each begins."""
        (first, last, *_), clock = self.stretches, self.clock
        # Rounding in the time stamps must not blur rows that were logged on the period.
        near = np.abs(clock - clock.round()) < np.repeat(np.clip(0.1 * self.intervals, 1e-9, 1e-3), last - first + 1)
        origins = np.cumsum(counts + 3) - counts - 2
        return np.where(near, clock.round(), clock) + np.repeat(origins, last - first + 1), origins

    def steps(self, counts: np.ndarray) -> tuple[Transitions, np.ndarray]:
        """So many steps of each stretch, and the row that each begins at.

        Readings are interpolated, commands held, and actions averaged over each period.
        """
        readings, (clock, origins), kept = self.readings, self.axis(counts), counts > 0
        first, last, origins, counts = (x[kept] for x in (*self.stretches[:2], origins, counts))
        owner = np.repeat(np.arange(len(counts)), counts + 1)
        ends = np.cumsum(counts + 1) - 1
        grid = np.arange(len(owner)) - (ends - counts - origins)[owner]
        row = np.searchsorted(clock, grid, "right") - 1
        row = row.clip(max=last[owner] - 1).clip(min=first[owner])
        span = onward(clock)
        span[self.stretches.last] = 0
        part = np.where(span[row] > 0, (grid - clock[row]) / np.maximum(span[row], 1e-9), 0)
        step = np.delete(np.arange(len(grid)), ends)

        state, between = np.empty((len(grid), len(readings.state)), order="F"), np.flatnonzero(part)
        share, later = part[between], row[between] + 1
        for entry, column in enumerate(readings.state):
            state[:, entry] = column[row]
            # Not a weighted sum, which would blur a reading that stays the same.
            if entry not in readings.layout.held:
                state[between, entry] += share * (column[later] - state[between, entry])
            state[between[share == 1], entry] = column[later[share == 1]]
        for entry in readings.layout.quaternions:
            state[:, entry : entry + 4] /= np.linalg.norm(state[:, entry : entry + 4], axis=1, keepdims=True)
        state = np.ascontiguousarray(state)
        action = np.empty((len(step), len(readings.action)))
        held = (clock + span)[row[step]] >= grid[step] + 1
        for index, column in enumerate(readings.action):
            area = np.where(readings.table.last, 0, column) * span
            impulse = (np.cumsum(area) - area)[row] + part * area[row]
            action[:, index] = np.where(held, column[row[step]], np.diff(impulse)[step])
        nothing, never = np.zeros(len(step)), np.zeros(len(step), bool)
        ended = np.isin(step + 1, ends)
        return Transitions(state[step], action, state[step + 1], nothing, nothing[:, None], never, ended, never), row[
            step
        ]


def resampled(readings: Readings, simulator: Simulator | None) -> Recorded:
    """Steps to learn from, each as long as the simulator's."""
    table, wrapped = readings.table, make_continuous(readings)
    timeline = Timeline.of(readings, stretches := stretches_of(readings, simulator))
    for stretch in np.flatnonzero(timeline.intervals * LEAST_ROWS_PER_TICK <= 1):
        own = timeline.rows(stretch)
        timeline.clock[own] = in_phase(timeline.clock[own], timeline.action_changed[own], timeline.intervals[stretch])
    counts, recording = timeline.counts, np.cumsum(table.first)[stretches.first] - 1
    # A lone row that is marked as an end is an episode of one step, whose last state is not known.
    brief = (np.bincount(recording, counts) == 0) & ~(table.last[table.first] & counts.any())
    if brief.any():
        raise too_brief(readings, np.flatnonzero(table.first)[brief.argmax()])
    steps, rows = timeline.steps(counts)
    if simulator is not None:
        readings.check_motion(steps, rows, simulator)

    kept = counts > 0
    last_rows = np.flatnonzero(steps.truncated)
    terminated = np.zeros(len(rows), bool)
    # Loggers mark a fall on the step that led to it, or on the state that it left.
    terminated[last_rows] = table.terminated[rows[last_rows]] | table.terminated[stretches.last[kept]]
    fresh = np.diff(np.cumsum(stretches.fresh)[kept], prepend=0) > 0
    missed = ~fresh * np.diff(timeline.missed(counts).cumsum()[kept], prepend=0).clip(min=1)
    notes = stretches.notes + [
        f"Interpolated between rows that are further apart than the control period, as at {table.place(at, 0)}."
        for at in stretches.first[timeline.intervals > 1 + SAME_RATE][:1]
    ]
    steps = steps._replace(terminated=terminated, truncated=steps.truncated & ~terminated)
    return Recorded(Episodes(steps), fresh, missed, wrapped, notes, readings.layout.period)


def too_brief(readings: Readings, row: int) -> InputError:
    period = readings.layout.period or 1
    return InputError(
        f"{readings.table.place(row, 0)}: the episode from here has no unbroken control period of {period:g} s"
    )
