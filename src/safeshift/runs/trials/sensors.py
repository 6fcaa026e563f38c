"""Readings that cannot be true: frozen, stuck or saturated ones, told by each other and by the commands."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from safeshift.core.episodes import Transitions
from safeshift.core.layout import Layout
from safeshift.runs.trials.pool import in_parts

Model = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""(state, action) -> next state."""
SAMPLE = 2000
WINDOW = 6
"""Steps over which a noisy reading is seen to stand still, or to disagree with another."""
MEDIAN_THIRD_DIFFERENCE = 3.0
"""Of white noise, in standard deviations."""
MARGIN = 3
"""How many times a model may be further off than it usually is on the logs of training."""
FAINTEST = 0.15
"""As a share of an entry's usual spread. A reading that varies less shows no motion."""
LONGEST_LAG = 5
"""In steps: of a filter on a velocity, and of the first command."""
LEAST_SLIP, LEAST_DRIVE = 0.05, 0.5
"""As shares of an entry's usual change in a step: what a velocity's bias may add, and what friction may hold back."""


@dataclass(frozen=True, eq=False)
class Expectation:
    """How the robot moves, and how well that is known."""

    model: Model
    rates: Mapping[int, tuple[int, float]]
    """For a position's entry, that of its velocity, and the factor from it to a step's change."""
    slip: np.ndarray
    """For each position, how far a step's change may be from what its velocity says."""
    error: np.ndarray
    """For each entry, the model's usual error in a step."""
    held_back: np.ndarray
    """The largest change that the model may predict in a step, with the robot not following."""
    swing: np.ndarray
    """How much the change over a window usually varies. It is infinite where the model cannot foresee that."""
    spread: np.ndarray
    rough: bool = False
    """Whether the model is only a linear fit, which knows nothing of contacts."""

    @staticmethod
    def of(steps: Transitions, model: Model | None, layout: Layout) -> Expectation:
        """`steps` are taken to be sound. With no `model`, a linear one is fitted to them."""
        windows = np.arange(0, len(steps.state), WINDOW * (1 + len(steps.state) // SAMPLE))
        steps = steps.select((windows[:, None] + np.arange(WINDOW)).ravel().clip(max=len(steps.state) - 1))
        rough = model is None and bool(layout.rates)
        model, change, usual = model or _linear(steps), steps.next_state - steps.state, steps.usual_change()
        middle, predicted = steps.state + change / 2, model(steps.state, steps.action) - steps.state
        rates = {entry: (rate, layout.period or 1) for entry, rate in layout.rates.items()} or _rates(change, middle)
        slip = LEAST_SLIP * usual
        for entry, (rate, factor) in rates.items():
            slip[entry] += MARGIN * np.quantile(np.abs(change[:, entry] - factor * middle[:, rate]), 0.9)
        unanswered = np.abs(predicted) * (np.abs(change) < np.abs(predicted) / 4)
        held_back = np.maximum(1.5 * np.quantile(unanswered, 0.98, axis=0), LEAST_DRIVE * usual)
        made, due = (each.reshape(len(windows), WINDOW, -1).sum(axis=1) for each in (change, predicted))
        swing = np.where((made - due).std(axis=0) < made.std(axis=0) / 2, made.std(axis=0), np.inf)
        error = np.quantile(np.abs(change - predicted), 0.9, axis=0)
        return Expectation(model, rates, slip, error, held_back, swing, steps.state.std(axis=0), rough)


def _linear(steps: Transitions) -> Model:
    def inputs(state: np.ndarray, action: np.ndarray) -> np.ndarray:
        return np.c_[state, action, np.ones(len(state))]

    weights = np.linalg.lstsq(inputs(steps.state, steps.action), steps.next_state - steps.state, 1e-6)[0]
    return lambda state, action: state + inputs(state, action) @ weights


def _rates(change: np.ndarray, middle: np.ndarray) -> dict[int, tuple[int, float]]:
    """Where no model names the velocities: an entry that accounts for nearly all of another's change."""
    shared, squares = change.T @ middle, np.sum(middle**2, axis=0) + 1e-100
    share = shared**2 / np.outer(np.sum(change**2, axis=0) + 1e-100, squares) * (1 - np.eye(len(squares)))
    best = enumerate(share.argmax(axis=1).tolist())
    return {entry: (rate, shared[entry, rate] / squares[rate]) for entry, rate in best if share[entry, rate] > 0.95}


@dataclass(frozen=True, eq=False)
class _Stills:
    """Runs of steps in which one entry stands still, end to end."""

    rows: np.ndarray
    lengths: np.ndarray
    shortest: int

    @staticmethod
    def of(still: np.ndarray, joined: np.ndarray, shortest: int) -> _Stills:
        rows = np.flatnonzero(still)
        lengths = np.diff(np.flatnonzero(~(joined & np.roll(still, 1))[rows]), append=len(rows))
        return _Stills(rows[np.repeat(lengths >= shortest, lengths)], lengths[lengths >= shortest], shortest)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def so_far(self, values: np.ndarray | float) -> np.ndarray:
        """The sum of each run's values, up to each of its steps."""
        values = np.broadcast_to(values, self.rows.shape)
        total = np.cumsum(values)
        return total - np.repeat((total - values)[self.starts], self.lengths)

    def any(self, marks: np.ndarray) -> np.ndarray:
        return np.logical_or.reduceat(marks & (self.so_far(1) >= self.shortest), self.starts)


@dataclass(frozen=True, eq=False)
class Inspection:
    """Of the steps of trials, end to end."""

    steps: Transitions
    lengths: np.ndarray
    joined: np.ndarray
    """Whether each step directly follows the one before it."""
    duration: np.ndarray
    expected: Expectation

    def faults(self) -> Iterator[tuple[str, int, np.ndarray]]:
        """What is wrong, with which entry of the state, and in which steps."""
        for entry in range(self.steps.state.shape[1]):
            pairs = [at for at, (rate, _) in self.expected.rates.items() if entry in (at, rate)]
            found = {name: np.zeros(len(self.joined), bool) for name in ("at odds", "unanswering", "stopped dead")}
            if entry in self.expected.rates:
                found["at odds"] |= self._drifts(entry)
                found["noiseless"] = self._noiseless(entry)
            # A reading that is stuck may be exactly so, or have noise on top.
            for noise in (np.zeros_like(self._noise), self._noise):
                if not len((stills := self._stills(entry, noise)).rows):
                    continue
                verdicts = {
                    "at odds": np.any([self._contradicted(at, stills) for at in pairs], axis=0),
                    "unanswering": self._unanswering(entry, stills, noise),
                    "stopped dead": self._stopped_dead(entry, stills),
                }
                if self.expected.rough and noise.any():
                    for position in set(pairs) - {entry}:
                        verdicts["unanswering"] &= ~self._moves(position, stills)
                for name, faulty in verdicts.items():
                    rows = stills.rows[np.repeat(np.broadcast_to(faulty, stills.lengths.shape), stills.lengths)]
                    found[name][rows] = found[name][rows[self.joined[rows]] - 1] = True
            found["faint"] = self._faint(entry) & ~np.isin(self._trial, self._trial[np.any([*found.values()], axis=0)])
            yield from ((name, entry, marks) for name, marks in found.items() if marks.any())

    def stills(self, entry: int, noisy: bool) -> _Stills:
        """The runs in which an entry stands still: exactly, or but for its noise."""
        return self._stills(entry, self._noise if noisy else np.zeros_like(self._noise))

    def resolution(self, entry: int, step: int) -> float:
        """The smallest change that an entry shows in that step's trial. A lone jump is none."""
        trial = self._trial[step]
        changes = np.count_nonzero(self._change[self._trial == trial, entry])
        return float(self._grain[1, trial, entry]) if changes > 2 else 0.0

    @cached_property
    def _change(self) -> np.ndarray:
        return self.steps.next_state - self.steps.state

    @cached_property
    def _predicted(self) -> np.ndarray:
        return in_parts(self.expected.model, self.steps.state, self.steps.action) - self.steps.state

    @cached_property
    def _trial(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def _grain(self) -> np.ndarray:
        """(2, trials, entries): the noise of each reading, and the smallest difference that it shows."""
        grain = np.zeros((2, len(self.lengths), self._change.shape[1]))
        for trial, (first, stop) in enumerate(pairwise(np.cumsum([0, *self.lengths]))):
            differences = [np.abs(np.diff(self._change[first:stop], order, axis=0)) for order in range(3)]
            if stop - first > WINDOW:
                grain[0, trial] = np.median(differences[2], axis=0) / MEDIAN_THIRD_DIFFERENCE
            sizes, floor = np.vstack(differences), 1e-6 * np.abs(self.steps.state[first:stop]).max(axis=0, initial=0)
            grain[1, trial] = np.nan_to_num(sizes.min(axis=0, where=sizes > floor + 1e-12, initial=np.inf), posinf=0)
        return grain

    @property
    def _noise(self) -> np.ndarray:
        """A count that flickers is noise too."""
        return self._grain[0] + self._grain[1] / 3

    def windows(self, values: np.ndarray) -> np.ndarray:
        """(steps, WINDOW): the values from each step on."""
        return sliding_window_view(np.pad(values, (0, WINDOW - 1)), WINDOW)

    def within(self, windows: np.ndarray) -> np.ndarray:
        """The steps of the chosen windows that are unbroken."""
        windows = windows & self.windows(self.joined)[:, 1:].all(axis=1)
        return np.convolve(windows, np.ones(WINDOW))[: len(windows)] > 0

    def _stills(self, entry: int, noise: np.ndarray) -> _Stills:
        if not noise[:, entry].any():
            return _Stills.of(self._change[:, entry] == 0, self.joined, 2)
        seen = np.c_[self.steps.state[:, entry], self.windows(self.steps.next_state[:, entry])]
        return _Stills.of(self.within(np.ptp(seen, axis=1) <= 6 * noise[self._trial, entry]), self.joined, WINDOW)

    def _moves(self, position: int, stills: _Stills) -> np.ndarray:
        """Runs in which a position changes by more than its noise. Its velocity is then only slow."""
        values = self.steps.next_state[stills.rows, position]
        reach = np.maximum.reduceat(values, stills.starts) - np.minimum.reduceat(values, stills.starts)
        return reach > 8 * self._noise[self._trial[stills.rows[stills.starts]], position]

    def _told(self, position: int) -> np.ndarray:
        """A position's change in each step, by its velocity."""
        rate, factor = self.expected.rates[position]
        return factor * self.duration * (self.steps.state[:, rate] + self._change[:, rate] / 2)

    def _slips(self, position: int) -> tuple[np.ndarray, ...]:
        """A position's change in each step, less what its velocity says, less that with a lag, and less the model's."""
        (rate, factor), change = self.expected.rates[position], self._change[:, position]
        slip, gain = change - self._told(position), factor * self._change[:, rate]
        moving = (change != 0) & (gain != 0)
        lag = np.clip(np.median(slip[moving] / gain[moving]), 0, LONGEST_LAG) if moving.any() else 0
        # A stiff servo moves its joint between two rows, with both velocities near 0. Only the model knows that.
        return slip, slip - lag * gain, change - self.duration * self._predicted[:, position]

    def _noiseless(self, position: int) -> np.ndarray:
        """Steps in which a position repeats exactly, though elsewhere it jitters by several counts."""
        change, told = self._change[:, position], np.abs(self._told(position))
        slip, slow = change - self._told(position), self.joined & (change != 0)
        slow &= told <= (np.quantile(told[slow], 0.1) if slow.any() else 0)
        jitters = (slip * np.roll(slip, 1) < 0) & (
            np.abs(slip) > told / 4 + 2.5 * self._grain[1, self._trial, position]
        )
        return self.within(~self.windows(change).any(axis=1)) & (np.sum(jitters & slow) > 0.3 * slow.sum() + WINDOW)

    def _faint(self, entry: int) -> np.ndarray:
        """The steps of trials in which a joint shows hardly more than noise, though the model has it swing about."""
        if np.isinf(swing := self.expected.swing[entry]):
            return np.zeros(len(self.joined), bool)
        unbroken = self.windows(self.joined).all(axis=1)
        rows = np.flatnonzero(unbroken[:-WINDOW] & unbroken[WINDOW:])
        # From one window to the next, since a controller may well cancel a slow force that the model lacks.
        sums = (self.windows(each[:, entry]).sum(axis=1) for each in (self._change, self._predicted))
        made, due = (each[rows + WINDOW] - each[rows] for each in sums)
        count, shared, power = (
            np.bincount(self._trial[rows], x, len(self.lengths)) for x in (None, made * due, due**2)
        )
        ignored = (count >= 2 * WINDOW) & (power > count * (LEAST_DRIVE * swing) ** 2) & (shared < power / 4)
        joint = next(([at, rate] for at, (rate, _) in self.expected.rates.items() if entry in (at, rate)), [entry])
        for trial in np.flatnonzero(ignored):
            spread = self.steps.state[self._trial == trial][:, joint].std(axis=0)
            ignored[trial] = (spread < FAINTEST * self.expected.spread[joint]).all()
        # Friction may hold a joint in the odd trial, whereas a dead sensor stays dead.
        return ignored[self._trial] & (ignored.mean() > 0.03)

    def _allowed_slip(self, position: int, rows: np.ndarray | slice, count: np.ndarray | int) -> np.ndarray:
        (rate, factor), (noise, resolution) = self.expected.rates[position], self._grain[:, self._trial[rows]]
        of_velocity = abs(factor) * (6 * noise[:, rate] * np.sqrt(count) + resolution[:, rate] * count / 2)
        return count * self.expected.slip[position] + 8 * noise[:, position] + 2 * resolution[:, position] + of_velocity

    def _drifts(self, position: int) -> np.ndarray:
        """Steps in which a position keeps running ahead of its velocity, or behind it."""
        slips, moved = self.windows(self._slips(position)[0]), self.windows(self._change[:, position]).sum(axis=1)
        least = np.min([np.abs(self.windows(each).sum(axis=1)) for each in self._slips(position)], axis=0)
        gross = least > np.maximum(np.abs(moved), np.abs(moved - slips.sum(axis=1))) / 4
        steady = (slips > 0).all(axis=1) | (slips < 0).all(axis=1)
        return self.within(gross & steady & (least > self._allowed_slip(position, slice(None), WINDOW)))

    def _contradicted(self, position: int, stills: _Stills) -> np.ndarray:
        """Runs in which a position or its velocity stands still, though the other says that it cannot."""
        least = np.min([np.abs(stills.so_far(each[stills.rows])) for each in self._slips(position)], axis=0)
        return stills.any(least > self._allowed_slip(position, stills.rows, stills.so_far(1)))

    def _unanswering(self, entry: int, stills: _Stills, noise: np.ndarray) -> np.ndarray:
        """Runs in which the commands should have changed the entry."""
        rows, count, trial = stills.rows, stills.so_far(1), self._trial[stills.rows]
        # A force that the model lacks may hold the robot. It showed while the robot was still moving.
        earlier = np.maximum(rows[stills.starts, None] - np.arange(2, 5), 0)
        missed = np.abs(self._change[earlier, entry] - self._predicted[earlier, entry])
        missed = missed.max(axis=1, where=self._trial[earlier] == trial[stills.starts, None], initial=0)
        per_step = np.maximum(self.expected.held_back[entry], 2 * np.repeat(missed, stills.lengths))
        allowed = count * per_step + 8 * noise[trial, entry] * np.sqrt(count) + 2 * self._grain[1, trial, entry]
        arrived = rows - (np.cumsum(self.lengths) - self.lengths)[trial] >= LONGEST_LAG
        due, made = (np.abs(stills.so_far(x[rows, entry] * arrived)) for x in (self._predicted, self._change))
        return stills.any((due > allowed + 1e-6 * count) & (made < due / 4))

    def _stopped_dead(self, entry: int, stills: _Stills) -> np.ndarray:
        """Runs that begin at speed, where the model goes on. A velocity may well stop at 0."""
        steps, first = self.steps, stills.rows[stills.starts]
        noise, resolution = self._grain[:, self._trial[first], entry]
        speed, blur = self._change[first - 2, entry], 8 * noise + 3 * resolution
        suspect = self.joined[first] & self.joined[first - 1] & (np.abs(speed) > blur)
        suspect &= np.abs(steps.state[first, entry]) > blur
        if not (first := first[suspect]).size:
            return suspect
        speed, sign = np.abs(speed[suspect]), np.sign(speed[suspect])
        beyond, going = (sign * each[:, entry] for each in self._forecast(first))
        doubt = 2 * blur[suspect] + MARGIN * self.expected.error[entry]
        # The trials may be more disturbed than the logs were, which shows where the entry keeps moving.
        rows, missed = self._sampled_misses
        if (moving := ~np.isin(rows[:, None] + np.arange(-WINDOW, WINDOW), stills.rows).any(axis=1)).any():
            doubt = np.maximum(doubt, MARGIN * np.quantile(missed[moving, entry], 0.98))
        suspect[suspect] = (beyond > np.maximum(speed, doubt)) & (going > speed / 2)
        return suspect

    @cached_property
    def _sampled_misses(self) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(self.windows(self.joined).all(axis=1)) + 2
        rows = rows[:: 1 + len(rows) // SAMPLE]
        return rows, np.abs(self._forecast(rows)[0]) if len(rows) else self._change[rows]

    def _forecast(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of three steps around each row, with the model's latest error carried on: its miss, and its last step."""
        steps = self.steps
        states, error = [steps.state[rows - 1]], self._change[rows - 2] - self._predicted[rows - 2]
        for row in (rows - 1, rows, rows + 1):
            states.append(self.expected.model(states[-1], steps.action[row]) + error)
        return states[3] - steps.next_state[rows + 1], states[3] - states[2]
