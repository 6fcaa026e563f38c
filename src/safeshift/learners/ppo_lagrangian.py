"""PPO on reward minus each limit's multiplier times its cost."""

from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
from pydantic import PositiveFloat

from safeshift.core.fleet import Outcome
from safeshift.core.protocols import Array
from safeshift.core.task import Task
from safeshift.learners.multiplier import MultiplierRule, steering_costs
from safeshift.learners.on_policy import OnPolicyLearner, OnPolicyState, Rollout, Samples
from safeshift.nets.adam import Trainable, between
from safeshift.nets.policy import ClippedGaussian


def clipped_surrogate(ratio: Array, advantage: Array, clip: float) -> Array:
    return jnp.minimum(ratio * advantage, ratio.clip(1 - clip, 1 + clip) * advantage).mean()


@dataclass(frozen=True)
class PPOLagrangian(OnPolicyLearner):
    clip: PositiveFloat = 0.2
    log_std: tuple[float, float] = (-0.7, -2.3)
    """A schedule. Learned noise collapses before a gait is found, since cutting it is the quickest way to cut
    cost. It ends small, so that the policy whose cost is measured is close to the deployed one."""
    multiplier: MultiplierRule = field(default_factory=MultiplierRule)
    unused_settings: ClassVar = {"initial_log_std": "the noise follows the schedule log_std"}

    @property
    def first_log_std(self) -> float:
        return self.log_std[0]

    def improve(
        self, state: OnPolicyState, rollout: Rollout, outcome: Outcome | None, task: Task, fraction: float
    ) -> OnPolicyState:
        multiplier = state.multiplier
        if outcome is not None:
            costs = steering_costs(outcome, task, self._fall_price(task, fraction))
            multiplier = self.multiplier.update(multiplier, costs, task, 1 / self.iterations, fraction)
        return self.update(state._replace(multiplier=multiplier), rollout, fraction)._replace(multiplier=multiplier)

    @partial(jax.jit, static_argnums=0)
    def update(self, state: OnPolicyState, rollout: Rollout, fraction: float) -> OnPolicyState:
        samples = self.estimate(state, rollout)
        combined = samples.advantage[:, 0] - samples.advantage[:, 1:] @ state.multiplier.value
        samples = samples._replace(advantage=(combined - combined.mean()) / (combined.std() + 1e-8))

        def loss(policy: ClippedGaussian, batch: Samples) -> Array:
            ratio = jnp.exp(policy.log_density(batch.observation, batch.action) - batch.log_density)
            return -clipped_surrogate(ratio, batch.advantage, self.clip)

        policy, moments = self.descend(loss, state.policy, samples, state.key, fraction)
        policy = ClippedGaussian(policy.net, jnp.full_like(policy.log_std, between(self.log_std, fraction)))
        return self.fit_value(state._replace(policy=Trainable(policy, moments)), samples, fraction)
