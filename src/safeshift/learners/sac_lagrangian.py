"""Soft actor-critic with an ensemble of cost critics and a Lagrange multiplier for each limit."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from safeshift.core.errors import InputError
from safeshift.core.protocols import Array
from safeshift.core.settings import Discount, Share
from safeshift.data.replay import Replay
from safeshift.learners.multiplier import MultiplierRule
from safeshift.learners.shaping import CostBackup, Experience, Shaping
from safeshift.learners.signals import FALL_COST
from safeshift.nets.adam import Trainable, between, trainable
from safeshift.nets.critics import Critics
from safeshift.nets.mlp import MLP
from safeshift.nets.policy import SquashedGaussian, standard_normal
from safeshift.nets.scaling import Scaler

# Gentler than PPO's: critics that learn from a replay answer a change of multiplier later.
SAC_RULE = MultiplierRule(integral=5, compounding=0.4, ceiling=20)


class SACState(NamedTuple):
    policy: Trainable[SquashedGaussian]
    average_policy: SquashedGaussian
    critics: Trainable[Critics]
    target_critics: Critics
    log_temperature: Trainable[Array]
    multiplier: Array  # (limits,)
    shaping: Shaping
    key: Array


class Conditions(NamedTuple):
    """What the training loop measures and the update needs."""

    scaler: Scaler
    reward_unit: float
    budget: Array  # of each limit, as critics see cost
    fraction: float
    most_cost: float = 1.0  # of a step, as critics see it


class Batch(NamedTuple):
    """Multi-step windows: the first state and action, the last step, and what lay between."""

    state: Array
    action: Array
    reward: Array  # discounted, with the last step's
    earlier_cost: Array  # discounted, without the last step's
    last_weight: Array  # the discount on the last step
    last: Experience


class Chance(NamedTuple):
    """What is random in one update."""

    noise: Array  # standard normal, (batch, action_size)
    key: Array  # for the shaping


def collapse(window: Experience, reward: Array, discount: float) -> Batch:
    """Sum windows (count, length) up to the end of the episode that each starts in."""
    count, length = reward.shape
    inside = jnp.cumsum(window.ended, axis=1) - window.ended == 0
    weight = inside * discount ** jnp.arange(length)
    last = inside.sum(axis=1) - 1
    return Batch(
        state=window.state[:, 0],
        action=window.action[:, 0],
        reward=jnp.sum(weight * reward, axis=1),
        earlier_cost=jnp.einsum("ct,ctl->cl", weight * (jnp.arange(length) < last[:, None]), window.cost),
        last_weight=discount**last,
        last=jax.tree.map(lambda x: x[jnp.arange(count), last], window),
    )


def upper_confidence_bound(values: Array, confidence: float) -> Array:
    """DASaR's Eq. 16, over the first axis."""
    return values.mean(axis=0) + confidence * jnp.sqrt(values.var(axis=0) + 1e-8)


@dataclass(frozen=True)
class SACLagrangian:
    steps: PositiveInt = 384_000
    """Simulator steps in all."""
    members: PositiveInt = 64
    """Parallel episodes."""
    warmup_steps: NonNegativeInt = 4096
    """Simulator steps before the first update."""
    replay_steps: PositiveInt = 200_000
    policy_updates: PositiveInt = 4
    """Per step of the fleet."""
    critic_updates: PositiveInt = 2
    """Per policy update."""
    batch: PositiveInt = 256
    lookahead: PositiveInt = 3
    """Steps of real reward and cost in each target."""
    discount: Discount = 0.99
    hidden: tuple[PositiveInt, ...] = (64, 64)
    reward_critics: PositiveInt = 2
    cost_critics: NonNegativeInt = 2
    """With none, this is plain SAC, which ignores the budget."""
    shared_critics: bool = True
    """Whether a reward critic and a cost critic are two heads of one network."""
    value_scale: tuple[PositiveFloat, PositiveFloat] = (10.0, 3.0)
    cost_confidence: NonNegativeFloat = 1.0
    """Standard deviations of the cost critics that the policy adds to their mean."""
    policy_rate: tuple[PositiveFloat, PositiveFloat] = (1e-3, 1e-4)
    critic_rate: tuple[PositiveFloat, PositiveFloat] = (2e-3, 2e-4)
    target_rate: Share = 0.02
    averaging_rate: Share = 0.01
    """Checkpoints are a moving average of the policy, which moves this far per step of the fleet."""
    initial_temperature: PositiveFloat = 0.1
    target_entropy: tuple[float, float] = (-0.3, -1.3)
    """Per action dimension."""
    reward_weight: PositiveFloat | None = None
    """A fixed weight on reward and bonus. If None, rewards are divided by their typical size."""
    fall_cost: NonNegativeFloat = FALL_COST
    multiplier: MultiplierRule = SAC_RULE
    critic_multiplier_rate: PositiveFloat | None = None
    """If set, the multiplier ascends on the discounted cost bound, as DASaR's does, and not on measured cost."""
    critic_multiplier_start: Share = 0.1

    def __post_init__(self) -> None:
        if self.replay_steps < self.members * self.lookahead:
            raise InputError("replay_steps must be at least members times lookahead")

    @property
    def unused_settings(self) -> dict[str, str]:
        if self.critic_multiplier_rate is None:
            return {"critic_multiplier_start": "critic_multiplier_rate is not set"}
        return {"multiplier": "the multiplier follows the critics while critic_multiplier_rate is set"}

    def init(
        self,
        rng: np.random.Generator,
        observation_size: int,
        action_size: int,
        shaping: Shaping,
        limits: int = 1,
        privileged: int = 0,
    ) -> SACState:
        net = MLP.random(rng, (observation_size, *self.hidden, 2 * action_size), "relu", output_gain=0.01)
        sizes = (observation_size + privileged + action_size, *self.hidden)
        critics = Critics.random(
            rng, sizes, self.reward_critics, self.cost_critics, self.shared_critics, self.value_scale, limits
        )
        return SACState(
            policy=trainable(SquashedGaussian(net)),
            average_policy=SquashedGaussian(net),
            critics=trainable(critics),
            target_critics=critics,
            log_temperature=trainable(np.log(np.float32(self.initial_temperature))),
            multiplier=np.zeros(limits, np.float32),
            shaping=shaping,
            key=jax.random.PRNGKey(rng.integers(2**31)),
        )

    @partial(jax.jit, static_argnums=0)
    def update(self, state: SACState, replay: Replay, conditions: Conditions) -> SACState:
        """All the updates that follow one step of the fleet."""
        key, sample_key, shaping_key, mixing_key, noise_key, update_key = jax.random.split(state.key, 6)
        shape = (self.policy_updates, self.critic_updates)
        window = replay.windows(sample_key, self.policy_updates * self.critic_updates * self.batch, self.lookahead)
        shaping = state.shaping.adapt(jax.tree.map(lambda x: x[:, 0], window), shaping_key)
        window = shaping.mixed(window, mixing_key)
        reward = (self.reward_weight or 1) * (window.reward / conditions.reward_unit + shaping.bonus(window))
        batches = collapse(window, reward, self.discount)
        batches = jax.tree.map(lambda x: x.reshape(*shape, self.batch, *x.shape[1:]), batches)

        def critic_step(state: SACState, work: tuple[Batch, Chance]) -> tuple[SACState, None]:
            return self.update_critics(state, *work, conditions), None

        def policy_step(state: SACState, work: tuple[Batch, Chance]) -> tuple[SACState, None]:
            batches, (noise, keys) = work
            state, _ = jax.lax.scan(critic_step, state, (batches, Chance(noise[1:], keys[1:])))
            return self.update_policy(state, batches.state[0], Chance(noise[0], keys[0]), conditions), None

        # Drawn outside the loop, where XLA would compute it again for each of its uses.
        draws = (self.policy_updates, self.critic_updates + 1)
        noise = standard_normal(noise_key, (*draws, *batches.action.shape[2:]))
        chances = Chance(noise, jax.random.split(update_key, draws))
        state, _ = jax.lax.scan(policy_step, state._replace(shaping=shaping, key=key), (batches, chances))
        average = optax.incremental_update(state.policy.parameters, state.average_policy, self.averaging_rate)
        return state._replace(average_policy=average)

    def targets(self, state: SACState, batch: Batch, chance: Chance, conditions: Conditions) -> tuple[Array, Array]:
        """Eqs. 8 and 9: the reward critics' target, and each cost critic's own (cost_critics, batch, limits)."""
        scaler, policy, critics, last = (
            conditions.scaler,
            state.policy.parameters,
            state.target_critics,
            batch.last,
        )
        noise, shaping_key = chance
        next_action, log_density = policy.sample(scaler(last.next_state), noise)
        next_value = critics.values(scaler(last.next_state), next_action)[0].min(axis=0)
        soft_value = next_value - jnp.exp(state.log_temperature.parameters) * log_density
        reward_target = batch.reward + batch.last_weight * self.discount * ~last.terminated * soft_value

        def cost_target(member: int, limit: int) -> Array:
            backup = CostBackup(
                step=last._replace(cost=last.cost[:, limit]),
                next_action=next_action,
                critic=lambda state, action: critics.cost(member, scaler(state), action, limit),
                act=lambda state: policy.explore(scaler(state), noise),
                discount=self.discount,
                limit=limit,
            )
            target = state.shaping.cost_target(backup, shaping_key, conditions.fraction)
            # No true value lies outside these limits, and both the policy and a robust backup feed on errors.
            target = target.clip(backup.step.cost, conditions.most_cost / (1 - self.discount) + self.fall_cost)
            return batch.earlier_cost[:, limit] + batch.last_weight * target

        shape = self.cost_critics, critics.limits
        cost_targets = jnp.array([cost_target(*place) for place in np.ndindex(shape)])
        return reward_target, cost_targets.reshape(*shape, len(reward_target)).swapaxes(1, 2)

    def update_critics(self, state: SACState, batch: Batch, chance: Chance, conditions: Conditions) -> SACState:
        reward_target, cost_target = self.targets(state, batch, chance, conditions)

        def loss(critics: Critics) -> Array:
            rewards, costs = critics.values(conditions.scaler(batch.state), batch.action)
            reward_error = (rewards - reward_target) / self.value_scale[0]
            cost_error = (costs - cost_target) / self.value_scale[1]
            weight, penalty = state.shaping.critic_terms(batch.last.labels, rewards)
            cost_squares = jnp.sum(cost_error**2, axis=(0, 2)) / max(self.cost_critics, 1)
            squares = jnp.mean(reward_error**2, axis=0) + cost_squares
            return jnp.mean(weight * squares) + penalty / self.value_scale[0] ** 2

        rate = between(self.critic_rate, conditions.fraction)
        critics = state.critics.step(jax.grad(loss)(state.critics.parameters), rate)
        targets = optax.incremental_update(critics.parameters, state.target_critics, self.target_rate)
        return state._replace(critics=critics, target_critics=targets)

    def update_policy(self, state: SACState, states: Array, chance: Chance, conditions: Conditions) -> SACState:
        scaler, fraction = conditions.scaler, conditions.fraction
        observation, (noise, shaping_key) = scaler(states), chance

        def lagrangian(action: Array) -> tuple[Array, Array]:
            rewards, costs = state.critics.parameters.values(observation, action)
            cost_bound = upper_confidence_bound(costs, self.cost_confidence) if self.cost_critics else costs.sum(0)
            return jnp.sum(rewards.min(axis=0) - cost_bound @ state.multiplier), cost_bound.mean(axis=0)

        def loss(policy: SquashedGaussian) -> tuple[Array, tuple[Array, Array]]:
            action, log_density = policy.sample(observation, noise)
            slope, cost_bound = jax.grad(lagrangian, has_aux=True)(jax.lax.stop_gradient(action))
            entropy = -log_density.mean()
            gain = jnp.sum(slope * action, axis=-1).mean() + jnp.exp(state.log_temperature.parameters) * entropy
            own = scaler.leading(policy.net.inputs)
            penalty = state.shaping.policy_penalty(lambda state: policy.mode(own(state)), shaping_key, fraction)
            # In units of the critics' slope, so that a penalty means the same however steep they grow.
            return penalty - gain / jnp.sqrt(jnp.mean(slope**2) + 1e-12), (entropy, cost_bound)

        gradient, (entropy, cost_bound) = jax.grad(loss, has_aux=True)(state.policy.parameters)
        rate = between(self.policy_rate, fraction)
        surplus_entropy = entropy - noise.shape[-1] * between(self.target_entropy, fraction)
        multiplier = state.multiplier
        if self.critic_multiplier_rate is not None:
            ascent = self.critic_multiplier_rate * (cost_bound - conditions.budget)
            multiplier = jnp.maximum(multiplier + ascent * (fraction >= self.critic_multiplier_start), 0)
        return state._replace(
            policy=state.policy.step(gradient, rate),
            log_temperature=state.log_temperature.step(surplus_entropy, rate),
            multiplier=multiplier,
        )
