"""Context encoders. Each maps a set of rows (..., rows, width) to a context (..., size), on NumPy or JAX."""

from collections.abc import Sequence

import equinox as eqx
import numpy as np

from safeshift.core.protocols import Array
from safeshift.nets.mlp import MLP, activate

CONTEXT_SIZE = 16


class MeanEncoder(eqx.Module):
    """FOCAL's: the mean of the rows' own embeddings."""

    net: MLP

    @staticmethod
    def random(rng: np.random.Generator, sizes: Sequence[int], size: int = CONTEXT_SIZE) -> MeanEncoder:
        return MeanEncoder(MLP.random(rng, (*sizes, size), "relu"))

    def each(self, rows: Array) -> Array:
        return activate("tanh", self.net(rows))

    def __call__(self, rows: Array) -> Array:
        return self.each(rows).mean(axis=-2)


class AttentionEncoder(eqx.Module):
    """COSTA's: the few rows that carry a cost can outweigh all others."""

    net: MLP
    attention: MLP
    head: MLP

    @staticmethod
    def random(rng: np.random.Generator, sizes: Sequence[int]) -> AttentionEncoder:
        shapes = sizes, (sizes[-1], 1), (sizes[-1], CONTEXT_SIZE)
        return AttentionEncoder(*(MLP.random(rng, shape, "relu") for shape in shapes))

    def __call__(self, rows: Array) -> Array:
        hidden = activate("relu", self.net(rows))
        logits = self.attention(hidden)
        weights = logits.__array_namespace__().exp(logits - logits.max(axis=-2, keepdims=True))
        return activate("tanh", self.head((weights * hidden).sum(axis=-2) / weights.sum(axis=-2)))


class TwoStageEncoder(eqx.Module):
    """CORRO's: attention over embeddings of single rows."""

    single: MeanEncoder
    aggregator: AttentionEncoder

    def __call__(self, rows: Array) -> Array:
        return self.aggregator(self.single.each(rows))


class GaussianEncoder(eqx.Module):
    """PEARL's: a product of one Gaussian for each row."""

    net: MLP

    @staticmethod
    def random(rng: np.random.Generator, sizes: Sequence[int]) -> GaussianEncoder:
        return GaussianEncoder(MLP.random(rng, (*sizes, 2 * CONTEXT_SIZE), "relu"))

    def posterior(self, rows: Array) -> tuple[Array, Array]:
        """Its mean and its standard deviation."""
        xp, output = rows.__array_namespace__(), self.net(rows)
        precision = 1 / xp.maximum(xp.logaddexp(output[..., CONTEXT_SIZE:], 0), 1e-7)
        total = precision.sum(axis=-2)
        return (precision * output[..., :CONTEXT_SIZE]).sum(axis=-2) / total, total**-0.5

    def __call__(self, rows: Array) -> Array:
        return self.posterior(rows)[0]


Encoder = MeanEncoder | AttentionEncoder | TwoStageEncoder | GaussianEncoder
