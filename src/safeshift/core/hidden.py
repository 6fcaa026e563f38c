"""The end of a state that no log holds: what a model hides, and activations that were not logged."""

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import Simulator


def hidden_size(simulator: Simulator) -> int:
    """Most simulators hide nothing, and need not say so."""
    return getattr(simulator, "hidden_size", 0)


def visible(simulator: Simulator) -> slice:
    """The entries before the hidden ones. Only these are compared with logs, corrected, or shown to networks."""
    return slice(simulator.state_size - hidden_size(simulator))


def at_start(simulator: Simulator, physics: np.ndarray) -> np.ndarray:
    """Whole states. Zeros behind the physics stand for an episode that has no past yet."""
    if not hidden_size(simulator):
        return physics
    return np.pad(physics, ((0, 0), (0, simulator.state_size - physics.shape[1])))


def replayed(
    simulator: Simulator, state: np.ndarray, action: np.ndarray, next_state: np.ndarray, follows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`state` and `next_state`, with the hidden entries that the model gives when it steps from each logged row.

    `follows` tells whether each step directly follows the one before. One that does not begins with its own.
    """
    if not hidden_size(simulator):
        return state, next_state
    state, next_state, hidden = state.copy(), next_state.copy(), slice(visible(simulator).stop, None)
    rows, goes_on = np.flatnonzero(~follows), np.append(follows[1:], False)
    while len(rows):
        next_state[rows, hidden] = simulator.step(state[rows], action[rows]).next_state[:, hidden]
        rows = rows[goes_on[rows]] + 1
        state[rows, hidden] = next_state[rows - 1, hidden]
    return state, next_state


def with_actions(simulator: Simulator, logs: Episodes, action: np.ndarray) -> Episodes:
    """The logged motion, with the hidden entries that these actions would have left."""
    state, next_state = replayed(simulator, logs.steps.state, action, logs.steps.next_state, logs.clocks > 0)
    return Episodes(logs.steps._replace(state=state, action=action, next_state=next_state))
