"""Constraints penalized Q-learning, in the form that COSTA uses: on SAC, with CQL's penalty."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import Array
from safeshift.core.settings import Discount, Share
from safeshift.core.terms import Terms
from safeshift.learners.offline import Logged, with_context
from safeshift.nets.adam import Trainable, trainable
from safeshift.nets.autoencoder import ActionAutoencoder
from safeshift.nets.critics import Critics
from safeshift.nets.mlp import MLP
from safeshift.nets.policy import SquashedGaussian

STRANGE_COST = 1.5
"""The cost, in budgets, that the penalty gives to actions unlike the logs'."""
AUTOENCODER_BATCH, AUTOENCODER_RATE, AUTOENCODER_KL_WEIGHT, LATENT_SIZE = 512, 1e-3, 0.01, 16


class Support(NamedTuple):
    """One task's logged actions."""

    autoencoder: ActionAutoencoder
    threshold: Array


class CPQState(NamedTuple):
    policy: Trainable[SquashedGaussian]
    critics: Trainable[Critics]
    targets: Critics
    log_temperature: Trainable[Array]
    log_penalty_weight: Trainable[Array]
    multipliers: Trainable[Array]
    """This and `supports` are stacked over tasks."""
    supports: Support


def reward_target(batch: Logged, next_value: Array, next_cost: Array, limit: float, discount: float) -> Array:
    """What follows counts only if it is expected to cost at most `limit`."""
    return batch.reward + discount * ~batch.terminated * (next_cost <= limit) * next_value


def strange_action_penalty(cost_values: Array, strange: Array, budget: float) -> tuple[Array, Array]:
    """A loss that lifts the cost values of strange actions to 1.5 budgets, and their mean shortfall from that."""
    shortfall, count = STRANGE_COST * budget - cost_values, jnp.maximum(strange.sum(), 1)
    return jnp.sum(strange * jax.nn.relu(shortfall)) / count, jnp.sum(strange * shortfall) / count


def conservative_gap(proposed_values: Array, logged_values: Array) -> Array:
    """CQL's penalty. Proposals of several kinds lie along the first axis."""
    return jax.nn.logsumexp(proposed_values, axis=0).mean() - logged_values.mean()


@dataclass(frozen=True)
class CPQ:
    iterations: PositiveInt = 100_000
    batch: PositiveInt = 1024
    hidden: tuple[PositiveInt, ...] = (256, 256, 256)
    policy_rate: PositiveFloat = 1e-4
    critic_rate: PositiveFloat = 3e-4
    discount: Discount = 0.99
    target_rate: Share = 0.005
    conservative_weight: NonNegativeFloat = 5.0
    proposals: PositiveInt = 10
    """Actions drawn for each state, for both penalties."""
    gate: bool = True
    """Whether cost restrains the policy by a gate in the reward backup. If not, a multiplier does."""
    multiplier_start: Share = 0.1
    penalise_strange_actions: bool = True
    strangeness_threshold: PositiveFloat | None = None
    """By default, what 1% of a task's logged actions exceed."""
    autoencoder_hidden: tuple[PositiveInt, ...] = (128, 128)
    autoencoder_epochs: PositiveInt = 100

    def iterations_for(self, steps: int) -> int:
        return self.iterations

    def episode_weights(self, terms: Terms, logs: Episodes) -> np.ndarray:
        return np.ones(len(logs))

    def random_policy(self, rng: np.random.Generator, inputs: int, actions: int) -> SquashedGaussian:
        return SquashedGaussian(MLP.random(rng, (inputs, *self.hidden, 2 * actions), "relu", output_gain=0.1))

    def init(self, rng: np.random.Generator, policy: SquashedGaussian, steps: Logged, owners: np.ndarray) -> CPQState:
        inputs = policy.net.weights[0].shape[0] + steps.action.shape[1]
        critics = Critics.random(rng, (inputs, *self.hidden), 2, 1, shared=False, value_scale=(1.0, 1.0))
        tasks = np.unique(owners)
        supports = [self._support(steps.observation[owners == t], steps.action[owners == t], rng) for t in tasks]
        zero = np.zeros((), np.float32)
        return CPQState(
            policy=trainable(policy),
            critics=trainable(critics),
            targets=critics,
            log_temperature=trainable(zero),
            log_penalty_weight=trainable(zero),
            multipliers=_stacked([trainable(zero + 1) for _ in tasks]),
            supports=_stacked(supports),
        )

    def update(
        self, state: CPQState, batch: Logged, contexts: Array, budget: float, fraction: Array, key: Array
    ) -> tuple[CPQState, Array]:
        """A full update for each task in turn."""

        def visit(shared: CPQState, own: Any) -> tuple[CPQState, Any]:
            batch, context, multiplier, support, key = own
            policy_key, critic_key = jax.random.split(key)
            shared, multiplier = self._improve_policy(shared, batch, context, multiplier, budget, fraction, policy_key)
            shared, context_gradient = self._improve_critics(shared, batch, context, support, budget, critic_key)
            return shared, (multiplier, context_gradient)

        keys = jax.random.split(key, len(contexts))
        state, (multipliers, gradient) = jax.lax.scan(
            visit, state, (batch, contexts, state.multipliers, state.supports, keys)
        )
        return state._replace(multipliers=multipliers), gradient

    def _improve_policy(
        self,
        state: CPQState,
        batch: Logged,
        context: Array,
        multiplier: Trainable[Array],
        budget: float,
        fraction: Array,
        key: Array,
    ) -> tuple[CPQState, Trainable[Array]]:
        observation = with_context(batch.observation, context)
        price = 0.0 if self.gate else multiplier.parameters.clip(1, 10)

        def loss(policy: SquashedGaussian) -> tuple[Array, tuple[Array, Array]]:
            action, log_density = policy.sample(observation, jax.random.normal(key, batch.action.shape))
            rewards, costs = state.critics.parameters.values(observation, action)
            entropy_term = jnp.exp(state.log_temperature.parameters) * log_density
            return jnp.mean(entropy_term - rewards.min(axis=0) + price * costs[0, :, 0]), (
                log_density.mean(),
                costs.mean(),
            )

        gradient, (log_density, cost) = jax.grad(loss, has_aux=True)(state.policy.parameters)
        multiplier = multiplier.step(budget - cost, 1e-3 * (fraction >= self.multiplier_start))
        state = state._replace(
            policy=state.policy.step(gradient, self.policy_rate),
            log_temperature=state.log_temperature.step(batch.action.shape[1] - log_density, self.policy_rate),
        )
        return state, multiplier._replace(parameters=multiplier.parameters.clip(0, 1e4))

    def _improve_critics(
        self, state: CPQState, batch: Logged, context: Array, support: Support, budget: float, key: Array
    ) -> tuple[CPQState, Array]:
        policy, keys = state.policy.parameters, jax.random.split(key, 3)
        many = (self.proposals, *batch.action.shape)
        here, there = with_context(batch.observation, context), with_context(batch.next_observation, context)
        own = policy.explore(here, jax.random.normal(keys[0], many))
        following = policy.explore(there, jax.random.normal(keys[1], many))
        next_rewards, next_costs = state.targets.values(there, following[0])
        next_cost = next_costs[0, :, 0]
        limit = budget if self.gate else jnp.inf
        wanted_reward = reward_target(batch, next_rewards.min(axis=0), next_cost, limit, self.discount)
        # Undiscounted, so that it compares with the budget. Only the end of an episode keeps it finite.
        wanted_cost = batch.cost + ~batch.ended * next_cost
        repeated = jnp.broadcast_to(batch.observation, (self.proposals, *batch.observation.shape))
        strange = self.penalise_strange_actions & (support.autoencoder.strangeness(repeated, own) >= support.threshold)
        proposed = jnp.stack([own, following, jax.random.uniform(keys[2], many, minval=-1, maxval=1)])

        def loss(critics: Critics, context: Array) -> tuple[Array, Array]:
            rewards, costs = critics.values(with_context(batch.observation, context), batch.action)
            total = ((rewards - wanted_reward) ** 2).mean(axis=1).sum() + jnp.mean((costs[0, :, 0] - wanted_cost) ** 2)
            states = with_context(repeated, context)
            if self.conservative_weight:
                values, _ = critics.values(jnp.stack([states] * len(proposed)), proposed)
                total += self.conservative_weight * jax.vmap(conservative_gap)(values, rewards).sum()
            penalty, shortfall = strange_action_penalty(critics.cost(0, states, own), strange, budget)
            return total + jnp.exp(state.log_penalty_weight.parameters) * penalty, shortfall

        (gradient, context_gradient), shortfall = jax.grad(loss, (0, 1), has_aux=True)(
            state.critics.parameters, context
        )
        critics = state.critics.step(gradient, self.critic_rate)
        weight = state.log_penalty_weight
        weight = weight.step(-jnp.exp(weight.parameters) * shortfall, self.critic_rate)
        return state._replace(
            critics=critics,
            targets=optax.incremental_update(critics.parameters, state.targets, self.target_rate),
            log_penalty_weight=weight._replace(parameters=weight.parameters.clip(-5, 5)),
        ), context_gradient

    def _support(self, observation: np.ndarray, action: np.ndarray, rng: np.random.Generator) -> Support:
        sizes = observation.shape[1], action.shape[1], self.autoencoder_hidden, LATENT_SIZE
        updates = self.autoencoder_epochs * -(-len(action) // AUTOENCODER_BATCH)
        keys = jax.random.split(jax.random.key(rng.integers(2**31)), updates)
        return self._fit_support(trainable(ActionAutoencoder.random(rng, *sizes)), observation, action, keys)

    @partial(jax.jit, static_argnums=0)
    def _fit_support(
        self, net: Trainable[ActionAutoencoder], observation: Array, action: Array, keys: Array
    ) -> Support:
        def step(net: Trainable[ActionAutoencoder], key: Array) -> tuple[Trainable[ActionAutoencoder], None]:
            row_key, noise_key = jax.random.split(key)
            rows = jax.random.randint(row_key, (AUTOENCODER_BATCH,), 0, len(action))
            noise = jax.random.normal(noise_key, (AUTOENCODER_BATCH, LATENT_SIZE))
            gradient = jax.grad(ActionAutoencoder.loss)(
                net.parameters, observation[rows], action[rows], noise, AUTOENCODER_KL_WEIGHT
            )
            return net.step(gradient, AUTOENCODER_RATE), None

        fitted = jax.lax.scan(step, net, keys)[0].parameters
        usual = jnp.quantile(fitted.strangeness(observation, action), 0.99)
        return Support(fitted, jnp.float32(self.strangeness_threshold or usual))


def _stacked(trees: list) -> Array:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
