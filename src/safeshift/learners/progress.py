"""What a training loop tells its caller as it goes."""

from typing import NamedTuple

import numpy as np

from safeshift.core.fleet import Outcome
from safeshift.nets.policy import Policy
from safeshift.nets.scaling import Scaler


class Snapshot(NamedTuple):
    fraction: float
    """The share of training that is done."""
    steps: int
    outcome: Outcome | None
    """The latest whole episodes in the simulator."""
    multipliers: np.ndarray
    """One for each limit."""
    scaler: Scaler
    policy: Policy
