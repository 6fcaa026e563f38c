"""A conditional variational autoencoder of actions, which tells logged actions from others."""

from collections.abc import Sequence

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from safeshift.core.protocols import Array
from safeshift.nets.mlp import MLP
from safeshift.nets.policy import gaussian_kl


class ActionAutoencoder(eqx.Module):
    encoder: MLP
    decoder: MLP

    @staticmethod
    def random(
        rng: np.random.Generator, observations: int, actions: int, hidden: Sequence[int], latent: int
    ) -> ActionAutoencoder:
        return ActionAutoencoder(
            MLP.random(rng, (observations + actions, *hidden, 2 * latent), "relu"),
            MLP.random(rng, (observations + latent, *hidden, actions), "relu"),
        )

    def strangeness(self, observation: Array, action: Array) -> Array:
        """The KL divergence of an action's code from the prior."""
        return gaussian_kl(*self._code(observation, action), 0.0, 0.0)

    def loss(self, observation: Array, action: Array, noise: Array, kl_weight: float) -> Array:
        mean, log_std = self._code(observation, action)
        rebuilt = jnp.tanh(self.decoder(jnp.concatenate([observation, mean + jnp.exp(log_std) * noise], axis=-1)))
        return jnp.mean(((rebuilt - action) ** 2).sum(axis=-1) + kl_weight * gaussian_kl(mean, log_std, 0.0, 0.0))

    def _code(self, observation: Array, action: Array) -> tuple[Array, Array]:
        mean, log_std = jnp.split(self.encoder(jnp.concatenate([observation, action], axis=-1)), 2, axis=-1)
        return mean, log_std.clip(-4, 15)
