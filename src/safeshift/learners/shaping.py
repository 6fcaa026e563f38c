"""How a method changes what SAC-Lagrangian learns from. The base class changes nothing."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import equinox as eqx

from safeshift.core.episodes import Transitions
from safeshift.core.protocols import Array
from safeshift.core.rollout import Move
from safeshift.core.task import Task
from safeshift.learners.signals import critic_cost, critic_reward

Labeller = Callable[[Move], tuple[Move, Any]]
"""Runs once on each collected move. Gives the move to learn from, and a tree of arrays to store with it."""


class Experience(NamedTuple):
    """What the replay stores of a step."""

    state: Array  # as it is observed
    action: Array  # in [-1, 1]
    next_state: Array
    reward: Array
    cost: Array  # for each limit; both as critics see them
    terminated: Array
    ended: Array
    labels: Any

    @staticmethod
    def of(task: Task, step: Transitions, unit_action: Array, fall_cost: float, labels: Any) -> Experience:
        reward, cost = critic_reward(task, step), critic_cost(task, step, fall_cost)
        seen, next_seen = step.observation, step.next_observation
        return Experience(seen, unit_action, next_seen, reward, cost, step.terminated, step.ended, labels)


class CostBackup(NamedTuple):
    """The parts of one cost critic's target for a batch of steps."""

    step: Experience
    next_action: Array
    critic: Callable[[Array, Array], Array]
    """The target critic's value of (state, action)."""
    act: Callable[[Array], Array]
    """The policy's sampled action in any state."""
    discount: float
    limit: int = 0
    """The one that `step` has the cost of."""

    def target(self, next_value: Array) -> Array:
        return self.step.cost + self.discount * ~self.step.terminated * next_value


class Shaping(eqx.Module):
    """Part of the learner's state. Every method here runs inside the jitted update."""

    def adapt(self, steps: Experience, key: Array) -> Self:
        """Update any moving model on sampled steps, once per step of the fleet."""
        return self

    def mixed(self, windows: Experience, key: Array) -> Experience:
        """The windows (count, length) to learn from, in place of those drawn from the replay."""
        return windows

    def bonus(self, steps: Experience) -> Array:
        """What to add to the scaled reward."""
        return 0.0

    def cost_target(self, backup: CostBackup, key: Array, fraction: Array) -> Array:
        return backup.target(backup.critic(backup.step.next_state, backup.next_action))

    def critic_terms(self, labels: Any, reward_values: Array) -> tuple[Array, Array]:
        """The weight of each row's squared errors, and what to add to those of reward. Values are (critics, batch)."""
        return 1.0, 0.0

    def policy_penalty(self, act: Callable[[Array], Array], key: Array, fraction: Array) -> Array:
        """What to add to the policy's loss. `act` gives the most likely action in any state."""
        return 0.0
