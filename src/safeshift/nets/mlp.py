"""Multilayer perceptrons, alone or as an ensemble."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import equinox as eqx
import numpy as np

from safeshift.core.protocols import Array

Activation = Literal["tanh", "relu", "silu"]


def activate(name: Activation, x: Array) -> Array:
    xp = x.__array_namespace__()
    if name == "relu":
        return xp.where(x > 0, x, 0)
    if name == "silu":
        half = 0.5 * x  # so that the export folds it into the layer
        return half * (1 + xp.tanh(half))
    return xp.tanh(x)


class MLP(eqx.Module):
    """Maps (..., inputs) to (..., outputs)."""

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    activation: Activation = eqx.field(static=True)

    @staticmethod
    def random(rng: np.random.Generator, sizes: Sequence[int], activation: Activation, output_gain: float = 1.0) -> MLP:
        # Drawn with NumPy: JAX would compile a program for every layer shape.
        gains = [1.0] * (len(sizes) - 2) + [output_gain]
        weights = tuple(
            rng.normal(0, gain / np.sqrt(shape[0]), shape).astype(np.float32)
            for gain, shape in zip(gains, pairwise(sizes), strict=True)
        )
        return MLP(weights, tuple(np.zeros(size, np.float32) for size in sizes[1:]), activation)

    @property
    def inputs(self) -> int:
        return len(self.weights[0])

    def __call__(self, x: Array) -> Array:
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            x = activate(self.activation, x @ weight + bias)
        return x @ self.weights[-1] + self.biases[-1]


class Ensemble(eqx.Module):
    """Maps (..., inputs) to (members, ..., outputs)."""

    members: tuple[MLP, ...]

    @staticmethod
    def random(
        rng: np.random.Generator,
        members: int,
        sizes: Sequence[int],
        activation: Activation,
        output_gain: float = 1.0,
    ) -> Ensemble:
        return Ensemble(tuple(MLP.random(rng, sizes, activation, output_gain) for _ in range(members)))

    def __call__(self, x: Array) -> Array:
        outputs = [member(x) for member in self.members]
        return outputs[0].__array_namespace__().stack(outputs)
