"""What a simulator and a controller must offer."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from safeshift.core.errors import InputError

Array = Any
"""A NumPy or a JAX array."""


@dataclass(frozen=True, eq=False)
class ActionRange:
    """The actuators' limits in their own units. Networks work in [-1, 1] and convert here."""

    low: np.ndarray
    high: np.ndarray
    servos: Servos | None = None

    @property
    def size(self) -> int:
        return len(self.low)

    def to_physical(self, state: np.ndarray, unit_action: np.ndarray) -> np.ndarray:
        if self.servos is None:
            action = (self.high + self.low) / 2 + unit_action * (self.high - self.low) / 2
        else:
            action = self.servos.anchored(state) + self.servos.leads.to_physical(state, unit_action)
        return action.clip(self.low, self.high)

    def to_unit(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        if self.servos is not None:
            return self.servos.leads.to_unit(state, leads(self.servos, state, action))
        return (2 * action - (self.high + self.low)) / (self.high - self.low)

    def nudged(self, state: np.ndarray, action: np.ndarray, unit_change: np.ndarray) -> np.ndarray:
        return self.to_physical(state, self.to_unit(state, action) + unit_change)


@dataclass(frozen=True, eq=False)
class Servos:
    """A stiff position servo's command stays close to its joint's position, and only its lead over that moves the
    joint. So a network gives the lead: on the scale of the whole range, the least noise or error would be a jolt."""

    anchors: np.ndarray
    """(size, action_size): takes a state, or an observation, to the actions that the leads are from."""
    leads: ActionRange

    def anchored(self, state: np.ndarray) -> np.ndarray:
        """An observation may go on with what only a critic sees."""
        return state[..., : len(self.anchors)] @ self.anchors


def leads(servos: Servos | None, state: np.ndarray, action: np.ndarray) -> np.ndarray:
    return action if servos is None else action - servos.anchored(state)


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

    def read(self, names: Collection[str], state: np.ndarray, action: np.ndarray) -> dict[str, np.ndarray]:
        """These signals in `state`, while `action` is applied. It is called only for a task that names some."""
        ...


@runtime_checkable
class Mixture(Protocol):
    """A simulator in which a row's model may depend on its place in the batch."""

    def for_rows(self, rows: np.ndarray, batch: int) -> Simulator: ...


def for_rows(simulator: Simulator, rows: np.ndarray, batch: int) -> Simulator:
    """A simulator for only the ascending `rows` of a batch of that size, in which each keeps the model it had."""
    return simulator.for_rows(rows, batch) if isinstance(simulator, Mixture) else simulator


class Controller(Protocol):
    """What a method makes. Under a task's observer it is shown observations, and otherwise states."""

    def act(self, state: np.ndarray) -> np.ndarray:
        """Actions in the actuators' units, for a state (state_size,) or a batch (batch, state_size)."""
        ...


def as_numbers(what: str, value: Any) -> np.ndarray:
    with suppress(TypeError, ValueError):
        if not np.iscomplexobj(value):
            return np.asarray(value, float)
    raise InputError(f"{what} must be one array of real numbers, not this {type(value).__name__}")
