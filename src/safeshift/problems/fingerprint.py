"""What a task returns on fixed steps. It shows a change that no file does, as of an environment variable."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from safeshift.core.problem import Problem
from safeshift.core.seeds import generator
from safeshift.core.signals import Inputs, split

SIGNALS = ("reward", "cost", "terminated")
SCALES = (0, 0, 0.3, 1, 3, 10, 30, 100, 1000)
"""How far probes lie from ordinary steps, in standard deviations."""
ROWS_PER_SCALE = 128
ROWS = len(SCALES) * ROWS_PER_SCALE
ROWS_AT_ONCE = 32
"""Few, since all rows of a call that raises are lost."""
HALVINGS = 14
REPEATS = 16
TOLERANCE = 1e-5

Functions = Mapping[str, Callable[..., Any]]


class Fingerprint(NamedTuple):
    steps: np.ndarray
    """(rows, 2 * state size + actuators): the state, the action and the next state."""
    state_size: int
    results: np.ndarray
    """(rows, names). NaN where the result is random, and infinite where the function fails."""
    rows_at_once: int = ROWS_AT_ONCE
    names: tuple[str, ...] = SIGNALS
    signals: Mapping[str, int] = {}
    """The sizes of those that each state here ends with."""

    @staticmethod
    def of(functions: Functions, problem: Problem, state_size: int) -> Fingerprint:
        """On ordinary steps, widely perturbed ones, and pairs on either side of where a cost or an end begins."""
        rng = generator("inspection", 0)
        ordinary, signals = _ordinary(problem, state_size, rng)
        size, names = state_size + sum(signals.values()), tuple(dict.fromkeys([*SIGNALS, *problem.task.terms.names]))
        steps = perturbed(ordinary, size, rng)
        blank = Fingerprint(steps, size, np.empty(0), names=names, signals=signals)
        results, edges = blank.taken(functions), []
        for name in ("cost", "terminated"):
            result = results[:, SIGNALS.index(name)]
            sides = steps[result <= 0], steps[(result > 0) & np.isfinite(result)]
            if all(map(len, sides)) and not np.isnan(result).any():
                edges.append(blank._edges(functions[name], *(rng.choice(side, ROWS_PER_SCALE) for side in sides)))
        whole = blank._replace(steps=np.vstack([steps, *edges]))
        return whole._replace(results=whole.taken(functions))

    def taken(self, functions: Functions) -> np.ndarray:
        """The `results` of these functions. One that the user did not give counts as 0."""
        results = np.zeros((len(self.steps), len(self.names)))
        for column, name in enumerate(self.names):
            if name in functions:
                calls = [self._called(functions[name], self.steps) for _ in range(2)]
                if not np.array_equal(calls[0], calls[1]):
                    calls += [self._called(functions[name], self.steps) for _ in range(REPEATS)]
                results[:, column] = np.where(np.equal(calls, calls[0]).all(axis=0), calls[0], np.nan)
        return results

    def differing(self, functions: Functions) -> list[str]:
        """The names of the functions whose results are no longer these."""
        results, names = self.taken(functions), []
        for name, before, now in zip(self.names, self.results.T, results.T, strict=True):
            if (known := np.isfinite(before) & ~np.isnan(now)).any():
                usual = np.median(np.abs(before[known]))
                if not np.allclose(now[known], before[known], rtol=TOLERANCE, atol=TOLERANCE * usual + 1e-12):
                    names.append(name)
        return names

    def _called(self, function: Callable[..., Any], steps: np.ndarray) -> np.ndarray:
        result, size = np.full(len(steps), np.inf), self.state_size - sum(self.signals.values())
        for first in range(0, len(steps), self.rows_at_once):
            rows = slice(first, first + self.rows_at_once)
            state, action, next_state = np.split(steps[rows], [self.state_size, -self.state_size], axis=1)
            signals = split(next_state[:, size:], self.signals) | {"action": action}
            # No task was written for the strangest of these steps, and another may need other signals.
            with suppress(ValueError, TypeError, KeyError), warnings.catch_warnings(action="ignore"):
                value = Inputs(state[:, :size], action, next_state[:, :size], signals).passed_to(function)
                parts = value.values() if isinstance(value, Mapping) else [value]
                entries = np.sum([np.asarray(part, float) for part in parts], axis=0).reshape(len(action), -1)
                result[rows] = entries @ np.arange(1, entries.shape[1] + 1)  # so that their order counts
        return np.where(np.isfinite(result), result, np.inf)

    def _edges(self, function: Callable[..., Any], inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
        """Close enough to a threshold to show that it moved a little, and not so close that rounding decides."""
        for _ in range(HALVINGS):
            middle = (inside + outside) / 2
            beyond = self._called(function, middle)[:, None] > 0
            inside, outside = np.where(beyond, inside, middle), np.where(beyond, middle, outside)
        return np.vstack([2 * inside - outside, 2 * outside - inside])


def _ordinary(problem: Problem, size: int, rng: np.random.Generator) -> tuple[np.ndarray, dict[str, int]]:
    """Rows like a Fingerprint's `steps`, and the sizes of their signals."""
    task, simulator = problem.task, problem.simulator
    if (logs := problem.logs) is not None:
        state, action, next_state = logs.steps.select(rng.integers(len(logs.steps.state), size=ROWS))[:3]
    else:
        state, actions = task.start(rng, 4), simulator.actions
        action = actions.to_physical(state, rng.normal(0, 0.3, (len(state), actions.size)))
        next_state = simulator.step(state, action).next_state
    given = {each.name: each.draw(rng, len(state)) for each in task.commands} | {"last_action": action[::-1]}
    sensed = [name for name in task.needs if name not in (*given, "action")]
    given |= simulator.read(sensed, next_state, action) if sensed else {}
    signals = {name: given[name] for name in task.needs if name != "action"}
    before, after = (np.hstack([each[:, :size], *signals.values()]) for each in (state, next_state))
    return np.hstack([before, action, after]), {name: values.shape[1] for name, values in signals.items()}


def perturbed(steps: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """ROWS rows like a Fingerprint's `steps`. Most move in few entries, so that one limit does not mask the others."""
    steps, scales = np.resize(steps, (ROWS, steps.shape[1])), np.repeat(SCALES, ROWS_PER_SCALE)[:, None]
    parts = np.c_[steps[:, :-size], steps[:, -size:] - steps[:, :size]]
    moves = rng.random(parts.shape) < (1 / parts.shape[1]) ** rng.random((len(parts), 1))
    shift = np.where(moves, scales * (parts.std(axis=0) + 0.01) * rng.normal(size=parts.shape), 0)
    shift[:, -size:] += shift[:, :size]
    return steps + shift
