"""A classifier of simulated against logged state pairs, and the reward bonus that it gives."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from safeshift.core.protocols import Array
from safeshift.nets.adam import Trainable, trainable
from safeshift.nets.mlp import MLP
from safeshift.nets.policy import standard_normal


def discriminator_loss(simulated_logit: Array, logged_logit: Array, entropy_weight: float) -> Array:
    """DASaR's Eq. 67 less an entropy term. A logit is ln((1 - K) / K), where K is P(simulated)."""
    logit = jnp.concatenate([simulated_logit, logged_logit])
    entropy = jax.nn.softplus(logit) - logit * jax.nn.sigmoid(logit)
    cross_entropy = jax.nn.softplus(simulated_logit).mean() + jax.nn.softplus(-logged_logit).mean()
    return cross_entropy - entropy_weight * entropy.mean()


def shifted_bonus(logit: Array, limit: float) -> Array:
    """Eq. 68, clipped and shifted to be positive, so that ending an episode never pays."""
    return logit.clip(-limit, limit) + limit


@dataclass(frozen=True)
class Discriminator:
    hidden: tuple[PositiveInt, ...] = (64, 64)
    batch: PositiveInt = 256
    """Rows of each kind."""
    rate: PositiveFloat = 3e-4
    input_noise: NonNegativeFloat = 0.1
    entropy_weight: NonNegativeFloat = 0.001
    logit_limit: PositiveFloat = 8.0

    def init(self, rng: np.random.Generator, features: int) -> Trainable[MLP]:
        return trainable(MLP.random(rng, (features, *self.hidden, 1), "relu", output_gain=0.1))

    def update(self, net: Trainable[Any], simulated: Array, logged: Array, key: Array) -> Trainable[Any]:
        """One step on rows drawn from each of the two tables of features. Each output of `net` is a logit."""
        simulated_key, logged_key, noise_key = jax.random.split(key, 3)
        rows = [jax.random.choice(k, x, (self.batch,)) for k, x in ((simulated_key, simulated), (logged_key, logged))]
        features = jnp.concatenate(rows)
        features += self.input_noise * standard_normal(noise_key, features.shape)

        def loss(net: MLP) -> Array:
            logit = net(features)
            return discriminator_loss(logit[: self.batch], logit[self.batch :], self.entropy_weight)

        return net.step(jax.grad(loss)(net.parameters), self.rate)

    def bonus(self, net: MLP, features: Array) -> Array:
        return shifted_bonus(net(features)[..., 0], self.logit_limit)
