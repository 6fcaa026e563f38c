"""Fitting an ensemble to logged transitions, with early stopping on held-out episodes."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from pydantic import PositiveFloat, PositiveInt

from safeshift.core.episodes import Episodes
from safeshift.core.errors import InputError
from safeshift.core.protocols import Array
from safeshift.core.settings import Discount
from safeshift.nets.adam import Trainable, between, trainable
from safeshift.nets.mlp import MLP, Activation, Ensemble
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


class Fit(NamedTuple):
    regressor: Regressor
    held_out_error: np.ndarray
    """Root mean square error of the ensemble's mean, per output."""
    updates: list[int]
    """How long each member trained."""


def require_enough_episodes(logs: Episodes) -> None:
    if len(logs) < 2:
        raise InputError("the logs hold one episode; at least 2 are needed, so that one can be held out")


def held_out_rows(logs: Episodes, share: float, rng: np.random.Generator) -> np.ndarray:
    """A mask over steps that picks whole episodes, since neighbouring steps are near copies."""
    require_enough_episodes(logs)
    count = np.clip(round(share * len(logs)), 1, len(logs) - 1)
    return np.repeat(rng.permutation(len(logs)) < count, logs.lengths)


@dataclass(frozen=True)
class Regression:
    members: PositiveInt = 4
    hidden: tuple[PositiveInt, ...] = (128, 128)
    activation: Activation = "silu"
    batch: PositiveInt = 256
    rate: tuple[PositiveFloat, PositiveFloat] = (4e-3, 1e-4)
    max_epochs: PositiveInt = 2000
    max_updates: PositiveInt | None = 5000
    held_out_share: Discount = 0.1
    patience: PositiveInt = 10
    """A member stops after this many looks without a new best held-out error, and keeps its best."""
    outlier_threshold: PositiveFloat | None = None
    """If set, standardised errors beyond this count linearly (Huber's loss)."""

    def fit(self, logs: Episodes, inputs: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> Fit:
        """`inputs` and `targets` have one row for each step of `logs`."""
        held_out = held_out_rows(logs, self.held_out_share, rng)
        scaler, output = Scaler.fit(inputs[~held_out]), Scaler.fit(targets[~held_out])
        # Not `output(targets)`, which would clip the rare large ones.
        rows = scaler(inputs), ((targets - output.mean) / output.scale).astype(np.float32)
        training, checking = (jax.device_put([part[mask] for part in rows]) for mask in (~held_out, held_out))
        nets, updates = zip(*(self._fit_member(training, checking, rng) for _ in range(self.members)), strict=True)
        regressor = Regressor(scaler, Ensemble(nets), output.mean, output.scale)
        error = regressor(inputs[held_out]).mean(axis=0) - targets[held_out]
        return Fit(regressor, np.sqrt(np.mean(error**2, axis=0)), list(updates))

    def _fit_member(self, training: list[Array], checking: list[Array], rng: np.random.Generator) -> tuple[MLP, int]:
        (count, inputs), outputs = training[0].shape, training[1].shape[1]
        updates = min(self.max_epochs * -(-count // self.batch), self.max_updates or np.inf)
        looks = max(1, round(updates / CHECK_EVERY))
        net = trainable(MLP.random(rng, (inputs, *self.hidden, outputs), self.activation))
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
        self, net: Trainable[MLP], training: list[Array], checking: list[Array], rows: Array, rate: float
    ) -> tuple[Trainable[MLP], Array]:
        def loss(net: MLP, inputs: Array, targets: Array) -> Array:
            if self.outlier_threshold is None:
                return jnp.mean((net(inputs) - targets) ** 2)
            return optax.huber_loss(net(inputs), targets, delta=self.outlier_threshold).mean()

        def step(net: Trainable[MLP], rows: Array) -> tuple[Trainable[MLP], None]:
            return net.step(jax.grad(loss)(net.parameters, training[0][rows], training[1][rows]), rate), None

        net, _ = jax.lax.scan(step, net, rows)
        return net, loss(net.parameters, *checking)
