"""Constrained Policy Optimization (Achiam et al., 2017)."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.scipy.sparse.linalg import cg
from pydantic import PositiveFloat, PositiveInt

from safeshift.core.episodes import only
from safeshift.core.fleet import Outcome
from safeshift.core.protocols import Array
from safeshift.core.settings import Share
from safeshift.core.task import Task
from safeshift.learners.on_policy import OnPolicyLearner, OnPolicyState, Rollout
from safeshift.nets.adam import between
from safeshift.nets.policy import ClippedGaussian, gaussian_kl

TINY = 1e-12


def constrained_step(gradients: Array, natural: Array, excess: Array, max_kl: Array) -> Array:
    """Maximise g.x subject to excess + h.x <= 0 and x.Hx / 2 <= max_kl.

    `gradients` has the rows g and h, and `natural` the same rows times the inverse of H. If no step in
    the trust region meets the constraint, the result is the one that cuts the cost most.
    """
    (g, h), (toward_reward, toward_cost) = gradients, natural
    reward_norm, overlap, cost_norm = g @ toward_reward + TINY, h @ toward_reward, h @ toward_cost + TINY
    free = jnp.sqrt(2 * max_kl / reward_norm) * toward_reward
    # Otherwise the constraint binds. Go to its plane along h, and spend the rest of the region within it.
    reach = jnp.sqrt(2 * max_kl / cost_norm)
    along_cost = jnp.clip(-excess / cost_norm, -reach, reach)
    room = jnp.maximum(2 * max_kl - along_cost**2 * cost_norm, 0)
    sideways = toward_reward - overlap / cost_norm * toward_cost
    sideways_norm = jnp.maximum(reward_norm - overlap**2 / cost_norm, 1e-4 * reward_norm)
    bound = along_cost * toward_cost + jnp.sqrt(room / sideways_norm) * sideways
    return jnp.where(excess + h @ free <= 0, free, bound)


@dataclass(frozen=True)
class CPO(OnPolicyLearner):
    rate: tuple[PositiveFloat, PositiveFloat] = (1e-3, 3e-4)
    max_kl: tuple[PositiveFloat, PositiveFloat] = (0.03, 0.003)
    """The trust region at the start and at the end of the run."""
    budget_share: Share = 0.8
    """The share of the budget to aim at."""
    opening_share: PositiveFloat = 5.0
    """The aim for the first 40% of the run. A robot that is held to the budget at once may never find a gait."""
    log_std_floor: tuple[float, float] = (-0.7, -2.0)
    """Falls over the run. Cutting noise is the quickest way to cut cost, and would end exploration."""
    excess_gain: tuple[PositiveFloat, PositiveFloat] = (1.0, 5.0)
    """The cost surrogate overfits a small rollout, so a step removes only part of the excess it aims at."""
    damping: PositiveFloat = 0.05
    solver_steps: PositiveInt = 10
    fisher_stride: PositiveInt = 5
    """The Fisher matrix is estimated from every n-th sample."""
    backtracks: PositiveInt = 10
    unused_settings: ClassVar = {"initial_multiplier": "CPO solves for its multiplier at each update"}

    def improve(
        self, state: OnPolicyState, rollout: Rollout, outcome: Outcome | None, task: Task, fraction: float
    ) -> OnPolicyState:
        # The surrogates are means over steps, so the excess is per step too.
        tightened = min(max((fraction - 0.4) / 0.3, 0), 1)
        limit = between((self.opening_share, self.budget_share), tightened) * task.budget / task.max_step_cost
        if outcome is None:
            excess = float(rollout.signal[..., 1].mean()) - limit / task.horizon
        else:
            priced = float(only(outcome.costs + self._fall_price(task, fraction) * outcome.failed))
            cost = priced / task.max_step_cost + self.fall_cost * outcome.failed
            excess = (cost - limit) / outcome.length
        gain = between(self.excess_gain, fraction**2) if excess > 0 else 1
        return self.update(state, rollout, gain * excess, fraction)

    @partial(jax.jit, static_argnums=0)
    def update(self, state: OnPolicyState, rollout: Rollout, excess: float, fraction: float) -> OnPolicyState:
        samples = self.estimate(state, rollout)
        advantage = samples.advantage - samples.advantage.mean(axis=0)
        start, unflatten = ravel_pytree(state.policy.parameters)
        probes = samples.observation[:: self.fisher_stride]
        max_kl = between(self.max_kl, fraction)

        def gains(flat: Array) -> Array:
            """The surrogate change in reward and in cost."""
            log_density = unflatten(flat).log_density(samples.observation, samples.action)
            return jnp.mean((jnp.exp(log_density - samples.log_density) - 1)[:, None] * advantage, axis=0)

        def divergence(flat: Array) -> Array:
            old, new = state.policy.parameters, unflatten(flat)
            return gaussian_kl(old.mean(probes), old.log_std, new.mean(probes), new.log_std).mean()

        _, fisher_times = jax.linearize(jax.grad(divergence), start)

        def solve(gradient: Array) -> Array:
            return cg(lambda x: fisher_times(x) + self.damping * x, gradient, maxiter=self.solver_steps)[0]

        gradients = jax.jacrev(gains)(start)
        step = constrained_step(gradients, jax.lax.map(solve, gradients), excess, max_kl)

        def rejected(tries: Array) -> Array:
            candidate = start + 0.8**tries * step
            reward_gain, cost_gain = gains(candidate)
            sound = (divergence(candidate) <= max_kl) & (cost_gain <= jnp.maximum(-excess, 0))
            return (tries < self.backtracks) & ~(sound & ((excess > 0) | (reward_gain >= 0)))

        tries = jax.lax.while_loop(rejected, lambda tries: tries + 1, 0)
        policy = unflatten(jnp.where(tries < self.backtracks, start + 0.8**tries * step, start))
        policy = ClippedGaussian(policy.net, jnp.maximum(policy.log_std, between(self.log_std_floor, fraction)))
        return self.fit_value(state._replace(policy=state.policy._replace(parameters=policy)), samples, fraction)
