"""What a simulator and a controller must offer."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from safeshift.core.errors import InputError

Array = Any
"""A NumPy or a JAX array."""


@dataclass(frozen=True, eq=False)
class ActionRange:
    """The actuators' limits in their own units. Networks work in [-1, 1] and convert here."""

    low: np.ndarray
    high: np.ndarray

    @property
    def size(self) -> int:
        return len(self.low)

    def to_physical(self, unit_action: np.ndarray) -> np.ndarray:
        action = (self.high + self.low) / 2 + unit_action * (self.high - self.low) / 2
        return np.clip(action, self.low, self.high)

    def to_unit(self, action: np.ndarray) -> np.ndarray:
        return (2 * action - (self.high + self.low)) / (self.high - self.low)


class Step(NamedTuple):
    """One control period. A row that diverged keeps the state it started from, so all values are finite."""

    next_state: np.ndarray  # (batch, state_size)
    diverged: np.ndarray  # (batch,), bool


class Simulator(Protocol):
    """Steps any batch of states. A row's result does not depend on earlier calls."""

    @property
    def state_size(self) -> int: ...

    @property
    def actions(self) -> ActionRange: ...

    def step(self, state: np.ndarray, action: np.ndarray) -> Step:
        """Apply `action` (batch, action_size), in the actuators' units, from `state` (batch, state_size)."""
        ...


class Controller(Protocol):
    """The whole deployed controller: all that evaluation and users see of a method."""

    def act(self, state: np.ndarray) -> np.ndarray:
        """Actions in the actuators' units, for a state (state_size,) or a batch (batch, state_size)."""
        ...


def as_numbers(what: str, value: object) -> np.ndarray:
    try:
        return np.asarray(value, float)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be one array of numbers, not this {type(value).__name__}") from None
