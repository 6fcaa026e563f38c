"""What a controller is asked to do. Commands are given at run time, and drawn in training."""

from dataclasses import dataclass, replace

import numpy as np

NEIGHBOURS, NEARBY, MOST_COMPARED = 6, 5000, 1000
SCATTER = 0.5
"""Of the way to a neighbour."""


@dataclass(frozen=True, eq=False)
class Command:
    name: str
    low: np.ndarray
    high: np.ndarray
    every: int | None = None
    """Steps between draws. With None it is drawn once in an episode."""
    choices: np.ndarray | None = None
    """(count, size): logged values to draw from, in place of the whole range."""
    nearby: np.ndarray | None = None
    """Those, and values scattered among them. A controller would learn a hundred by heart, and fail on the next."""

    @staticmethod
    def logged(name: str, every: int | None, choices: np.ndarray, rng: np.random.Generator) -> Command:
        """A value that is logged many times is its own neighbour, so a choice of modes stays one."""
        some = rng.permutation(choices)[:MOST_COMPARED]
        distances = np.linalg.norm((some[:, None] - some) / (np.ptp(some, axis=0).max() + 1e-12), axis=-1)
        neighbours = distances.argsort(axis=1)[:, : min(NEIGHBOURS, 1 + len(some) // NEIGHBOURS)]
        own = rng.integers(len(some), size=NEARBY)
        ways = some[neighbours[own[:, None], rng.integers(neighbours.shape[1], size=(NEARBY, 2))]] - some[own, None]
        nearby = some[own] + np.sum(rng.uniform(-SCATTER, SCATTER, (NEARBY, 2, 1)) * ways, axis=1)
        low, high = np.quantile(np.vstack([choices, nearby]), [0, 1], axis=0)
        return Command(name, low, high, every, choices, nearby)

    def widened(self) -> Command:
        return self if self.nearby is None else replace(self, choices=self.nearby)

    @property
    def size(self) -> int:
        return len(self.low)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        if self.choices is None:
            return rng.uniform(self.low, self.high, (count, self.size))
        return self.choices[rng.integers(len(self.choices), size=count)]

    def following(self, values: np.ndarray, clock: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The values in force after `clock` steps of each episode, given those of the step before."""
        if self.every is None or not (due := clock % self.every == 0).any():
            return values
        values = values.copy()
        values[due] = self.draw(rng, int(due.sum()))
        return values
