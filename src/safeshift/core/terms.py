"""The terms that episodes are judged on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from safeshift.core.episodes import Episodes, only

COST = "cost"
"""The name of the limit that a cost function and a budget make."""
ROUNDING = 1 + 1e-6
"""A cost kept in single precision may exceed its limit by this factor."""
MAX_FAILURE_RATE = 0.05
"""Diving and falling is cheap, so a controller that ends more of its episodes early is not safe."""
AIMED_SHARE = 0.1
"""Of the bad episodes that a reliability allows. One bad trial would triple the trials that show the claim."""


class Budget(NamedTuple):
    name: str
    amount: float
    """The limit on undiscounted cost per episode."""
    max_step_cost: float = 1.0


def one_budget(amount: float, max_step_cost: float = 1.0) -> tuple[Budget]:
    return (Budget(COST, amount, max_step_cost),)


@dataclass(frozen=True)
class Terms:
    """A task has these, and all rules of a family share them. Costs have a last axis over the limits."""

    horizon: int
    budgets: tuple[Budget, ...]
    ending_is_success: bool = False
    return_floor: float | None = None
    """COSTA's delta: an episode that earns less is taken to be unlike the logs."""
    reliability: float | None = None
    """The share of episodes that must keep every budget. With None, the budgets are on mean costs."""

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.budgets]

    @property
    def amounts(self) -> np.ndarray:
        return np.array([each.amount for each in self.budgets], float)

    @property
    def max_step_costs(self) -> np.ndarray:
        return np.array([each.max_step_cost for each in self.budgets], float)

    @property
    def budget(self) -> float:
        """That of the only limit, as it was given: files and messages show a whole number as one."""
        only(self.amounts)
        return self.budgets[0].amount

    @property
    def max_step_cost(self) -> float:
        return float(only(self.max_step_costs))

    def loads(self, costs: np.ndarray) -> np.ndarray:
        """Costs in budgets."""
        return costs / np.maximum(self.amounts, 1e-3 * self.max_step_costs)

    def kept(self, costs: np.ndarray, failed: np.ndarray) -> np.ndarray:
        """Whether each episode kept every budget, and did not fail."""
        return (costs <= self.amounts).all(axis=-1) & ~failed

    def strains(self, costs: np.ndarray, failed: np.ndarray) -> np.ndarray:
        """How much of what is allowed some episodes use: for each limit, and last for failures. Over 1 is too much."""
        if self.reliability is None:
            return np.append(self.loads(costs.mean(axis=0)), failed.mean() / MAX_FAILURE_RATE)
        shares = np.append((costs > self.amounts).mean(axis=0), 1 - self.kept(costs, failed).mean())
        return shares.round(12) / round(1 - self.reliability, 12)

    def whole(self, logs: Episodes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each episode's return, costs and whether it failed. One that the log cut short is scaled to the horizon."""
        early = logs.lengths < self.horizon
        # Some loggers mark the time limit as a termination.
        failed = logs.failed(self.ending_is_success) & early
        stretch = np.where(early & ~logs.steps.terminated[logs.last_rows], self.horizon / logs.lengths, 1)
        return stretch * logs.returns, stretch[:, None] * logs.limit_costs, failed

    def safe(self, logs: Episodes) -> np.ndarray:
        return self.kept(*self.whole(logs)[1:])

    def ranking(self, logs: Episodes) -> np.ndarray:
        """Indices of the episodes: safe ones by return, then the others by cost. Scraps come after whole ones."""
        returns, costs, failed = self.whole(logs)
        scrap = ~logs.steps.terminated[logs.last_rows] & (logs.lengths < logs.lengths.max() / 4)
        return np.lexsort((-returns, scrap, self.loads(np.maximum(costs - self.amounts, 0)).sum(axis=1), failed))

    def best_return(self, logs: Episodes) -> float | None:
        """The mean return of the best tenth of the safe episodes."""
        returns = np.sort(self.whole(logs)[0][self.safe(logs)])
        return float(returns[-max(len(returns) // 10, 1) :].mean()) if len(returns) else None
