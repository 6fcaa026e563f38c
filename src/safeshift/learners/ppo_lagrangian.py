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
from safeshift.nets.policy import ClippedGaussian, gaussian_kl

FIRST_PACE, LARGEST_PACE = 0.05, 2.0


def clipped_surrogate(ratio: Array, advantage: Array, clip: float) -> Array:
    return jnp.minimum(ratio * advantage, ratio.clip(1 - clip, 1 + clip) * advantage).mean()


def priced(costs: Array, multipliers: Array, stretches: Array | None) -> Array:
    """Each step's costs, summed at the multipliers of the stretches that it is in."""
    if stretches is None:
        return costs @ multipliers
    return (costs * jnp.take_along_axis(multipliers, stretches.reshape(costs.shape), axis=0)).sum(axis=1)


@dataclass(frozen=True)
class PPOLagrangian(OnPolicyLearner):
    clip: PositiveFloat = 0.2
    log_std: tuple[float, float] = (-0.7, -2.3)
    """A schedule. Learned noise collapses before a gait is found, since cutting it is the quickest way to cut
    cost. It ends small, so that the policy whose cost is measured is close to the deployed one."""
    target_kl: tuple[PositiveFloat, PositiveFloat] | None = None
    """If given, the policy's learning rate follows this divergence per iteration, at the start and at the end."""
    multiplier: MultiplierRule = field(default_factory=MultiplierRule)
    prices_stretches: ClassVar[bool] = True
    unused_settings: ClassVar = {"initial_log_std": "the noise follows the schedule log_std"}

    @property
    def first_log_std(self) -> float:
        return self.log_std[0]

    @property
    def first_pace(self) -> float:
        return 1.0 if self.target_kl is None else FIRST_PACE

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
        combined = samples.advantage[:, 0] - priced(samples.advantage[:, 1:], state.multiplier.value, rollout.stretches)
        samples = samples._replace(advantage=(combined - combined.mean()) / (combined.std() + 1e-8))

        def loss(policy: ClippedGaussian, batch: Samples) -> Array:
            ratio = jnp.exp(policy.log_density(batch.observation, batch.action) - batch.log_density)
            return -clipped_surrogate(ratio, batch.advantage, self.clip)

        policy, moments = self.descend(loss, state.policy, samples, state.key, fraction, state.pace)
        if self.target_kl is not None:
            old, probes = state.policy.parameters, samples.observation[::8]
            divergence = gaussian_kl(old.mean(probes), old.log_std, policy.mean(probes), old.log_std).mean()
            change = jnp.clip(between(self.target_kl, fraction) / divergence, 0.2, 3) ** 0.25
            state = state._replace(pace=jnp.minimum(change * state.pace, LARGEST_PACE))
        policy = ClippedGaussian(policy.net, jnp.full_like(policy.log_std, between(self.log_std, fraction)))
        return self.fit_value(state._replace(policy=Trainable(policy, moments)), samples, fraction)
