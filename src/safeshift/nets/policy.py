"""Gaussian policies. They take scaled observations and give actions in [-1, 1]."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp

from safeshift.core.protocols import Array
from safeshift.nets.mlp import MLP

LOG_STD_RANGE = (-5.0, 1.0)


def standard_normal(key: Array, shape: tuple[int, ...]) -> Array:
    # Flat, because a short last axis keeps XLA from using vector instructions.
    return jax.random.normal(key, (math.prod(shape),)).reshape(shape)


def gaussian_log_density(noise: Array, log_std: Array) -> Array:
    """Log density of mean + std * noise, summed over the last axis."""
    return jnp.sum(-0.5 * noise**2 - log_std - 0.5 * math.log(2 * math.pi), axis=-1)


def gaussian_kl(mean: Array, log_std: Array, other_mean: Array, other_log_std: Array) -> Array:
    """KL(first || other) of diagonal Gaussians, summed over the last axis."""
    spread = (jnp.exp(2 * log_std) + (mean - other_mean) ** 2) / (2 * jnp.exp(2 * other_log_std))
    return jnp.sum(other_log_std - log_std + spread - 0.5, axis=-1)


def _shown(net: MLP, observation: Array) -> Array:
    """A policy's own part. The rest is for its critic."""
    return observation[..., : net.inputs]


class ClippedGaussian(eqx.Module):
    """One standard deviation for all states. The action range clips its samples."""

    net: MLP
    log_std: Array

    def mean(self, observation: Array) -> Array:
        return self.net(_shown(self.net, observation))

    def mode(self, observation: Array) -> Array:
        return self.mean(observation).clip(-1, 1)

    def explore(self, observation: Array, noise: Array) -> Array:
        """An unclipped action, from standard normal `noise`."""
        return self.mean(observation) + noise.__array_namespace__().exp(self.log_std) * noise

    def log_density(self, observation: Array, action: Array) -> Array:
        return gaussian_log_density((action - self.mean(observation)) * jnp.exp(-self.log_std), self.log_std)


class SquashedGaussian(eqx.Module):
    """The tanh of a Gaussian whose mean and standard deviation both depend on the state."""

    net: MLP

    def mode(self, observation: Array) -> Array:
        output = self.net(_shown(self.net, observation))
        return output.__array_namespace__().tanh(output[..., : output.shape[-1] // 2])

    def explore(self, observation: Array, noise: Array) -> Array:
        return noise.__array_namespace__().tanh(self._unsquashed(observation, noise)[0])

    def sample(self, observation: Array, noise: Array) -> tuple[Array, Array]:
        """An action and its log density, from standard normal `noise`."""
        unsquashed, log_std = self._unsquashed(observation, noise)
        size = jnp.abs(unsquashed)
        log_slope = 2 * (math.log(2) - size - jnp.log(1 + jnp.exp(-2 * size)))
        return jnp.tanh(unsquashed), gaussian_log_density(noise, log_std) - log_slope.sum(axis=-1)

    def _unsquashed(self, observation: Array, noise: Array) -> tuple[Array, Array]:
        output, (low, high) = self.net(_shown(self.net, observation)), LOG_STD_RANGE
        xp, size = output.__array_namespace__(), noise.shape[-1]
        log_std = low + (high - low) * (0.5 + 0.5 * xp.tanh(0.5 * (output[..., size:] + 1)))
        return output[..., :size] + xp.exp(log_std) * noise, log_std


Policy = ClippedGaussian | SquashedGaussian
