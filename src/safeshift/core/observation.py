"""From signals and memory to what a policy is shown."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from safeshift.core.protocols import ActionRange, Array, Simulator
from safeshift.core.signals import WHOLE_STATE, Signals


class Observer(Protocol):
    """The same code serves training, `act` and the export."""

    @property
    def reads(self) -> tuple[str, ...]:
        """The signals that an observation is made of, with the commands."""
        ...

    @property
    def critic_reads(self) -> tuple[str, ...]:
        """Those that only a critic sees."""
        ...

    @property
    def memory_size(self) -> int:
        """An episode's memory starts as zeros."""
        ...

    def observe(self, readings: Mapping[str, Array], memory: Array) -> Array: ...

    def remember(self, observation: Array, action: Array) -> Array:
        """The memory for the next step."""
        ...

    def with_privileged(self, observation: np.ndarray, signals: Signals) -> np.ndarray:
        """The observation, and then what only a critic sees, from signals with no noise."""
        ...

    def size(self, simulator: Simulator) -> int:
        """Of an observation."""
        ...

    def action_range(self, simulator: Simulator) -> ActionRange:
        """It takes an observation, and a network's output, to the action."""
        ...


@dataclass(frozen=True)
class FullState:
    """The simplest case: the policy is shown the state, and remembers nothing."""

    reads = (WHOLE_STATE,)
    critic_reads = ()
    memory_size = 0

    def observe(self, readings: Mapping[str, Array], memory: Array) -> Array:
        return readings[WHOLE_STATE]

    def remember(self, observation: Array, action: Array) -> Array:
        return observation[:, :0]

    def with_privileged(self, observation: np.ndarray, signals: Signals) -> np.ndarray:
        return observation

    def size(self, simulator: Simulator) -> int:
        return simulator.state_size

    def action_range(self, simulator: Simulator) -> ActionRange:
        return simulator.actions


FULL_STATE = FullState()
