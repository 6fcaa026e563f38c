"""Fitting an ensemble to logged transitions, with early stopping on held-out episodes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from safeshift.core.cores import in_parallel
from safeshift.core.episodes import Episodes
from safeshift.core.protocols import Array
from safeshift.nets.adam import Trainable, between, trainable
from safeshift.nets.mlp import MLP, Activation, Ensemble
from safeshift.nets.numerics import as_in_this_thread
from safeshift.nets.policy import standard_normal
from safeshift.nets.scaling import Scaler

CHECK_EVERY = 250
"""Updates between two looks at the held-out error."""


class Regressor(eqx.Module):
    """An ensemble with its input and output scales. Maps (..., inputs) to (members, ..., outputs)."""

    scaler: Scaler
    nets: Ensemble
    output_mean: Array
    output_scale: Array

    def __call__(self, inputs: Array) -> Array:
        return self.output_mean + self.output_scale * self.nets(self.scaler(inputs))

    def apart(self) -> list[Regressor]:
        return [replace(self, nets=Ensemble((member,))) for member in self.nets.members]


class Rows(NamedTuple):
    """Standardised examples."""

    inputs: Array
    targets: Array
    response: Array | None = None
    """If given, a matrix for each row that takes the network's output to what the target measures."""


class Fit(NamedTuple):
    regressor: Regressor
    held_out_error: np.ndarray
    """Root mean square error of the ensemble's mean, per output."""
    updates: list[int]
    """How long each member trained."""


def held_out_rows(logs: Episodes, rng: np.random.Generator, share: float = 0.1) -> np.ndarray:
    """A mask over steps that picks whole episodes, since neighbouring steps are near copies."""
    logs = logs.to_hold_out()
    count = np.clip(round(share * len(logs)), 1, len(logs) - 1)
    return np.repeat(rng.permutation(len(logs)) < count, logs.lengths)


def thinned(held_out: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """At most `most` random rows, with the same share held out, and the same number at every call."""
    count = min(most, len(held_out))
    checks = int(np.clip(round(count * held_out.mean()), 1, count - 1))
    return np.r_[
        rng.permutation(np.flatnonzero(held_out))[:checks], rng.permutation(np.flatnonzero(~held_out))[: count - checks]
    ]


@dataclass(frozen=True)
class Regression:
    members: PositiveInt = 4
    hidden: tuple[PositiveInt, ...] = (128, 128)
    activation: Activation = "silu"
    batch: PositiveInt = 256
    rate: tuple[PositiveFloat, PositiveFloat] = (4e-3, 1e-4)
    max_epochs: PositiveInt = 2000
    max_updates: PositiveInt | None = 5000
    patience: PositiveInt = 10
    """A member stops after this many looks without a new best held-out error, and keeps its best."""
    outlier_threshold: PositiveFloat | None = None
    """If set, standardised errors beyond this count linearly (Huber's loss)."""
    input_noise: NonNegativeFloat = 0.0
    """On the standardised inputs. It teaches a policy the way back to where the examples are."""

    def fit(self, inputs: np.ndarray, targets: np.ndarray, held_out: np.ndarray, rng: np.random.Generator) -> Fit:
        """`held_out` is a mask over the rows."""
        scaler, output = Scaler.fit(inputs[~held_out]), Scaler.fit(targets[~held_out])
        # Not `output(targets)`, which would clip the rare large ones.
        rows = Rows(scaler(inputs), (targets - output.mean) / output.scale)
        nets, updates = self.fit_ensemble(rows, held_out, rng)
        regressor = Regressor(scaler, nets, output.mean, output.scale)
        error = regressor(inputs[held_out]).mean(axis=0) - targets[held_out]
        return Fit(regressor, np.sqrt(np.mean(error**2, axis=0)), updates)

    def untrained(self, inputs: int, outputs: int, rng: np.random.Generator, output_gain: float = 1.0) -> Ensemble:
        return Ensemble.random(rng, self.members, (inputs, *self.hidden, outputs), self.activation, output_gain)

    def fit_ensemble(
        self, rows: Rows, held_out: np.ndarray, rng: np.random.Generator, start: Ensemble | None = None
    ) -> tuple[Ensemble, list[int]]:
        """The members, and how long each trained."""
        training, checking = (
            jax.device_put(jax.tree.map(lambda table, mask=mask: table[mask].astype(np.float32), rows))
            for mask in (~held_out, held_out)
        )
        start = start or self.untrained(rows.inputs.shape[1], rows.targets.shape[1], rng)
        work = zip(start.members, map(np.random.default_rng, rng.integers(2**63, size=len(start.members))), strict=True)

        def fit(own: tuple[MLP, np.random.Generator]) -> tuple[MLP, int]:
            return self._fit_member(own[0], training, checking, own[1])

        nets, updates = zip(*in_parallel(as_in_this_thread(fit), work), strict=True)
        return Ensemble(nets), list(updates)

    def _fit_member(self, start: MLP, training: Rows, checking: Rows, rng: np.random.Generator) -> tuple[MLP, int]:
        count = len(training.inputs)
        updates = min(self.max_epochs * -(-count // self.batch), self.max_updates or np.inf)
        looks = max(1, round(updates / CHECK_EVERY))
        net = trainable(start)
        best, least_error, best_look = net.parameters, np.inf, 0
        for look in range(looks):
            rows = rng.integers(count, size=(CHECK_EVERY, self.batch), dtype=np.int32)
            rate = between(self.rate, look / max(looks - 1, 1))
            net, error = self._descend(net, training, checking, rows, rate)
            if error < least_error:
                best, least_error, best_look = net.parameters, error, look
            elif look - best_look >= self.patience:
                break
        return jax.device_get(best), (look + 1) * CHECK_EVERY

    @partial(jax.jit, static_argnums=0)
    def _descend(
        self, net: Trainable[MLP], training: Rows, checking: Rows, batches: Array, rate: float
    ) -> tuple[Trainable[MLP], Array]:
        def loss(net: MLP, rows: Rows) -> Array:
            predicted = net(rows.inputs)
            if rows.response is not None:
                predicted = (rows.response * predicted[:, None]).sum(axis=-1)
            if self.outlier_threshold is None:
                return jnp.mean((predicted - rows.targets) ** 2)
            return optax.huber_loss(predicted, rows.targets, delta=self.outlier_threshold).mean()

        def step(net: Trainable[MLP], batch: Array) -> tuple[Trainable[MLP], None]:
            rows = jax.tree.map(lambda table: table[batch], training)
            if self.input_noise:
                noise = standard_normal(jax.random.key(batch.sum()), rows.inputs.shape)
                rows = rows._replace(inputs=rows.inputs + self.input_noise * noise)
            return net.step(jax.grad(loss)(net.parameters, rows), rate), None

        net, _ = jax.lax.scan(step, net, batches)
        return net, loss(net.parameters, checking)
