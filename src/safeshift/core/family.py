"""Logs of one system under several safety rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import ActionRange

ROUNDING = 1 + 1e-6
"""A cost kept in single precision may exceed its limit by this factor."""


@dataclass(frozen=True)
class Terms:
    """What all rules of a family have in common."""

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

    def best_return(self, logs: Episodes) -> float | None:
        """The mean return of the best tenth of the safe episodes."""
        returns = np.sort(self.whole(logs)[0][self.safe(logs)])
        return float(returns[-max(len(returns) // 10, 1) :].mean()) if len(returns) else None


@dataclass(frozen=True, eq=False)
class Family:
    """All that meta-training is given. It holds no simulator, so training cannot step one."""

    name: str
    terms: Terms
    logs: Mapping[str, Episodes]
    """By task name."""
    actions: ActionRange
    policy_ignores: tuple[int, ...] = ()

    @cached_property
    def joined(self) -> Episodes:
        return Episodes.join(list(self.logs.values()))

    @cached_property
    def owners(self) -> np.ndarray:
        """The task of each episode of `joined`."""
        return np.repeat(np.arange(len(self.logs)), [len(logs) for logs in self.logs.values()])

    @property
    def row_owners(self) -> np.ndarray:
        return np.repeat(self.owners, self.joined.lengths)
