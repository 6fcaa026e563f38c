"""Replaying logged actions, with the simulator as its own observer.

After each step, the measured entries of the state are pulled toward the readings. The others follow from the physics.
What is left of each reading, before the pull, is its innovation: the error that a model is fitted and judged by.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from safeshift.core.delay import lag_weights_of, sent_lately
from safeshift.core.episodes import Episodes
from safeshift.core.hidden import visible
from safeshift.core.layout import Layout
from safeshift.core.protocols import Simulator
from safeshift.core.signals import split
from safeshift.core.views import turn_between
from safeshift.sims.instruments import Instruments, instruments_of
from safeshift.sims.layouts import layout_of

LEAD_IN = 25
"""Steps in which the entries that nothing measures settle."""
STRETCH = 200


@dataclass(frozen=True, eq=False)
class Measurements:
    """What the columns of the logs' readings are."""

    instruments: Instruments
    sizes: Mapping[str, int]
    lag: np.ndarray
    """For each column, the share of a reading that is still the one before."""

    @staticmethod
    def of(simulator: Simulator, sensors: Mapping[str, int]) -> Measurements:
        """With no `sensors`, the readings are the state."""
        layout = layout_of(simulator)
        sizes = sensors or layout.groups
        return Measurements(instruments_of(simulator, layout), sizes, np.zeros(sum(sizes.values())))

    @cached_property
    def layout(self) -> Layout:
        return self.instruments.layout(self.sizes)

    @cached_property
    def entries(self) -> np.ndarray:
        """The entry of the state that each column is, or -1."""
        return self.instruments.entries(self.sizes)

    @cached_property
    def sensed(self) -> list[str]:
        """The signals that are no part of the state."""
        return [name for name in self.sizes if self.instruments.sources[name].field != "state"]

    @cached_property
    def measured(self) -> np.ndarray:
        """Whether the readings give each entry of the state."""
        return self.instruments.given_by(self.sizes)

    @property
    def whole(self) -> bool:
        return bool(self.measured[: self.instruments.state_layout.velocities.stop].all())

    @cached_property
    def shows_motion(self) -> bool:
        """Whether every position is measured, so that a velocity that is not follows from them."""
        return bool(self.measured[: self.instruments.state_layout.velocities.start].all())

    @property
    def shown(self) -> np.ndarray:
        """Whether each entry of the state is measured, or follows from measured positions."""
        shown, layout = self.measured.copy(), self.instruments.state_layout
        shown[[rate for at, rate in layout.rates.items() if shown[at]]] = True
        return shown

    def settle(self, simulator: Simulator) -> bool:
        """Whether they give its whole state with no replay. What it hides depends on its parameters."""
        return self.shows_motion and visible(simulator).stop == simulator.state_size

    def with_lag(self, lag: np.ndarray) -> Measurements:
        other = replace(self, lag=lag)
        vars(other).update({name: getattr(self, name) for name in ("layout", "entries", "sensed", "measured")})
        return other

    def logged(self, logs: Episodes) -> tuple[np.ndarray, np.ndarray]:
        """Before and after each step."""
        steps, own = logs.steps, slice(len(self.entries))
        if steps.readings is None or steps.next_readings is None:
            return steps.state[:, own], steps.next_state[:, own]
        return steps.readings, steps.next_readings

    def read(self, simulator: Simulator, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        readings = state[:, self.entries]
        if self.sensed:
            columns = split(readings, self.sizes)
            for name, values in simulator.read(self.sensed, state, action).items():
                columns[name][:] = values
        return readings


class Replayed(NamedTuple):
    """Each is (windows, steps, ...), for the end of each step."""

    innovations: np.ndarray
    states: np.ndarray


@dataclass(frozen=True, eq=False)
class Windows:
    """Stretches of logs that are replayed side by side."""

    logs: Episodes
    rows: np.ndarray
    """(windows, steps), with -1 for the steps before or after a window's episode."""

    @staticmethod
    def at(logs: Episodes, firsts: np.ndarray, steps: range) -> Windows:
        """`steps` count from each of the rows `firsts`."""
        offsets, clocks = np.array(steps), logs.clocks[firsts, None]
        inside = (clocks + offsets >= 0) & (clocks + offsets < np.repeat(logs.lengths, logs.lengths)[firsts, None])
        return Windows(logs, np.where(inside, firsts[:, None] + offsets, -1))

    @staticmethod
    def spread(logs: Episodes, length: int, most_steps: int) -> Windows:
        """Evenly over the logs, with no step twice."""
        left = np.repeat(logs.lengths, logs.lengths) - logs.clocks
        length = min(length, int(logs.lengths.max()))
        firsts = np.flatnonzero((logs.clocks % length == 0) & (2 * left >= length))
        # Steps of the golden ratio fall into no rhythm with the episodes.
        order = np.argsort(np.arange(len(firsts)) * 0.6180339887 % 1)
        return Windows.at(logs, np.sort(firsts[order[: max(most_steps // length, 1)]]), range(length))

    @property
    def live(self) -> np.ndarray:
        return self.rows >= 0

    def starts(self, simulator: Simulator, measurements: Measurements, gain: np.ndarray | float) -> np.ndarray:
        """The states at which they begin, as the steps before each show them."""
        firsts = self.rows[:, 0]
        if measurements.settle(simulator):
            return self.logs.steps.state[firsts]
        lead_in = Windows.at(self.logs, firsts, range(-LEAD_IN, 0))
        earliest = firsts - lead_in.live.sum(axis=1)
        return lead_in.replayed(simulator, measurements, self.logs.steps.state[earliest], gain).states[:, -1]

    def replayed(
        self,
        simulator: Simulator,
        measurements: Measurements,
        starts: np.ndarray,
        gain: np.ndarray | float,
        slack: np.ndarray | float = np.inf,
    ) -> Replayed:
        """`gain` is the share of the way to the readings that each entry is pulled, and at least to within `slack`.

        With a gain of 0 it is an open loop.
        """
        steps, (before, after) = self.logs.steps, measurements.logged(self.logs)
        sent = sent_lately(self.logs, len(lag_weights_of(simulator)), self.rows)
        sent = sent[:, :, 0] if sent.shape[2] == 1 else sent
        pull, state = _Pull(measurements, gain, slack), starts.copy()
        innovations, states = np.zeros((*self.rows.shape, after.shape[1])), np.empty((*self.rows.shape, state.shape[1]))
        for step, rows in enumerate(self.rows.T):
            if (live := np.flatnonzero(rows >= 0)).size:
                rows, action = rows[live], sent[live, step]
                predicted = simulator.step(state[live], action).next_state
                reading = measurements.read(simulator, predicted, action)
                _align(reading, after[rows], measurements.layout)
                innovations[live, step] = after[rows] - reading - measurements.lag * (before[rows] - reading)
                state[live] = pull(predicted, steps.state[rows], steps.next_state[rows])
            states[:, step] = state
        return Replayed(innovations, states)


def _align(values: np.ndarray, others: np.ndarray, layout: Layout) -> None:
    """A quaternion and its negative are the same turn."""
    for at in layout.quaternions:
        own = values[:, at : at + 4]
        own *= np.where(np.sum(own * others[:, at : at + 4], axis=1, keepdims=True) < 0, -1, 1)


class _Pull:
    def __init__(self, measurements: Measurements, gain: np.ndarray | float, slack: np.ndarray | float) -> None:
        self._slack = np.where(measurements.measured, slack, np.inf)
        self._layout, measured = measurements.instruments.state_layout, measurements.measured
        self._gain, self._lag, entries = gain * measured, np.zeros(len(measured)), measurements.entries
        self._lag[entries[entries >= 0]] = measurements.lag[entries >= 0]
        # A velocity that nothing measures is corrected by its position's error, as in a critically damped tracker.
        self._rate_gain = self._gain**2 / (2 - self._gain) / (self._layout.period or 1)
        rates = [pair for pair in self._layout.rates.items() if measured[pair[0]] and not measured[pair[1]]]
        self._positions, self._rates = np.array(rates, int).reshape(-1, 2).T
        self._spins = [(at, spin) for at, spin in self._layout.quaternions.items() if spin and not measured[spin]]

    def __call__(self, predicted: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        size = len(self._gain)
        state = predicted[:, :size]
        _align(state, after, self._layout)
        error = after[:, :size] - state - self._lag * (before[:, :size] - state)
        for at, spin in self._spins:
            turn = turn_between(state[:, at : at + 4], after[:, at : at + 4])
            state[:, spin : spin + 3] += 2 * self._rate_gain[at] * turn[:, 1:]
        state[:, self._rates] += (self._rate_gain * error)[:, self._positions]
        state += error - ((1 - self._gain) * error).clip(-self._slack, self._slack)
        for at in self._layout.quaternions:
            state[:, at : at + 4] /= np.linalg.norm(state[:, at : at + 4], axis=1, keepdims=True)
        return predicted


def with_estimated_states(
    simulator: Simulator,
    measurements: Measurements,
    logs: Episodes,
    gain: np.ndarray | float,
    slack: np.ndarray | float = np.inf,
) -> Episodes:
    """The logs, with the states that a replay of all of them passes through. Their readings are kept."""
    windows = Windows.at(logs, np.flatnonzero(logs.clocks % STRETCH == 0), range(min(STRETCH, logs.lengths.max())))
    starts = windows.starts(simulator, measurements, gain)
    next_state = windows.replayed(simulator, measurements, starts, gain, slack).states[windows.live]
    state = np.roll(next_state, 1, axis=0)
    state[windows.rows[:, 0]] = starts
    before, after = measurements.logged(logs)
    return Episodes(logs.steps._replace(state=state, next_state=next_state, readings=before, next_readings=after))
