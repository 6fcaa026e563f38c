"""What a controller is asked to do. Commands are given at run time, and drawn in training."""

from dataclasses import dataclass, replace

import numpy as np

from safeshift.core.scatter import scattered

BEYOND_THRESHOLDS = 0.1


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
    """Values scattered among those, to train on."""

    @staticmethod
    def logged(name: str, every: int | None, choices: np.ndarray, rng: np.random.Generator) -> Command:
        nearby = scattered(choices, rng)
        low, high = np.quantile(np.vstack([choices, nearby]), [0, 1], axis=0)
        return Command(name, low, high, every, choices, nearby)

    @property
    def size(self) -> int:
        return len(self.low)

    def widened(self, is_threshold: bool) -> Command:
        """To train on. A budget is kept on average over a stretch, so a threshold's ends must not be the hardest."""
        if self.nearby is not None:
            return replace(self, choices=self.nearby)
        beyond = BEYOND_THRESHOLDS * (self.high - self.low) if is_threshold else 0
        return replace(self, low=self.low - beyond, high=self.high + beyond)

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
