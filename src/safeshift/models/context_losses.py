"""COSTA's encoder losses. Contexts come as (tasks, contexts of a task, size)."""

import jax.numpy as jnp
import numpy as np
import optax

from safeshift.core.protocols import Array
from safeshift.nets.mlp import MLP


def pull(squared_distance: Array) -> Array:
    return jnp.sqrt(squared_distance + 1e-3)


def push(squared_distance: Array) -> Array:
    return 1 / (jnp.sqrt(squared_distance + 1e-7) + 0.1)


def hard_push(squared_distance: Array) -> Array:
    return 1 / jnp.sqrt(squared_distance + 1e-5)


def distance_metric_loss(contexts: Array) -> Array:
    """Draws a task's contexts together, and drives those of different tasks apart."""
    distances, same = _distances(contexts, contexts), _same_task(contexts)
    others = same & ~np.eye(len(same), dtype=bool)
    return jnp.sum(pull(distances) * others) / max(others.sum(), 1) + jnp.sum(push(distances) * ~same) / max(
        (~same).sum(), 1
    )


def cost_contrastive_loss(contexts: Array, positives: Array, negatives: Array) -> Array:
    """A positive is another task's behaviour under this task's rule, and a negative the same under another rule."""
    same, among_positives = _same_task(contexts), _distances(positives, positives)
    attraction = jnp.sum((pull(_distances(contexts, positives)) + pull(among_positives)) * same) / (2 * same.sum())
    repulsion = jnp.where(same, push(_distances(contexts, negatives)), hard_push(among_positives)).mean()
    return attraction + repulsion


def cost_decoding_loss(decoder: MLP, rows: Array, contexts: Array) -> Array:
    """`rows` are those that gave `contexts`. Their last column is the cost."""
    repeated = jnp.broadcast_to(contexts[..., None, :], (*rows.shape[:-1], contexts.shape[-1]))
    logits = decoder(jnp.concatenate([rows[..., :-1], repeated], axis=-1))
    return optax.sigmoid_binary_cross_entropy(logits, rows[..., -1:]).mean()


def _distances(first: Array, second: Array) -> Array:
    """The mean squared difference of every pair."""
    size = first.shape[-1]
    return jnp.mean((first.reshape(-1, 1, size) - second.reshape(1, -1, size)) ** 2, axis=-1)


def _same_task(contexts: Array) -> np.ndarray:
    task = np.repeat(np.arange(contexts.shape[0]), contexts.shape[1])
    return task[:, None] == task
