"""Reward and cost as critics see them: free of the task's units."""

import numpy as np

from safeshift.core.episodes import Transitions
from safeshift.core.limits import LARGEST_SIGNAL
from safeshift.core.task import Task

FALL_COST = 10.0


class RewardScale:
    """The typical size of a step's reward, as a moving average."""

    memory = ("_size",)

    def __init__(self) -> None:
        self._size = 0.0

    def update(self, reward: np.ndarray) -> float:
        size = float(np.abs(reward).mean())
        self._size = 0.97 * self._size + 0.03 * size if self._size else size
        return self._size if self._size > 1 / LARGEST_SIGNAL else 1.0


def critic_reward(task: Task, step: Transitions) -> np.ndarray:
    """A fall also stops all further reward, which would be a gain wherever that is negative."""
    return step.reward - task.reward_floor


def critic_cost(task: Task, step: Transitions, fall_cost: np.ndarray | float) -> np.ndarray:
    """For each limit, a step's pressure, or else its cost as a share of the largest, plus `fall_cost` for a fall.

    A fall stops all further cost, so without the surcharge a learner over budget learns to fall sooner.
    No reported cost includes it.
    """
    cost = step.limit_costs / task.terms.max_step_costs if step.pressure is None else step.pressure
    return cost + np.where(step.failed(task.ending_is_success)[..., None], fall_cost, 0)
