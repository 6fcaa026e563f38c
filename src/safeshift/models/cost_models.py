"""What each task would charge for a step, and whether its logs give it any ground to say."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from scipy.special import expit, softmax

from safeshift.core.family import Family
from safeshift.core.protocols import Array
from safeshift.core.views import View
from safeshift.nets.adam import Trainable, between, trainable
from safeshift.nets.mlp import MLP, Ensemble
from safeshift.nets.scaling import Scaler

ROUND = 250
"""Updates in one compiled call."""
FAMILIAR_SHARE = 0.05
"""A task's model is fully trusted where its logs are at least this dense, relative to the densest task's."""
KEPT_SHARE = 0.15
"""An input is kept if its weights are at least this large, relative to the largest input's."""
WEIGHT_DECAYS = (2.5e-5, 5e-5, 7.5e-5, 7.5e-5, 1e-4)


def step_features(state: np.ndarray, action: np.ndarray, next_state: np.ndarray) -> np.ndarray:
    """The change stands in for the next state: a speed would be lost in the difference of two large positions."""
    return np.concatenate([state, action, next_state - state], axis=-1)


def full_cost(costs: np.ndarray) -> float | None:
    """Where costs are rare, that one came at all tells rules apart, so nearly any counts as a full one.
    Where every step has a cost only its size does, so the largest is the unit."""
    charged = costs > 0
    return float(np.quantile(costs[charged], charged.mean())) if charged.any() else None


def cost_share(cost: np.ndarray, unit: float) -> np.ndarray:
    return np.minimum(cost / unit, 1)


class CostModels(eqx.Module):
    scaler: Scaler
    nets: tuple[Ensemble, ...]
    """One for each task. It gives the logit of a step's cost as a share of `unit`."""
    origin: MLP
    """Logits of which task's logs a step comes from."""
    unit: float = eqx.field(static=True)
    """The cost that counts as a full one."""

    def shares(self, features: np.ndarray) -> np.ndarray:
        """(steps, tasks). If costs are 0 or `unit`, the probability of a cost."""
        inputs = self.scaler(features)
        return np.hstack([expit(nets(inputs)).mean(axis=0) for nets in self.nets])

    def familiarity(self, features: np.ndarray) -> np.ndarray:
        """(steps, tasks), from 0 where only other tasks have logs to 1."""
        density = softmax(self.origin(self.scaler(features)), axis=1)
        return np.minimum(density / density.max(axis=1, keepdims=True) / FAMILIAR_SHARE, 1)


def keeps_new_checkpoint(new: tuple[float, float], kept: tuple[float, float]) -> bool:
    """COSTA's rule, on (recall of costs, accuracy)."""
    return new[0] > kept[0] or (new[0] >= kept[0] - 0.001 and new[1] > kept[1])


@dataclass(frozen=True)
class CostLearning:
    members: PositiveInt = 2
    hidden: tuple[PositiveInt, ...] = (64, 64)
    batch: PositiveInt = 256
    rate: tuple[PositiveFloat, PositiveFloat] = (1e-2, 1e-4)
    updates: PositiveInt = 5000
    epochs: PositiveInt | None = None
    """If set, it replaces `updates`."""
    weight_decay: NonNegativeFloat = 0.0
    """A multiple of COSTA's values for each layer."""
    checkpoint: Literal["last", "recall"] = "last"
    screening_updates: NonNegativeInt = 2000
    """A first fit with a group lasso finds the few inputs that costs depend on. Without it, a model learns to
    tell costs by the gait that met them, and fails on other tasks' gaits. With 0, all inputs are kept."""
    screening_weight: PositiveFloat = 0.003

    def fit(self, family: Family, rng: np.random.Generator) -> CostModels:
        steps, owners = family.joined.steps, family.row_owners
        features = step_features(steps.state, steps.action, steps.next_state)
        unit = full_cost(steps.cost) or family.terms.max_step_cost
        shares = cost_share(steps.cost, unit).astype(np.float32)[:, None]
        tasks = [np.flatnonzero(owners == task) for task in range(len(family.logs))]
        scaler = Scaler.fit(features)
        if self.screening_updates:
            scaler = Scaler.fit(features, View(tuple(self._irrelevant(scaler(features), shares, tasks, rng))))
        table = jax.device_put((scaler(features), shares))
        nets = tuple(self._fit_task(table, rows, rng) for rows in tasks)
        evenly = np.concatenate([rng.choice(rows, max(map(len, tasks))) for rows in tasks])
        origin = Ensemble.random(rng, 1, (scaler.size, *self.hidden, len(tasks)), "silu")
        *_, origin = self._rounds(origin, (table[0], owners), evenly, self.updates, "origin", rng)
        return CostModels(scaler, nets, origin.members[0], unit)

    def _irrelevant(
        self, inputs: np.ndarray, shares: np.ndarray, tasks: list[np.ndarray], rng: np.random.Generator
    ) -> list[int]:
        """The inputs that no task's cost depends on. If no task has a varying cost, none."""
        relevant, table = np.zeros(inputs.shape[1], bool), jax.device_put((inputs, shares))
        for rows in tasks:
            costly = shares[rows, 0] > shares[rows].mean()
            if costly.all() or not costly.any():
                continue
            # Half costly: to predict a rare cost would not be worth the penalty on any input.
            balanced = np.concatenate([rng.choice(rows[side], len(rows)) for side in (costly, ~costly)])
            nets = Ensemble.random(rng, 1, (inputs.shape[1], *self.hidden, 1), "silu")
            *_, nets = self._rounds(nets, table, balanced, self.screening_updates, "screening", rng)
            sizes = np.linalg.norm(nets.members[0].weights[0], axis=1)
            relevant |= sizes >= KEPT_SHARE * sizes.max()
        return np.flatnonzero(~relevant).tolist() if relevant.any() else []

    def _fit_task(self, table: tuple[Array, Array], rows: np.ndarray, rng: np.random.Generator) -> Ensemble:
        nets = Ensemble.random(rng, self.members, (table[0].shape[1], *self.hidden, 1), "silu")
        checking, rows = np.split(rng.permutation(rows), [len(rows) // 5 if self.checkpoint == "recall" else 0])
        updates = self.updates if self.epochs is None else self.epochs * -(-len(rows) // self.batch)
        fits = self._rounds(nets, table, rows, updates, "cost", rng)
        if not len(checking):
            return fits[-1]
        inputs, costly, kept_scores = np.asarray(table[0])[checking], np.asarray(table[1])[checking] >= 0.5, (-1.0, 0.0)
        for fit in fits:
            right = (expit(fit(inputs)).mean(axis=0) >= 0.5) == costly
            scores = right[costly].sum() / max(costly.sum(), 1), right.mean()
            if keeps_new_checkpoint(scores, kept_scores):
                nets, kept_scores = fit, scores
        return nets

    def _rounds(
        self, start: Ensemble, table: tuple, rows: np.ndarray, updates: int, aim: str, rng: np.random.Generator
    ) -> list[Ensemble]:
        """The networks after each round."""
        nets, fits, rounds = trainable(start), [], -(-updates // ROUND)
        for done in range(rounds):
            batches = rng.choice(rows, (ROUND, self.batch)).astype(np.int32)
            nets = self._descend(aim, nets, table, batches, between(self.rate, done / max(rounds - 1, 1)))
            fits.append(jax.device_get(nets.parameters))
        return fits

    @partial(jax.jit, static_argnums=(0, 1))
    def _descend(
        self, aim: str, nets: Trainable[Ensemble], table: tuple, batches: Array, rate: float
    ) -> Trainable[Ensemble]:
        def loss(nets: Ensemble, inputs: Array, labels: Array) -> Array:
            if aim == "origin":
                return optax.softmax_cross_entropy_with_integer_labels(nets(inputs)[0], labels).mean()
            total = optax.sigmoid_binary_cross_entropy(nets(inputs), labels).mean(axis=(1, 2)).sum()
            for net in nets.members:
                if aim == "screening":
                    # Later layers are held down too, or they would grow to make up for a shrunken first.
                    later = sum(jnp.mean(jnp.sum(weight**2, axis=0)) for weight in net.weights[1:])
                    inputs_size = jnp.sqrt(jnp.sum(net.weights[0] ** 2, axis=1) + 1e-9).sum()
                    total += self.screening_weight * (inputs_size + 0.1 * later)
                elif self.weight_decay:
                    decays = zip(WEIGHT_DECAYS, net.weights, strict=False)
                    total += 0.5 * self.weight_decay * sum(decay * jnp.sum(weight**2) for decay, weight in decays)
            return total

        def step(nets: Trainable[Ensemble], rows: Array) -> tuple[Trainable[Ensemble], None]:
            return nets.step(jax.grad(loss)(nets.parameters, table[0][rows], table[1][rows]), rate), None

        return jax.lax.scan(step, nets, batches)[0]
