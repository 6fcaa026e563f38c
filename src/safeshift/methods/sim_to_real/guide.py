"""The best safe logged episodes, translated into actions for the simulator."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import Array, Simulator
from safeshift.core.task import Task
from safeshift.models.inverse_dynamics import InverseDynamics

EPISODES = 20
MAX_STEPS = 20_000
ITERATIONS = 6
BATCH = 128


class Guide(NamedTuple):
    state: Array  # as it is observed
    action: Array  # in [-1, 1]

    def distance(self, act: Callable[[Array], Array], key: Array) -> Array:
        """The mean squared distance of a policy's actions from the guide's, on a sample of its states."""
        rows = jax.random.randint(key, (BATCH,), 0, len(self.state))
        return jnp.mean(jnp.sum((act(self.state[rows]) - self.action[rows]) ** 2, axis=-1))


def demonstrations(task: Task, simulator: Simulator, logs: Episodes, inverse: InverseDynamics | None) -> Guide | None:
    """For each safe logged step, the action that deployment, through `inverse` or as it is, makes the logged one."""
    if not (safe := task.terms.safe(logs).sum()):
        return None
    steps = logs.select(np.isin(np.arange(len(logs)), task.terms.ranking(logs)[: min(safe, EPISODES)])).steps
    steps = steps.select(np.arange(0, len(steps.state), -(-len(steps.state) // MAX_STEPS)))
    actions = simulator.actions
    wanted = actions.to_unit(steps.state, steps.action)
    action, best, least_miss = wanted, wanted.copy(), np.full(len(wanted), np.inf)
    # A damped fixed-point iteration: the trip through simulator and inverse model is near the identity.
    for _ in range(ITERATIONS):
        if inverse is None:
            break
        applied = actions.to_physical(steps.state, action)
        simulated = simulator.step(steps.state, applied).next_state
        miss = wanted - inverse.guesses(steps.state, applied, simulated).mean(axis=0)
        size = np.linalg.norm(miss, axis=1)
        best[size < least_miss] = action[size < least_miss]
        least_miss = np.minimum(size, least_miss)
        action = np.clip(action + 0.7 * miss, -1, 1)
    seen = steps.observation[:, : task.observer.size(simulator)]
    if (own := task.observer.action_range(simulator)) is not actions:
        best = own.to_unit(seen, actions.to_physical(steps.state, best)).clip(-1, 1)
    return Guide(seen.astype(np.float32), best.astype(np.float32))
