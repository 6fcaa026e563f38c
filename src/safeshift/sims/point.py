"""A point that moves by its action."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from safeshift.core.protocols import ActionRange, Step


@dataclass(frozen=True, eq=False)
class PointSimulator:
    """next_state = state + gain * action, with actions in [-1, 1]."""

    gain: np.ndarray

    @property
    def state_size(self) -> int:
        return len(self.gain)

    @property
    def actions(self) -> ActionRange:
        return ActionRange(-np.ones(self.state_size), np.ones(self.state_size))

    def read(self, names: Collection[str], state: np.ndarray, action: np.ndarray) -> dict[str, np.ndarray]:
        return dict.fromkeys(names, state)  # the state is its only signal

    def step(self, state: np.ndarray, action: np.ndarray) -> Step:
        next_state = state + self.gain * np.clip(action, -1, 1)
        diverged = ~np.isfinite(next_state).all(axis=1)
        return Step(np.where(diverged[:, None], state, next_state), diverged)
