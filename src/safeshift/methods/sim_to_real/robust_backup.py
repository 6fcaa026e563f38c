"""DASaR's three robust cost targets. Each takes the worst case over a box of action errors."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from safeshift.core.protocols import Array
from safeshift.learners.shaping import CostBackup


class Successors(NamedTuple):
    """Where the simulator goes under each sampled action error: (batch, samples, ...)."""

    state: Array  # as it is observed
    cost: Array  # for each limit
    terminated: Array


def simulated_target(backup: CostBackup, successors: Successors) -> Array:
    """Eq. 61: the worst of the simulated successors."""
    state, cost, terminated = jax.tree.map(lambda x: jnp.swapaxes(x, 0, 1), successors)
    perturbed = backup._replace(step=backup.step._replace(cost=cost[..., backup.limit], terminated=terminated))
    return perturbed.target(backup.critic(state, backup.act(state))).max(axis=0)


def sampled_target(backup: CostBackup, radius: Array, samples: int, key: Array) -> Array:
    """Eq. 63: the worst of sampled errors in the next action."""
    draws = jax.random.uniform(key, (samples * radius.size,), minval=-1, maxval=1)
    actions = (backup.next_action + radius * draws.reshape(samples, *radius.shape)).clip(-1, 1)
    value = partial(backup.critic, backup.step.next_state)
    # A CPU takes one sample at a time, so that the hidden layers stay in its cache.
    values = jax.lax.platform_dependent(actions, cpu=partial(jax.lax.map, value), default=jax.vmap(value))
    return backup.target(values.max(axis=0))


def first_order_target(backup: CostBackup, radius: Array) -> Array:
    """Eq. 63 for a critic that is linear across the box: one backward pass in place of many forward ones."""
    value, pull_back = jax.vjp(lambda action: backup.critic(backup.step.next_state, action), backup.next_action)
    (slope,) = pull_back(jnp.ones_like(value))
    return backup.target(value + jnp.sum(radius * jnp.abs(slope), axis=-1))
