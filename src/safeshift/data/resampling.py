"""From timed rows to steps of one control period, none of which spans a hole or a reset."""

from dataclasses import dataclass

import numpy as np

from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.errors import InputError
from safeshift.core.protocols import Simulator
from safeshift.data.readings import Readings, onward

TURN = 2 * np.pi
LONGEST_INTERVAL = 1.75
"""As a multiple of the control period, or of a slower log's usual interval. A longer one is a hole."""
LONGEST_GLITCH = 3
OVERRUN = 0.25
"""How far, in periods, the last step may reach past the last row, so that jitter costs no step."""


@dataclass(frozen=True, eq=False)
class Recorded:
    """Stretches of unbroken steps, not yet scored. An episode is several if its log has holes."""

    stretches: Episodes
    fresh: np.ndarray
    """Whether each stretch begins an episode."""
    missed: np.ndarray
    """The steps lost in the hole before each."""
    wrapped: dict[int, float]
    """For each angle that the logs wrap, the middle of the range that they keep it in."""
    notes: list[str]

    @staticmethod
    def join(parts: list["Recorded"]) -> "Recorded":
        if len(parts) == 1:
            return parts[0]
        return Recorded(
            Episodes.join([part.stretches for part in parts]),
            np.concatenate([part.fresh for part in parts]),
            np.concatenate([part.missed for part in parts]),
            {entry: middle for part in parts for entry, middle in part.wrapped.items()},
            [note for part in parts for note in part.notes],
        )


def resampled(readings: Readings, simulator: Simulator | None, fell: np.ndarray | None = None) -> Recorded:
    """States are interpolated, and actions averaged over each period. `fell` marks recordings that terminated."""
    table, period = readings.table, readings.layout.period or 1
    hole = readings.interval > LONGEST_INTERVAL * np.maximum(readings.usual_interval, period)
    wrapped = _make_continuous(readings)
    reset = _resets(readings, ~hole & ~table.last, simulator)
    # A state that jumps twice within a few rows was misread, and nothing was reset.
    jumps = np.flatnonzero(reset)
    for out, back in zip(
        *(jumps[side][np.diff(jumps) <= LONGEST_GLITCH] for side in (slice(-1), slice(1, None))), strict=True
    ):
        hole[out : back + 1], reset[out : back + 1] = True, False
    first = np.flatnonzero(table.first | np.roll(hole | reset, 1))
    last = np.append(first[1:], len(hole)) - 1
    episode = np.cumsum(table.first | np.roll(reset, 1))[first]

    # All stretches go on one axis, in periods, each from a whole number.
    clock = (readings.time - np.repeat(readings.time[first], last - first + 1)) / period
    # Rounding in the time stamps must not blur rows that were logged on the period.
    clock = np.where(
        np.abs(clock - clock.round()) < np.minimum(0.1 * readings.usual_interval / period, 1e-3), clock.round(), clock
    )
    counts = (clock[last] + OVERRUN).astype(int)
    lengths = np.bincount(np.cumsum(table.first)[first], counts)[1:]
    if not lengths.all():
        row = np.flatnonzero(table.first)[lengths.argmin()]
        raise InputError(f"{table.place(row, 0)}: the episode from here has no unbroken control period of {period:g} s")
    origin = np.cumsum(counts + 2) - counts - 2
    clock += np.repeat(origin, last - first + 1)
    first, last, episode, origin, counts = (x[counts > 0] for x in (first, last, episode, origin, counts))

    owner = np.repeat(np.arange(len(counts)), counts + 1)
    ends = np.cumsum(counts + 1) - 1
    grid = np.arange(len(owner)) - (ends - counts - origin)[owner]
    row = np.minimum(np.searchsorted(clock, grid, "right") - 1, last[owner] - 1)
    span = onward(clock)
    part = (grid - clock[row]) / np.maximum(span[row], 1e-9) * (span[row] > 0)
    step = np.delete(np.arange(len(grid)), ends)

    state, between = np.empty((len(grid), len(readings.state)), order="F"), np.flatnonzero(part)
    for entry, column in enumerate(readings.state):
        state[:, entry] = column[row]
        state[between, entry] = (1 - part[between]) * state[between, entry] + part[between] * column[row[between] + 1]
    for entry in readings.layout.quaternions:
        state[:, entry : entry + 4] /= np.linalg.norm(state[:, entry : entry + 4], axis=1, keepdims=True)
    state = np.ascontiguousarray(state)
    action = np.empty((len(step), len(readings.action)))
    held = clock[row[step] + 1] >= grid[step] + 1
    for index, column in enumerate(readings.action):
        area = np.where(table.last, 0, column) * span
        impulse = (np.cumsum(area) - area)[row] + part * area[row]
        action[:, index] = np.where(held, column[row[step]], np.diff(impulse)[step])

    ended, nothing = np.isin(step + 1, ends), np.zeros(len(step))
    terminated = np.zeros(len(step), bool)
    if fell is not None:
        terminated[ended] = table.last[last] & fell[np.cumsum(table.first)[last] - 1]
    steps = Transitions(
        state[step], action, state[step + 1], nothing, nothing, terminated, ended & ~terminated, nothing > 0
    )
    if simulator is not None:
        readings.check_motion(steps, row[step], simulator)
    fresh = np.diff(episode, prepend=0) > 0
    gaps = (readings.time[first] - np.roll(readings.time[first] + counts * period, 1)) / period
    missed = np.where(fresh, 0, np.maximum(gaps.round(), 1)).astype(int)
    slow = np.flatnonzero(readings.usual_interval > 1.1 * period)
    notes = [
        f"Split the logs at {marks.sum():,} {kind}, the first after {table.place(int(marks.argmax()), column)}."
        for kind, marks, column in (("holes or glitches", hole, 0), ("jumps of the state, taken for resets", reset, 1))
        if marks.any()
    ] + [
        f"Interpolated between rows that are further apart than the control period, as at {table.place(at, 0)}."
        for at in slow[:1]
    ]
    return Recorded(Episodes(steps), fresh, missed, wrapped, notes)


def _make_continuous(readings: Readings) -> dict[int, float]:
    """Undoes wraps of angles and flips of quaternions, in place. Gives the middle of each wrapped angle's range."""
    layout, state, first, wrapped = readings.layout, readings.state, readings.table.first, {}
    start = np.maximum.accumulate(np.where(first, np.arange(len(first)), 0))

    def since_start(marks: np.ndarray) -> np.ndarray:
        before = np.cumsum(marks) - marks
        return before - before[start]

    for entry in layout.free_hinges:
        # The velocity tells a wrap from a wheel that turned far.
        surprise = onward(state[entry]) - (readings.expected_change(entry) if entry in layout.rates else 0)
        turns = (surprise / TURN).round()
        # A recording in which the angle spans more than a turn does not wrap it.
        low, high = (
            end.reduceat(state[entry], np.flatnonzero(first))[np.cumsum(first) - 1] for end in (np.minimum, np.maximum)
        )
        turns *= ~readings.table.last & (np.abs(surprise - TURN * turns) < 1.5) & (high - low < TURN + 0.1)
        if turns.any():
            wrapped[entry] = float(np.pi * np.round(np.median((low + high)[turns != 0]) / TURN))
            state[entry] -= TURN * since_start(turns)
    for entry in layout.quaternions:
        parts = state[entry : entry + 4]
        flips = since_start(np.sum([part * (part + onward(part)) for part in parts], axis=0) < 0) + (
            parts[0][start] < 0
        )
        for part in parts:
            part *= 1 - 2 * (flips % 2)
    return wrapped


def _resets(readings: Readings, unbroken: np.ndarray, simulator: Simulator | None) -> np.ndarray:
    """Whether the state jumps after each row, far beyond what its velocity, or else the simulator, accounts for."""
    rates, jumped = readings.layout.rates, np.zeros(len(unbroken), bool)
    if not unbroken.any() or not (rates or simulator):
        return jumped
    sample = np.flatnonzero(unbroken)[:: 1 + len(unbroken) // 50_000]
    for entry in rates or range(len(readings.state)):
        position = readings.state[entry]
        if rates:
            speed, change = np.abs(readings.state[rates[entry]]), onward(position)
            # A fast logger repeats a slow sensor's reading, and a coarse encoder moves in whole counts.
            stale = np.maximum(readings.interval, readings.layout.period or 0)
            count = np.quantile(moves, 0.1) if len(moves := np.abs(change[sample][change[sample] != 0])) > 3 else 0
            reach = 3 * stale * np.maximum(np.maximum(speed, np.roll(speed, -1)), np.sqrt(np.mean(speed**2)))
            surprise = np.abs(change - readings.expected_change(entry))
            jumped |= surprise > reach + 8 * np.quantile(surprise[sample], 0.9) + 2 * count + 0.02
        else:
            change = np.abs(onward(position))
            limit = max(8 * np.quantile(change[sample], 0.9), np.ptp(position) / 4)
            if simulator is not None and (rows := np.flatnonzero((change > limit) & unbroken)).size:
                action = np.stack([column[rows] for column in readings.action], axis=1)
                simulated = simulator.step(readings.states_at(rows), action).next_state[:, entry]
                jumped[rows] |= np.abs(simulated - position[rows + 1]) > 0.7 * change[rows]
    return jumped & unbroken
