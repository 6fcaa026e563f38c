"""Random streams that never overlap, so that evaluation sees no start that training saw."""

from typing import Literal

import numpy as np

from safeshift.core.errors import require_at_least

_STREAMS = {"training": 1, "logs": 2, "evaluation": 3, "behaviour": 4}


def generator(purpose: Literal["training", "logs", "evaluation", "behaviour"], seed: int) -> np.random.Generator:
    require_at_least("seed", seed, 0)
    return np.random.default_rng([_STREAMS[purpose], seed])
