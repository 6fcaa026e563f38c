"""How well a simulator predicts logged episodes, and what is left as noise."""

from typing import NamedTuple

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.hidden import visible
from safeshift.core.protocols import Simulator

AHEAD = 5
MOST_WINDOWS = 600
MOST_STEPS = 6000
CHANCE_FLIPS = 0.56
MOST_SENSOR_SHARE = 0.48
"""Half would be all sensor noise, but noise can hide an error of the model, so some is always assumed."""


def drift(
    simulator: Simulator, logs: Episodes, measured: np.ndarray | None = None, noise: np.ndarray | float = 0
) -> float:
    """The mean error after replaying several logged actions, as a share of how far the state really moved.

    Only the `measured` entries count, and only beyond what two readings with this much `noise` would differ by.
    """
    steps, ahead = logs.steps, min(AHEAD, logs.lengths.max())
    rows_left = np.repeat(logs.last_rows + 1, logs.lengths) - np.arange(len(steps.state))
    starts = np.flatnonzero(rows_left >= ahead)
    starts = starts[:: -(-len(starts) // MOST_WINDOWS)]
    own = visible(simulator) if measured is None else slice(len(measured))
    state, logged = steps.state[starts], steps.next_state[starts + ahead - 1]
    moved = np.abs(logged - state).mean(axis=0)[own]
    for step in range(ahead):
        state = simulator.step(state, steps.action[starts + step]).next_state
    error = np.sqrt(np.maximum(np.abs(state - logged).mean(axis=0)[own] ** 2 - 4 / np.pi * noise**2, 0))
    counted = (moved > 1e-9) & (True if measured is None else measured)
    return float(np.mean(error[counted] / moved[counted])) if counted.any() else 0.0


class Noise(NamedTuple):
    """Standard deviations for each entry of the state."""

    process: np.ndarray
    """What the simulator misses in one step."""
    sensor: np.ndarray


def leftover_noise(simulator: Simulator, logs: Episodes) -> Noise:
    """Splits the usual one-step error in two, by statistics that rare impacts do not sway.

    A misreading enters two successive errors with opposite signs, so minus their correlation is its share
    of their variance. A model's own error has no such pattern.
    """
    steps = logs.steps.select(slice(MOST_STEPS))
    error = steps.next_state - simulator.step(steps.state, steps.action).next_state
    error[:, visible(simulator).stop :] = 0  # so hidden entries get no noise, and no filter moves them
    flipped = (error[:-1] * error[1:] < 0)[~steps.ended[:-1]]
    flips = flipped.sum(axis=0) / max(len(flipped), 1)
    # Sheppard's formula gives a Gaussian pair's correlation from how often their signs differ.
    share = np.where(flips > CHANCE_FLIPS, np.minimum(-np.cos(np.pi * flips), MOST_SENSOR_SHARE), 0)
    size = usual_size(error)
    return Noise(size * np.sqrt(1 - 2 * share), size * np.sqrt(share))


def usual_size(errors: np.ndarray) -> np.ndarray:
    """The standard deviation of a Gaussian with the same mean absolute value, for each column."""
    return np.sqrt(np.pi / 2) * np.abs(errors).mean(axis=0)
