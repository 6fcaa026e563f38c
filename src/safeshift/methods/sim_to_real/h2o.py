"""H2O: Niu et al., "When to Trust Your Simulator", with a cost critic and a Lagrange multiplier."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from safeshift.core.errors import InputError
from safeshift.core.problem import Problem
from safeshift.core.protocols import Array
from safeshift.data.replay import Replay
from safeshift.learners.shaping import Experience
from safeshift.methods.sim_to_real.darc import RatioMethod, RatioShaping
from safeshift.methods.sim_to_real.guide import Guide
from safeshift.models.dynamics_ratio import DynamicsRatio
from safeshift.nets.scaling import CLIP

LEAST_WEIGHT, LEAST_GAP = 1e-5, 1e-20


class Trust(NamedTuple):
    real: Array
    weight: Array
    gap: Array


def importance(log_ratio: Array) -> Array:
    """The weight of each step of simulated windows (count, length), as the last of those from the window's start."""
    return jnp.exp(jnp.cumsum(log_ratio, axis=1)).clip(LEAST_WEIGHT, 1)


def conservative_penalty(values: Array, trust: Trust) -> Array:
    """Lowers simulated values in proportion to their dynamics gap, and lifts logged ones. The mean over critics."""
    shares = ~trust.real * trust.gap
    lowered = jax.nn.logsumexp(values, axis=1, b=shares / shares.sum(), where=~trust.real)
    return jnp.mean(lowered - jnp.mean(values, axis=1, where=trust.real))


@dataclass(frozen=True)
class H2O(RatioMethod):
    """SAC-Lagrangian on logged and simulated steps, trusting the simulator only where it is like the logs."""

    conservative_weight: NonNegativeFloat = 0.01
    gap_samples: PositiveInt = 4

    def __post_init__(self) -> None:
        if self.learner.batch < 2:
            raise InputError("learner.batch must be at least 2, since half of it is logged steps")

    def shaping(self, problem: Problem, guide: Guide | None, ratio: DynamicsRatio) -> RatioShaping:
        assert problem.logs is not None
        steps, task = problem.logs.steps, problem.task
        action = task.observer.action_range(problem.simulator).to_unit(steps.observation, steps.action)
        rows = Experience.of(task, steps, action, self.learner.fall_cost, None)
        logged = Replay(jax.device_put(jax.tree.map(lambda x: x[:, None], rows)), np.int32(len(action)))
        change = task.dynamics_view.change(steps.state, steps.next_state).std(axis=0) + 1e-9
        spread = np.r_[np.zeros(ratio.logged.shape[1] - len(change)), steps.state.std(axis=0)[: len(change)] / change]
        return H2OShaping(self, guide, ratio, logged, spread.astype(np.float32))


class H2OShaping(RatioShaping):
    logged: Replay
    spread: Array
    """That of the logged states, in the units of the features' change of state."""

    def mixed(self, windows: Experience, key: Array) -> Experience:
        """Every second window is a logged one."""
        (count, length), (logged_key, noise_key) = windows.reward.shape, jax.random.split(key)
        features = windows.labels[1::2]
        noise = self.spread * jax.random.normal(noise_key, (self.method.gap_samples, *features[:, 0].shape))
        gap = jnp.maximum(-self.ratio((features[:, 0] + noise).clip(-CLIP, CLIP)).mean(axis=0), LEAST_GAP)
        ones = jnp.ones((count, length))
        trust = Trust(
            real=(ones > 0).at[1::2].set(False),
            weight=ones.at[1::2].set(importance(self.ratio(features))),
            gap=ones.at[1::2].set(gap[:, None]),
        )
        logged = self.logged.windows(logged_key, count - count // 2, length)
        both = jax.tree.map(lambda own, real: own.at[::2].set(real), windows._replace(labels=None), logged)
        return both._replace(labels=trust)

    def critic_terms(self, labels: Trust, reward_values: Array) -> tuple[Array, Array]:
        # H2O sums the two halves' mean errors.
        return 2 * labels.weight, self.method.conservative_weight * conservative_penalty(reward_values, labels)
