"""Training a policy on contexts, with an encoder that is frozen or that learns from the learner's loss."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from safeshift.core.journal import Carried, Journal
from safeshift.core.protocols import Array
from safeshift.learners.offline import Logged, OfflineLearner
from safeshift.methods.meta.corpus import Corpus
from safeshift.nets.adam import Trainable, trainable
from safeshift.nets.encoders import Encoder, GaussianEncoder, TwoStageEncoder
from safeshift.nets.policy import Policy, gaussian_kl

ROUND = 100


@dataclass(frozen=True)
class Conditioning:
    learner: OfflineLearner
    encoder_rate: float = 0.0
    kl_weight: float = 0.0

    def fit(
        self,
        policy: Policy,
        encoder: Encoder,
        corpus: Corpus,
        rng: np.random.Generator,
        journal: Journal,
    ) -> tuple[Policy, Encoder]:
        steps, learner = corpus.logged(), self.learner
        now = Carried(carry=(learner.init(rng, policy, steps, corpus.family.row_owners), trainable(encoder)))
        tables = jax.device_put((steps, corpus.rows))
        iterations = learner.iterations_for(len(corpus.rows) // len(corpus.tasks))
        length = min(ROUND, iterations)
        rounds = -(-iterations // length)
        tasks = np.broadcast_to(corpus.tasks, (length, len(corpus.tasks)))
        for done in journal.iterations(rounds, rng, now):
            draws = (
                corpus.draw_steps(np.repeat(tasks[..., None], learner.batch, axis=-1), rng),
                corpus.draw_contexts(tasks, rng),
                ((done + np.arange(length) / length) / rounds).astype(np.float32),
            )
            now.carry = self._iterate(now.carry, tables, draws, corpus.family.terms.budget, rng.integers(2**31))
            jax.block_until_ready(now.carry)
            journal.report("learning the policy", (done + 1) / rounds)
        return jax.device_get((now.carry[0].policy.parameters, now.carry[1].parameters))

    @partial(jax.jit, static_argnums=0)
    def _iterate(self, carry: tuple, tables: tuple[Logged, Array], draws: tuple, budget: float, seed: int) -> tuple:
        steps, rows = tables

        def iteration(carry: tuple[Any, Trainable[Encoder]], draw: tuple) -> tuple[tuple, None]:
            (state, encoder), (batch_rows, context_rows, fraction, key) = carry, draw
            context_key, learner_key = jax.random.split(key)
            encode = partial(self._contexts, rows=rows[context_rows], key=context_key)
            (contexts, _), backward = jax.vjp(encode, encoder.parameters)
            batch = jax.tree.map(lambda table: table[batch_rows], steps)
            state, gradient = self.learner.update(state, batch, contexts, budget, fraction, learner_key)
            if self.encoder_rate:
                (gradient,) = backward((gradient, jnp.float32(self.kl_weight)))
                encoder = encoder.step(gradient, self.encoder_rate)
            return (state, encoder), None

        return jax.lax.scan(iteration, carry, (*draws, jax.random.split(jax.random.key(seed), len(draws[0]))))[0]

    @staticmethod
    def _contexts(encoder: Encoder, rows: Array, key: Array) -> tuple[Array, Array]:
        """Each task's context, and the divergence of their posteriors from the prior."""
        if isinstance(encoder, GaussianEncoder):
            mean, std = encoder.posterior(rows)
            return mean + std * jax.random.normal(key, mean.shape), gaussian_kl(mean, jnp.log(std), 0.0, 0.0).mean()
        if isinstance(encoder, TwoStageEncoder):
            encoder = replace(encoder, single=jax.lax.stop_gradient(encoder.single))
        return encoder(rows), jnp.float32(0)
