"""Simulators that are the user's own code. A run stores only their place."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from safeshift.core.errors import InputError
from safeshift.core.protocols import ActionRange, Step, as_numbers

LARGEST = 1e10
"""A state beyond this has blown up, as it has for MuJoCo."""


@dataclass(frozen=True, eq=False)
class Supplied:
    """By itself it stands for one that was not given to `load`."""

    state_size: int
    actions: ActionRange

    def read(self, names: Collection[str], state: np.ndarray, action: np.ndarray) -> dict[str, np.ndarray]:
        return dict.fromkeys(names, state)  # the state is its only signal

    def step(self, state: np.ndarray, action: np.ndarray) -> Step:
        raise InputError(
            "this controller steps your Python simulator; pass it, as in safeshift.load(run, simulator=step)"
        )


@dataclass(frozen=True, eq=False)
class FunctionSimulator(Supplied):
    function: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """From batches of states and actions to the states one control period later."""

    def step(self, state: np.ndarray, action: np.ndarray) -> Step:
        next_state = as_numbers("what step(state, action) returns", self.function(state.copy(), action.copy()))
        if next_state.shape != state.shape:
            raise InputError(f"step(state, action) returned shape {next_state.shape} for states of shape {state.shape}")
        return checked_step(state, next_state)


def checked_step(state: np.ndarray, next_state: np.ndarray) -> Step:
    diverged = ~(np.abs(next_state) < LARGEST).all(axis=1)
    return Step(np.where(diverged[:, None], state, next_state), diverged)
