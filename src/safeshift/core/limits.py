"""Limits: each is a function of signals, a threshold and a budget."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from safeshift.core.errors import InputError, require_at_least, require_positive
from safeshift.core.protocols import as_numbers
from safeshift.core.signals import Inputs, TaskFunction, needs_of
from safeshift.core.terms import COST, ROUNDING, Budget

LARGEST_SIGNAL = 1e30
"""Learners sum in single precision."""
MOST_PRESSURE = 20.0


class Charge(NamedTuple):
    cost: np.ndarray
    pressure: np.ndarray
    """What gives a learner its gradient. It is about 1 where a step costs its most."""


def checked(name: str, value: Any, rows: int, entries: bool = False) -> np.ndarray:
    """What a task's function returned: a number for each row, or if `entries`, any fixed count of them."""
    value = as_numbers(name, value)
    if value.shape[:1] != (rows,) or value.ndim > 1 + entries or not value.size:
        expected = f"({rows},) or ({rows}, entries)" if entries else f"({rows},)"
        raise InputError(f"{name} has shape {value.shape}, expected {expected}")
    if not (np.abs(value) < LARGEST_SIGNAL).all():
        raise InputError(f"{name} is not finite, or is beyond {LARGEST_SIGNAL:g}")
    return value.reshape(rows, -1) if entries else value


@dataclass(frozen=True, eq=False)
class Cost:
    """A function that gives each step's cost itself, as an array or as a dict of named arrays that add up to it."""

    function: TaskFunction
    budget: float
    """The limit on undiscounted cost per episode."""
    max_step_cost: float = 1.0
    clip: bool = False
    """Whether a step's cost is clipped to `max_step_cost`. If not, a larger one is an error."""
    name: str = COST

    def __post_init__(self) -> None:
        require_at_least("budget (undiscounted cost per episode)", self.budget, 0)
        require_positive("max_step_cost", self.max_step_cost)

    @property
    def needs(self) -> tuple[str, ...]:
        return needs_of(self.function).signals

    @property
    def terms(self) -> Budget:
        return Budget(self.name, self.budget, self.max_step_cost)

    @property
    def most_pressure(self) -> float:
        return 1.0

    def parts(self, inputs: Inputs) -> dict[str, np.ndarray]:
        cost = inputs.passed_to(self.function)
        parts = cost if isinstance(cost, Mapping) else {self.name: cost}
        if not parts:
            raise InputError(f"{self.name} returned an empty dict")
        parts = {str(name): checked(name, part, len(inputs.action)) for name, part in parts.items()}
        for name, part in parts.items():
            if (part < 0).any():
                raise InputError(f"{name} is negative ({part.min():g})")
        return parts

    def charge(self, inputs: Inputs) -> Charge:
        cost = np.sum(list(self.parts(inputs).values()), axis=0)
        if not self.clip and (cost > self.max_step_cost * ROUNDING).any():
            raise InputError(f"a step cost {cost.max():g}, over max_step_cost = {self.max_step_cost:g}")
        cost = np.minimum(cost, self.max_step_cost)
        return Charge(cost, cost / self.max_step_cost)


@dataclass(frozen=True, eq=False)
class Threshold:
    """A step costs 1 if any entry of a function's value is past a threshold."""

    name: str
    function: TaskFunction
    budget: float
    at_most: np.ndarray | float | str | None = None
    at_least: np.ndarray | float | str | None = None
    """Each is a number, one for each entry, or the name of a command."""
    margin: float = 0.0
    """How much further from the threshold training keeps."""
    ramp: np.ndarray | float = 0.0
    """How far before the threshold, and its margin, the pressure sets in. With 0 it is the cost."""
    tightening: float = 0.0
    """The part of the margin that is in force."""

    @property
    def needs(self) -> tuple[str, ...]:
        return *needs_of(self.function).signals, *self.commands

    @property
    def commands(self) -> list[str]:
        """Those that are its thresholds."""
        return [end for end in (self.at_most, self.at_least) if isinstance(end, str)]

    @property
    def terms(self) -> Budget:
        return Budget(self.name, self.budget)

    @property
    def most_pressure(self) -> float:
        return MOST_PRESSURE

    def value(self, inputs: Inputs) -> np.ndarray:
        """(rows, entries)."""
        return checked(self.name, inputs.passed_to(self.function), len(inputs.action), entries=True)

    def excess(self, inputs: Inputs) -> np.ndarray:
        """How far each entry is past its threshold. It is negative inside."""
        value, excess = self.value(inputs), -np.inf
        for sign, end in ((1, self.at_most), (-1, self.at_least)):
            if end is not None:
                threshold = inputs.signals[end] if isinstance(end, str) else np.atleast_1d(end)
                if threshold.shape[-1] not in (1, value.shape[1]):
                    raise InputError(
                        f"the threshold of {self.name} has {threshold.shape[-1]} entries, "
                        f"but its function gives {value.shape[1]}"
                    )
                excess = np.maximum(excess, sign * (value - threshold))
        return excess + self.tightening

    def parts(self, inputs: Inputs) -> dict[str, np.ndarray]:
        return {self.name: self.charge(inputs).cost}

    def charge(self, inputs: Inputs) -> Charge:
        excess = self.excess(inputs)
        cost = (excess > 0).any(axis=1).astype(float)
        return Charge(cost, pressure(excess / self.ramp) if np.all(self.ramp) else cost)


def pressure(excess: np.ndarray) -> np.ndarray:
    """A smooth stand-in for the count, from each entry's excess in ramps. A count has no slope to learn from.

    It rises from 0, one ramp before the threshold, to 1 at it, and goes on at that slope up to MOST_PRESSURE.
    """
    total = np.sum(np.maximum(1 + excess, 0) ** 2, axis=1)
    return np.where(total > 1, np.minimum(2 * np.sqrt(total) - 1, MOST_PRESSURE), total)


Limit = Cost | Threshold
