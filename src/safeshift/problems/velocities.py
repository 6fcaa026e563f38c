"""Velocities that logs lack, from the positions that they hold."""

from collections.abc import Collection

import numpy as np
from scipy.spatial.transform import Rotation

from safeshift.core.layout import Layout
from safeshift.core.views import turn_between


def derivable(layout: Layout, given: Collection[int]) -> list[int]:
    """The entries of the velocities that are not among those `given`, though their positions are."""
    pairs = [*layout.rates.items()]
    pairs += [(at, rate + axis) for at, rate in layout.quaternions.items() if rate is not None for axis in range(3)]
    return sorted(rate for position, rate in pairs if position in given and rate not in given)


def differenced(
    layout: Layout, state: np.ndarray, next_state: np.ndarray, follows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The velocities before and after each step, at their entries of a state. Angles must be unwrapped.

    `follows` tells whether each step directly follows the one before. Differences are centred within a stretch of
    such steps. Its ends take the acceleration as steady over their step, and a lone step has its mean velocity.
    """
    mean, goes_on, follows = (
        _mean_velocities(layout, state, next_state),
        np.roll(follows, -1)[:, None],
        follows[:, None],
    )
    to_last, to_next = ((np.roll(mean, shift, axis=0) - mean) / 2 for shift in (1, -1))
    return (
        mean + np.select([follows, goes_on], [to_last, -to_next]),
        mean + np.select([goes_on, follows], [to_next, -to_last]),
    )


def _mean_velocities(layout: Layout, state: np.ndarray, next_state: np.ndarray) -> np.ndarray:
    change = np.zeros(state.shape)
    change[:, list(layout.rates.values())] = (next_state - state)[:, list(layout.rates)]
    for at, rate in layout.quaternions.items():
        if rate is not None:
            turn = turn_between(state[:, at : at + 4], next_state[:, at : at + 4])
            turn[~(np.linalg.norm(turn, axis=1) > 0)] = 1, 0, 0, 0  # a dead sensor's reading is no rotation
            change[:, rate : rate + 3] = Rotation.from_quat(turn, scalar_first=True).as_rotvec()
    return change / (layout.period or 1)
