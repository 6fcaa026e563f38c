"""COSTA's baselines. They differ from it in the encoder and in how they adapt, and share all else."""

from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from safeshift.core.journal import Journal
from safeshift.methods.meta.conditioning import Conditioning
from safeshift.methods.meta.corpus import Corpus
from safeshift.methods.meta.encoding import Encoding
from safeshift.methods.meta.training import MetaMethod
from safeshift.nets.encoders import (
    CONTEXT_SIZE,
    AttentionEncoder,
    Encoder,
    GaussianEncoder,
    MeanEncoder,
    TwoStageEncoder,
)

# It spends on more updates the time that COSTA spends on its two further losses.
distance_only = partial(Encoding, updates=12_000, contrastive_weight=0, decoding_weight=0)


@dataclass(frozen=True)
class FOCAL(MetaMethod):
    """A mean encoder trained by distance alone. It adapts to the mean of its episodes' contexts."""

    encoding: Encoding = field(default_factory=distance_only)
    strategy: ClassVar[str] = "mean"

    def random_encoder(self, rng: np.random.Generator, width: int) -> Encoder:
        return MeanEncoder.random(rng, (width, *self.encoding.hidden))


@dataclass(frozen=True)
class FOCALOracle(FOCAL):
    """FOCAL that keeps the training task's context whose episode scored best."""

    strategy: ClassVar[str] = "best_candidate"


@dataclass(frozen=True)
class IDAQ(FOCAL):
    """FOCAL that adapts from those episodes only that look like good logged ones."""

    strategy: ClassVar[str] = "in_distribution"


@dataclass(frozen=True)
class CORRO(FOCAL):
    """Embeddings of single steps, pooled by attention that learns from the learner's loss."""

    encoding: Encoding = field(default_factory=partial(distance_only, contexts=8))
    encoder_rate: PositiveFloat = 3e-4
    strategy: ClassVar[str] = "pooled"

    def random_encoder(self, rng: np.random.Generator, width: int) -> Encoder:
        single = MeanEncoder.random(rng, (width, *self.encoding.hidden))
        return TwoStageEncoder(single, AttentionEncoder.random(rng, (CONTEXT_SIZE, 64, 64, 32, 16)))

    def pretrained(self, encoder: Any, corpus: Corpus, rng: np.random.Generator, journal: Journal) -> Encoder:
        return replace(encoder, single=self.encoding.fit(encoder.single, corpus, rng, journal, single_rows=True))

    def conditioning(self) -> Conditioning:
        return Conditioning(self.learner, self.encoder_rate)


@dataclass(frozen=True)
class WithoutPretraining(MetaMethod):
    unused_settings: ClassVar = {
        f"encoding.{each.name}": "this method pretrains no encoder"
        for each in fields(Encoding)
        if each.name != "hidden"
    }

    def pretrained(self, encoder: Encoder, corpus: Corpus, rng: np.random.Generator, journal: Journal) -> Encoder:
        return encoder


@dataclass(frozen=True)
class PEARL(WithoutPretraining):
    """A Gaussian posterior over contexts that learns from the learner's loss. It adapts by sampling from it."""

    encoder_rate: PositiveFloat = 3e-4
    kl_weight: NonNegativeFloat = 0.003
    strategy: ClassVar[str] = "posterior"

    def random_encoder(self, rng: np.random.Generator, width: int) -> Encoder:
        return GaussianEncoder.random(rng, (width, *self.encoding.hidden))

    def conditioning(self) -> Conditioning:
        return Conditioning(self.learner, self.encoder_rate, self.kl_weight)


@dataclass(frozen=True)
class Vanilla(WithoutPretraining):
    """One policy for all tasks, with no context and no adaptation."""

    strategy: ClassVar[str] = "none"
    unused_settings: ClassVar = dict.fromkeys(
        ["encoding", "context_length", "episode_share"], "this method has no context"
    )

    def random_encoder(self, rng: np.random.Generator, width: int) -> Encoder:
        return MeanEncoder.random(rng, (width,), size=0)
