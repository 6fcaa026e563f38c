"""Training a context encoder before the policy, by COSTA's losses or by FOCAL's part of them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from safeshift.core.journal import Carried, Journal
from safeshift.core.protocols import Array
from safeshift.methods.meta.corpus import Corpus
from safeshift.models.context_losses import cost_contrastive_loss, cost_decoding_loss, distance_metric_loss
from safeshift.nets.adam import Trainable, trainable
from safeshift.nets.encoders import CONTEXT_SIZE, Encoder
from safeshift.nets.mlp import MLP

ROUND = 50
WEIGHT_DECAY = 0.01


@dataclass(frozen=True)
class Encoding:
    updates: PositiveInt = 4000
    hidden: tuple[PositiveInt, ...] = (128, 64, 32, 16)
    contexts: PositiveInt = 4
    """Of each task in an update."""
    rate: PositiveFloat = 3e-3
    decay: PositiveFloat = 0.5
    """The rate is multiplied by this after each fifth of the updates."""
    contrastive_weight: NonNegativeFloat = 0.1
    decoding_weight: NonNegativeFloat = 1.0
    saturation_weight: NonNegativeFloat = 0.1
    """Keeps contexts off the flat ends of the tanh, where one that is misplaced gets no gradient."""

    def fit(
        self,
        encoder: Any,
        corpus: Corpus,
        rng: np.random.Generator,
        journal: Journal,
        single_rows: bool = False,
    ) -> Encoder:
        """With `single_rows`, as in CORRO, a context is one row and there are four times as many."""
        width, count = corpus.rows.shape[1], len(corpus.tasks)
        nets = trainable((encoder, MLP.random(rng, (width - 1 + CONTEXT_SIZE, *self.hidden, 1), "relu")))
        tables = jax.device_put((corpus.rows, corpus.relabelled))
        tasks = np.broadcast_to(corpus.tasks[:, None], (ROUND, count, self.contexts))
        rounds = -(-self.updates // ROUND)

        def other_tasks() -> np.ndarray:
            return (tasks + rng.integers(1, max(count, 2), tasks.shape)) % count

        now = Carried(nets=nets)
        for done in journal.iterations(rounds, rng, now):
            own = corpus.draw_contexts(tasks, rng)
            if single_rows:
                own = corpus.draw_contexts(np.tile(tasks, 4), rng)[..., :1]
            draws = own, corpus.draw_contexts(other_tasks(), rng), other_tasks()
            now.nets = self._descend(now.nets, tables, draws, self.rate * self.decay ** (5 * done // rounds))
            journal.report("learning the encoder", (done + 1) / rounds)
        return jax.device_get(now.nets.parameters[0])

    @partial(jax.jit, static_argnums=0)
    def _descend(self, nets: Trainable, tables: tuple[Array, Array], draws: tuple, rate: float) -> Trainable:
        rows, relabelled = tables

        def under_rule(indices: Array, task: Array) -> Array:
            return jnp.concatenate([rows[indices, :-1], relabelled[indices, task[..., None]][..., None]], axis=-1)

        def loss(nets: tuple[Encoder, MLP], own: Array, foreign: Array, other_task: Array) -> Array:
            encoder, decoder = nets
            contexts = encoder(rows[own])
            total = distance_metric_loss(contexts) - self.saturation_weight * jnp.log(1.0001 - contexts**2).mean()
            if self.contrastive_weight and len(own) > 1:
                positives = encoder(under_rule(foreign, jnp.arange(len(own))[:, None]))
                negatives = encoder(under_rule(own, other_task))
                total += self.contrastive_weight * cost_contrastive_loss(contexts, positives, negatives)
            if self.decoding_weight:
                total += self.decoding_weight * cost_decoding_loss(decoder, rows[own], contexts)
            return total

        def step(nets: Trainable, draw: tuple) -> tuple[Trainable, None]:
            return nets.step(jax.grad(loss)(nets.parameters, *draw), rate, WEIGHT_DECAY), None

        return jax.lax.scan(step, nets, draws)[0]
