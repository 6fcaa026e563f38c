"""A replay ring that lives on the accelerator and yields windows of consecutive steps."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from safeshift.core.protocols import Array


class Replay(NamedTuple):
    rows: Any
    """A tree of arrays (capacity, members, ...): one row for each step of the fleet."""
    count: Array
    """How many rows were ever added."""

    @staticmethod
    def empty(example_row: Any, capacity: int) -> Replay:
        rows = jax.tree.map(lambda x: jnp.zeros_like(jnp.asarray(x), shape=(capacity, *x.shape)), example_row)
        return Replay(rows, jnp.zeros((), int))

    def add(self, row: Any) -> Replay:
        rows = jax.tree.map(lambda ring, x: ring.at[self.count % len(ring)].set(x), self.rows, row)
        return Replay(rows, self.count + 1)

    def windows(self, key: Array, count: int, length: int) -> Any:
        """A tree of arrays (count, length, ...). A window may run past the end of an episode."""
        capacity, members = jax.tree.leaves(self.rows)[0].shape[:2]
        oldest = jnp.maximum(self.count - capacity, 0)
        drawn = jax.random.randint(key, (count, 1), 0, (self.count - length + 1 - oldest) * members)
        times = (oldest + drawn // members + jnp.arange(length)) % capacity
        return jax.tree.map(lambda ring: ring[times, drawn % members], self.rows)
