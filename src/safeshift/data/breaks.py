"""Where a recording is broken: by a hole, by a glitch, or by a reset."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from safeshift.core.protocols import Simulator
from safeshift.core.signals import split
from safeshift.data.readings import Readings, onward

TURN = 2 * np.pi
LONGEST_GLITCH = 3


class Stretches(NamedTuple):
    """Of unbroken rows."""

    first: np.ndarray
    last: np.ndarray
    fresh: np.ndarray
    """Whether each begins a recording, or follows a reset."""
    notes: list[str]


def stretches_of(readings: Readings, simulator: Simulator | None) -> Stretches:
    table, hole = readings.table, readings.hole.copy()
    reset = _resets(readings, simulator)
    # A state that jumps, and within a few rows jumps back, was misread.
    jumps = np.flatnonzero(reset)
    for out, back in pairwise(jumps):
        if back - out <= LONGEST_GLITCH and _comes_back(readings.states_at(np.array([out, out + 1, back + 1]))):
            hole[out : back + 1], reset[out : back + 1] = True, False
    first = np.flatnonzero(table.first | np.roll(hole | reset, 1))
    notes = [
        f"Split the logs at {marks.sum():,} {kind}, the first after {table.place(int(marks.argmax()), column)}."
        for kind, marks, column in (
            ("pauses, holes or glitches", hole & ~reset, 0),
            ("jumps of the state, taken for resets", reset, 1),
        )
        if marks.any()
    ]
    return Stretches(first, np.append(first[1:], len(hole)) - 1, (table.first | np.roll(reset, 1))[first], notes)


def _comes_back(states: np.ndarray) -> bool:
    before, away, after = states
    entry = np.abs(away - before).argmax()
    return abs(after[entry] - before[entry]) < abs(away[entry] - before[entry]) / 2


def make_continuous(readings: Readings) -> dict[int, float]:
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


def _resets(readings: Readings, simulator: Simulator | None) -> np.ndarray:
    """Whether the state jumps after each row, far beyond what its velocity, or else the simulator, accounts for."""
    rates, unbroken = readings.layout.rates, ~readings.hole & ~readings.table.last
    jumped = np.zeros(len(unbroken), bool)
    if not unbroken.any():
        return jumped
    if not (rates or simulator):
        return _sudden_moves(readings, unbroken)
    sample = np.flatnonzero(unbroken)[:: 1 + len(unbroken) // 50_000]
    for entry in rates or range(len(readings.state) - len(readings.layout.held)):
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
    return jumped & ~readings.table.last


def _sudden_moves(readings: Readings, unbroken: np.ndarray) -> np.ndarray:
    """With no velocities: whether a position moves far after each row, and not that way just before or after."""
    jumped, signals = np.zeros(len(unbroken), bool), split(np.arange(len(readings.state)), readings.layout.groups)
    for entry in (entry for name in ("qpos", "joint_pos") for entry in signals.get(name, ())):
        change = np.where(unbroken, onward(position := readings.state[entry]), 0)
        beside = np.maximum(*(np.roll(change, shift) * np.sign(change) for shift in (1, -1))).clip(min=0)
        least = max(8 * np.quantile(np.abs(change[unbroken]), 0.9), np.ptp(position) / 4)
        jumped |= np.abs(change) > least + 8 * beside + 0.02
    return jumped
