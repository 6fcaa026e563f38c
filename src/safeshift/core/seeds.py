"""Random streams that never overlap, so that evaluation sees no start that training saw."""

from typing import Literal, get_args

import numpy as np

from safeshift.core.errors import require_at_least

Purpose = Literal[
    "training",
    "logs",
    "evaluation",
    "behaviour",
    "log sensors",
    "sensors",
    "adaptation",
    "adaptation starts",
    "inspection",
    "disturbance",
]


def generator(purpose: Purpose, seed: int) -> np.random.Generator:
    require_at_least("seed", seed, 0)
    return np.random.default_rng([1 + get_args(Purpose).index(purpose), seed])
