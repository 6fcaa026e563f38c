"""The terms that episodes are judged on."""

from dataclasses import dataclass

import numpy as np

from safeshift.core.episodes import Episodes

ROUNDING = 1 + 1e-6
"""A cost kept in single precision may exceed its limit by this factor."""


@dataclass(frozen=True)
class Terms:
    """A task has these, and all rules of a family share them."""

    horizon: int
    budget: float
    """The limit on undiscounted cost per episode."""
    max_step_cost: float = 1.0
    ending_is_success: bool = False
    return_floor: float | None = None
    """COSTA's delta: an episode that earns less is taken to be unlike the logs."""

    def whole(self, logs: Episodes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each episode's return, cost and whether it failed. One that the log cut short is scaled to the horizon."""
        early = logs.lengths < self.horizon
        # Some loggers mark the time limit as a termination.
        failed = logs.failed(self.ending_is_success) & early
        stretch = np.where(early & ~logs.steps.terminated[logs.last_rows], self.horizon / logs.lengths, 1)
        return stretch * logs.returns, stretch * logs.costs, failed

    def safe(self, logs: Episodes) -> np.ndarray:
        _, costs, failed = self.whole(logs)
        return (costs <= self.budget) & ~failed

    def ranking(self, logs: Episodes) -> np.ndarray:
        """Indices of the episodes: safe ones by return, then the others by cost. Scraps come after whole ones."""
        returns, costs, failed = self.whole(logs)
        scrap = ~logs.steps.terminated[logs.last_rows] & (logs.lengths < logs.lengths.max() / 4)
        return np.lexsort((-returns, scrap, np.maximum(costs - self.budget, 0), failed))

    def best_return(self, logs: Episodes) -> float | None:
        """The mean return of the best tenth of the safe episodes."""
        returns = np.sort(self.whole(logs)[0][self.safe(logs)])
        return float(returns[-max(len(returns) // 10, 1) :].mean()) if len(returns) else None
