"""Episodes that were logged twice, which would pass for independent ones."""

import numpy as np
from scipy.spatial import KDTree

from safeshift.core.episodes import Episodes

SAMPLED_ROWS = 4
PRECISION = 1e-6
"""A copy may have passed through single precision, or through text with six decimals."""


def distinct(episodes: Episodes) -> np.ndarray:
    """Whether each episode is no copy of an earlier one. A robot at rest may well log the same twice."""
    steps, lengths, first = episodes.steps, episodes.lengths, episodes.first_rows
    units = [
        PRECISION * (1 + np.maximum(table.max(axis=0), -table.min(axis=0)))
        for table in (steps.next_state, steps.action)
    ]

    def scaled(rows: np.ndarray | slice) -> np.ndarray:
        return np.concatenate([steps.next_state[rows] / units[0], steps.action[rows] / units[1]], axis=-1)

    def whole(episode: int | np.integer) -> np.ndarray:
        return scaled(slice(first[episode], first[episode] + lengths[episode]))

    samples = scaled(first[:, None] + np.linspace(0, lengths - 1, SAMPLED_ROWS, axis=1).astype(int))
    marks = np.c_[2 * lengths, samples.reshape(len(first), -1)]
    tree, keep = KDTree(marks), np.ones(len(first), bool)
    moves = episodes.totals((steps.next_state != steps.state).any(axis=1).astype(int)) > 0
    for episode in np.flatnonzero(moves & (tree.query(marks, 2, p=np.inf, distance_upper_bound=1)[0][:, 1] < 1)):
        for other in tree.query_ball_point(marks[episode], 1, np.inf) if keep[episode] else ():
            keep[other] &= other <= episode or np.abs(whole(other) - whole(episode)).max() > 1
    return keep
