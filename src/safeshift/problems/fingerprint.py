"""What a task returns on fixed steps. It shows a change that no file does, as of an environment variable."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from safeshift.core.problem import Problem
from safeshift.core.seeds import generator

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
    """(rows, 3), by SIGNALS. NaN where the result is random, and infinite where the function fails."""
    rows_at_once: int = ROWS_AT_ONCE

    @staticmethod
    def of(functions: Functions, problem: Problem, state_size: int) -> Fingerprint:
        """On ordinary steps, widely perturbed ones, and pairs on either side of where a cost or an end begins."""
        rng = generator("inspection", 0)
        steps = perturbed(_ordinary(problem, state_size, rng), state_size, rng)
        blank = Fingerprint(steps, state_size, np.empty(0))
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
        results = np.zeros((len(self.steps), len(SIGNALS)))
        for column, name in enumerate(SIGNALS):
            if name in functions:
                calls = [self._called(functions[name], self.steps) for _ in range(2)]
                if not np.array_equal(calls[0], calls[1]):
                    calls += [self._called(functions[name], self.steps) for _ in range(REPEATS)]
                results[:, column] = np.where(np.equal(calls, calls[0]).all(axis=0), calls[0], np.nan)
        return results

    def differing(self, functions: Functions) -> list[str]:
        """The names of the signals whose results are no longer these."""
        results, names = self.taken(functions), []
        for name, before, now in zip(SIGNALS, self.results.T, results.T, strict=True):
            if (known := np.isfinite(before) & ~np.isnan(now)).any():
                usual = np.median(np.abs(before[known]))
                if not np.allclose(now[known], before[known], rtol=TOLERANCE, atol=TOLERANCE * usual + 1e-12):
                    names.append(name)
        return names

    def _called(self, function: Callable[..., Any], steps: np.ndarray) -> np.ndarray:
        result = np.full(len(steps), np.inf)
        for first in range(0, len(steps), self.rows_at_once):
            rows = slice(first, first + self.rows_at_once)
            # No task was written for the strangest of these steps.
            with suppress(ValueError, TypeError), warnings.catch_warnings(action="ignore"):
                value = function(*np.split(steps[rows], [self.state_size, -self.state_size], axis=1))
                parts = value.values() if isinstance(value, Mapping) else [value]
                result[rows] = np.sum([np.asarray(part, float) for part in parts], axis=0)
        return np.where(np.isfinite(result), result, np.inf)

    def _edges(self, function: Callable[..., Any], inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
        """Close enough to a threshold to show that it moved a little, and not so close that rounding decides."""
        for _ in range(HALVINGS):
            middle = (inside + outside) / 2
            beyond = self._called(function, middle)[:, None] > 0
            inside, outside = np.where(beyond, inside, middle), np.where(beyond, middle, outside)
        return np.vstack([2 * inside - outside, 2 * outside - inside])


def _ordinary(problem: Problem, size: int, rng: np.random.Generator) -> np.ndarray:
    if (logs := problem.logs) is not None:
        state, action, next_state = logs.steps.select(rng.integers(len(logs.steps.state), size=ROWS))[:3]
    else:
        state, actions = problem.task.start(rng, 4), problem.simulator.actions
        action = actions.to_physical(state, rng.normal(0, 0.3, (len(state), actions.size)))
        next_state = problem.simulator.step(state, action).next_state
    return np.c_[state[:, :size], action, next_state[:, :size]]


def perturbed(steps: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """ROWS rows like a Fingerprint's `steps`. Most move in few entries, so that one limit does not mask the others."""
    steps, scales = np.resize(steps, (ROWS, steps.shape[1])), np.repeat(SCALES, ROWS_PER_SCALE)[:, None]
    parts = np.c_[steps[:, :-size], steps[:, -size:] - steps[:, :size]]
    moves = rng.random(parts.shape) < (1 / parts.shape[1]) ** rng.random((len(parts), 1))
    shift = np.where(moves, scales * (parts.std(axis=0) + 0.01) * rng.normal(size=parts.shape), 0)
    shift[:, -size:] += shift[:, :size]
    return steps + shift
