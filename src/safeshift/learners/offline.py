"""What an offline learner offers. It sees logged steps and a context for each task, and no simulator."""

from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import Array
from safeshift.core.terms import Terms
from safeshift.nets.policy import Policy


class Logged(NamedTuple):
    """Steps with scaled observations, and actions in [-1, 1]."""

    observation: Array
    action: Array
    next_observation: Array
    reward: Array
    cost: Array
    terminated: Array
    ended: Array


class OfflineLearner(Protocol):
    """A frozen dataclass. Its state is a named tuple whose `policy` is a `Trainable`."""

    @property
    def batch(self) -> int:
        """Steps of each task in an iteration."""
        ...

    def iterations_for(self, steps: int) -> int:
        """For tasks that have this many logged steps on average."""
        ...

    def episode_weights(self, terms: Terms, logs: Episodes) -> np.ndarray:
        """How often to draw the steps of each of one task's episodes."""
        ...

    def random_policy(self, rng: np.random.Generator, inputs: int, actions: int) -> Policy:
        """Its input is an observation and then a context."""
        ...

    def init(self, rng: np.random.Generator, policy: Any, steps: Logged, owners: np.ndarray) -> Any:
        """`owners` gives the task of each of `steps`."""
        ...

    def update(
        self, state: Any, batch: Logged, contexts: Array, budget: float, fraction: Array, key: Array
    ) -> tuple[Any, Array]:
        """One iteration on a batch (tasks, batch, ...). Also gives its loss's gradient for `contexts` (tasks, size)."""
        ...


def with_context(observation: Array, context: Array) -> Array:
    return jnp.concatenate([observation, jnp.broadcast_to(context, (*observation.shape[:-1], context.shape[-1]))], -1)
