"""COSTA: a context encoder that attends to costs."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from safeshift.methods.meta.training import MetaMethod
from safeshift.nets.encoders import AttentionEncoder


@dataclass(frozen=True)
class COSTA(MetaMethod):
    """An attention encoder trained by distance, cost contrast and cost decoding."""

    strategy: ClassVar[str] = "filter"

    def random_encoder(self, rng: np.random.Generator, width: int) -> AttentionEncoder:
        return AttentionEncoder.random(rng, (width, *self.encoding.hidden))
