"""Logs of trials as they were recorded. Nothing is invented, and what is missing or marked stays in sight."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.layout import Layout
from safeshift.core.protocols import ActionRange, Simulator
from safeshift.data.breaks import Stretches, make_continuous, stretches_of
from safeshift.data.files import is_table
from safeshift.data.logs import LogFormat, alike, readings_of
from safeshift.data.readings import Readings
from safeshift.data.resampling import OVERRUN, Timeline, too_brief
from safeshift.data.scoring import slack
from safeshift.data.ticks import on_rows, on_ticks

MOST_PHASES = 8


@dataclass(frozen=True, eq=False)
class Recording:
    """From a fresh start to the end of a file or an episode, a reset or a long pause. It may have no step at all."""

    file: str
    place: str
    began: float
    """The first row's time, as it was stamped."""
    ticks: int
    """Control periods from the first row to the last."""
    state: np.ndarray
    action: np.ndarray
    next_state: np.ndarray
    clock: np.ndarray
    """The tick at which each step begins. Steps that were not logged leave holes."""
    duration: np.ndarray
    """Of each step, in control periods."""
    between: np.ndarray
    """(steps, phases, state and action): rows from within each step, if the logger has a rate of its own."""
    scores: np.ndarray
    """(steps, 2): the reward and cost, if it is the file that scores them. Otherwise (steps, 0)."""
    terminated: np.ndarray
    truncated: np.ndarray
    """The ticks of the rows that the file marks so."""
    last_state: np.ndarray
    """That of the last row, which may lie after the last whole step. It has no entries if there is no row."""
    lacks_last_state: bool = False

    @staticmethod
    def of_no_rows(file: Path, state_size: int, action_size: int) -> Recording:
        states, ticks = np.empty((0, state_size)), np.empty(0, int)
        steps = states, np.empty((0, action_size)), states, ticks, np.empty(0), states[:, None], np.empty((0, 0))
        return Recording(os.path.realpath(file), str(file), 0.0, 0, *steps, ticks, ticks, np.empty(0))


def scored_recordings(file: Path, episodes: Episodes) -> Iterator[Recording]:
    """Those of a dataset that has its own rewards and costs."""
    for first, length in zip(episodes.first_rows, episodes.lengths, strict=True):
        steps = episodes.steps.select(slice(first, first + length))
        yield Recording(
            os.path.realpath(file),
            f"{file}: step {first}",
            0.0,
            int(length),
            *steps[:3],
            clock=np.arange(length),
            duration=np.ones(length),
            between=np.empty((length, 0, steps.state.shape[1])),
            scores=np.c_[steps.reward, steps.cost],
            terminated=np.flatnonzero(steps.terminated),
            truncated=np.flatnonzero(steps.truncated),
            last_state=steps.next_state[-1],
        )


@dataclass(frozen=True)
class Reader:
    """Reads trials as the logs of training were read."""

    layout: Layout
    actions: ActionRange | None
    simulator: Simulator | None
    form: LogFormat
    task_name: str | None
    logged_period: float | None
    horizon: int

    def read(self, paths: Sequence[Path]) -> tuple[list[Recording], list[str]]:
        """Also gives what was decided on the way."""
        recordings, notes, readings = list[Recording](), [], None
        for group in alike(paths):
            readings = readings_of(group, self.layout, self.form, self.task_name, self.logged_period)
            readings.check(self.form.for_file(group[0]).allowed(self.actions), trials=True)
            make_continuous(readings)
            stretches = stretches_of(readings, self.simulator)
            if (lone := stretches.first[_loose_ends(readings, stretches)]).size:
                notes.append(
                    f"Left out {len(lone):,} lone rows that a jump cuts off from a log's start or end, "
                    f"the first at {readings.table.place(lone[0], 0)}."
                )
            recordings += self._recordings(Timeline.of(readings, stretches))
            notes += stretches.notes
        # Rows that never span a period point to a wrong unit of time. Lone rows are trials that ended at once.
        if readings and not any(each.ticks for each in recordings) and not readings.table.first.all():
            raise too_brief(readings, 0)
        return recordings, notes

    def _recordings(self, timeline: Timeline) -> Iterator[Recording]:
        readings, stretches = timeline.readings, timeline.stretches
        rows_are_steps = [self._set_clock(timeline, stretch) for stretch in range(len(stretches.first))]
        counts = timeline.counts
        (steps, rows), (axis, origins), missed = timeline.steps(counts), timeline.axis(counts), timeline.missed(counts)
        if self.simulator is not None:
            readings.check_motion(steps, rows, self.simulator)
        path = readings.table.path(0)
        self.form.for_file(path).require_frames(Episodes(steps), self.layout, path)
        if self.actions is not None:
            steps.action.clip(self.actions.low, self.actions.high, out=steps.action)
        stretch, first_steps = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts
        clock = np.arange(len(stretch)) - first_steps[stretch]
        begins = origins[stretch] + clock
        time = readings.time - np.repeat(readings.time[stretches.first], stretches.last - stretches.first + 1)
        duration = (np.interp(begins + 1, axis, time) - np.interp(begins, axis, time)) / (readings.layout.period or 1)
        duration[~np.array(rows_are_steps)[stretch]] = 1
        seen = np.isin(begins + 1, np.floor(axis + 0.5))

        firsts = np.flatnonzero(stretches.fresh | (missed >= self.horizon))
        file_ends, sizes = {*readings.table.file_starts.tolist(), len(axis)}, stretches.last - stretches.first + 1
        loose = _loose_ends(readings, stretches)
        for first, end in zip(firsts, [*firsts[1:], len(counts)], strict=True):
            if loose[first] and end == first + 1:
                continue
            offsets = np.r_[0, np.cumsum(counts[first : end - 1] + np.maximum(missed[first + 1 : end], 1))]
            own = np.arange(first_steps[first], first_steps[end - 1] + counts[end - 1])
            own, row = own[seen[own]], stretches.first[first]
            own_rows = slice(row, stretches.last[end - 1] + 1)
            ticks = np.maximum(timeline.clock[own_rows] + OVERRUN, 0).astype(int) + np.repeat(offsets, sizes[first:end])
            phases = (
                0 if all(rows_are_steps[first:end]) else int(min(np.ceil(1 / timeline.intervals[first]), MOST_PHASES))
            )
            yield Recording(
                os.path.realpath(file := readings.table.path(row)),
                str(file) if {row, own_rows.stop} <= file_ends else readings.table.place(row, 0).rpartition(", col")[0],
                float(readings.time[row]) if is_table(file) else 0.0,
                int(ticks[-1]),
                *steps.select(own)[:3],
                clock=offsets[stretch[own] - first] + clock[own],
                duration=duration[own],
                between=_between(readings, axis, begins[own], phases),
                scores=np.empty((len(own), 0)),
                terminated=ticks[readings.table.terminated[own_rows]],
                truncated=ticks[readings.table.truncated[own_rows]],
                last_state=readings.states_at(stretches.last[end - 1 : end])[0],
                lacks_last_state=not is_table(file) and bool(readings.table.terminated[own_rows][-1]),
            )

    def _set_clock(self, timeline: Timeline, stretch: int) -> bool:
        """Makes it whole at the controller's ticks, as far as they show. Tells whether each row is one of them."""
        own, interval = timeline.rows(stretch), timeline.intervals[stretch]
        clock = timeline.clock[own]
        if (counted := on_rows(clock, interval)) is not None:
            # A logger with a rate of its own, close to the controller's, fills the horizon by its time alone.
            whole = [abs(each[-1] - self.horizon) <= slack(self.horizon) for each in (counted, clock)]
            if whole[0] or not (whole[1] or counted[-1] < self.horizon <= clock[-1]):
                timeline.clock[own] = counted
                return True
        timeline.clock[own] = on_ticks(clock, timeline.action_changed[own], interval)
        return False


def _loose_ends(readings: Readings, stretches: Stretches) -> np.ndarray:
    """Whether each stretch is one row that a logger wrote just before its sensors woke, or just after a reset."""
    table, row = readings.table, stretches.first
    jumps_after = table.first[row] & ~table.last[row] & np.roll(stretches.fresh, -1) & ~readings.hole[row]
    jumps_before = table.last[row] & ~table.first[row] & stretches.fresh & ~readings.hole[row - 1]
    return (stretches.last == row) & (jumps_after | jumps_before) & ~table.terminated[row]


def _between(readings: Readings, axis: np.ndarray, begins: np.ndarray, phases: int) -> np.ndarray:
    """Rows as they are, since interpolation would level their peaks. The last is the one before the step's end."""
    moments = begins[:, None] + np.arange(1, phases + 1) / max(phases, 1)
    rows = np.maximum(np.searchsorted(axis, moments) - 1, np.searchsorted(axis, begins - 0.5)[:, None])
    actions = [column[rows - readings.table.last[rows]] for column in readings.action]  # the last may be empty
    return np.stack([*(column[rows] for column in readings.state), *actions], axis=-1)
