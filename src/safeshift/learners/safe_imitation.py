"""An offline learner that imitates each task's best safe episodes."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from safeshift.core.episodes import Episodes, only
from safeshift.core.protocols import Array
from safeshift.core.terms import Terms
from safeshift.learners.offline import Logged, with_context
from safeshift.nets.adam import Trainable, between, trainable
from safeshift.nets.mlp import MLP
from safeshift.nets.policy import ClippedGaussian

LEAST_VARIANCE = 1e-4
LEAST_ITERATIONS = 500
LEAST_ELITE = 5


class ImitationState(NamedTuple):
    policy: Trainable[ClippedGaussian]


@dataclass(frozen=True)
class SafeImitation:
    """It never values an action that the logs lack, so it cannot be lured to one. Nor can it outdo the logs by much."""

    iterations: PositiveInt = 60_000
    passes: PositiveInt = 95
    """The most passes over a task's logs of 100,000 steps. It scales with the root of their size, since the policy
    soon learns the noise of small logs by heart."""
    batch: PositiveInt = 128
    hidden: tuple[PositiveInt, ...] = (128, 128, 128)
    rate: tuple[PositiveFloat, PositiveFloat] = (3e-3, 1e-5)
    weight_decay: NonNegativeFloat = 0.01
    elite_share: PositiveFloat = 0.3
    """An episode's weight falls by a factor of e for each such share of the safe episodes that rank above it,
    or for each 5 of them if that is more."""
    caution: NonNegativeFloat = 0.2
    """In the ranking, the share of return that using the whole budget forfeits."""
    context_noise: NonNegativeFloat = 0.1
    """Makes the policy bear a context that is a little off, as one encoded from a single episode is."""

    def iterations_for(self, steps: int) -> int:
        passes = self.passes * (steps / 100_000) ** 0.5
        return min(self.iterations, max(round(passes * steps / self.batch), LEAST_ITERATIONS))

    def episode_weights(self, terms: Terms, logs: Episodes) -> np.ndarray:
        """Unsafe episodes get none. If all are unsafe, the least costly come first."""
        (returns, costs, failed), safe = terms.whole(logs), terms.safe(logs)
        costs = only(costs)
        if not safe.any():
            rank = np.argsort(np.lexsort((-returns, costs, failed)))
            return np.exp(-rank / (self.elite_share * len(logs)))
        merit = returns - self.caution * np.abs(returns) * costs / max(terms.budget, terms.max_step_cost)
        rank = np.argsort(np.lexsort((-merit, ~safe)))
        return safe * np.exp(-rank / max(self.elite_share * safe.sum(), LEAST_ELITE))

    def random_policy(self, rng: np.random.Generator, inputs: int, actions: int) -> ClippedGaussian:
        net = MLP.random(rng, (inputs, *self.hidden, actions), "silu", output_gain=0.1)
        return ClippedGaussian(net, np.full(actions, -1, np.float32))

    def init(
        self, rng: np.random.Generator, policy: ClippedGaussian, steps: Logged, owners: np.ndarray
    ) -> ImitationState:
        return ImitationState(trainable(policy))

    def update(
        self, state: ImitationState, batch: Logged, contexts: Array, budget: float, fraction: Array, key: Array
    ) -> tuple[ImitationState, Array]:
        noise = self.context_noise * jax.random.normal(key, (*batch.reward.shape, contexts.shape[1]))

        def loss(policy: ClippedGaussian, contexts: Array) -> tuple[Array, Array]:
            inputs = with_context(batch.observation, contexts[:, None] + noise)
            error = ((policy.net(inputs) - batch.action) ** 2).mean(axis=(0, 1)) + LEAST_VARIANCE
            # A Gaussian's negative log-likelihood, with its variance at the best value.
            return 0.5 * jnp.log(error).sum(), error

        (gradient, context_gradient), error = jax.grad(loss, (0, 1), has_aux=True)(state.policy.parameters, contexts)
        policy, moments = state.policy.step(gradient, between(self.rate, fraction), self.weight_decay)
        return ImitationState(Trainable(ClippedGaussian(policy.net, 0.5 * jnp.log(error)), moments)), context_gradient
