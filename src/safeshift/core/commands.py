"""What a controller is asked to do. Commands are given at run time, and drawn in training."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Command:
    name: str
    low: np.ndarray
    high: np.ndarray
    every: int | None = None
    """Steps between draws. With None it is drawn once in an episode."""
    choices: np.ndarray | None = None
    """(count, size): logged values to draw from, in place of the whole range."""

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
