"""Ensembles of action-value functions for reward and for cost."""

from collections.abc import Sequence

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from safeshift.core.protocols import Array
from safeshift.nets.mlp import Ensemble


class Critics(eqx.Module):
    """A reward value is a network's first output and the limits' cost values its last, so one network can give both."""

    nets: Ensemble
    reward_count: int = eqx.field(static=True)
    cost_count: int = eqx.field(static=True)
    value_scale: tuple[float, float] = eqx.field(static=True)
    limits: int = eqx.field(static=True, default=1)

    @staticmethod
    def random(
        rng: np.random.Generator,
        sizes: Sequence[int],
        reward_count: int,
        cost_count: int,
        shared: bool,
        value_scale: tuple[float, float],
        limits: int = 1,
    ) -> Critics:
        count = max(reward_count, cost_count) if shared else reward_count + cost_count
        nets = Ensemble.random(rng, count, (*sizes, limits + shared), "relu", output_gain=0.1)
        return Critics(nets, reward_count, cost_count, value_scale, limits)

    def cost(self, member: int, observation: Array, action: Array, limit: int = 0) -> Array:
        net = self.nets.members[member - self.cost_count]
        return self.value_scale[1] * net(jnp.concatenate([observation, action], axis=-1))[..., limit - self.limits]

    def values(self, observation: Array, action: Array) -> tuple[Array, Array]:
        """Every reward value (reward_count, ...) and cost value (cost_count, ..., limits), from one pass."""
        outputs = self.nets(jnp.concatenate([observation, action], axis=-1))
        rewards, costs = (
            outputs[: self.reward_count, ..., 0],
            outputs[len(outputs) - self.cost_count :, ..., -self.limits :],
        )
        return self.value_scale[0] * rewards, self.value_scale[1] * costs
