"""What a training loop tells its caller as it goes."""

from typing import NamedTuple

from safeshift.core.rollout import Outcome
from safeshift.nets.policy import Policy
from safeshift.nets.scaling import Scaler


class Snapshot(NamedTuple):
    fraction: float
    """The share of training that is done."""
    steps: int
    outcome: Outcome | None
    """The stochastic policy's latest whole episodes in the simulator."""
    multiplier: float
    scaler: Scaler
    policy: Policy
