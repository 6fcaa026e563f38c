"""A signal for states that lie outside what the logs cover."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.cluster.vq import kmeans2

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import Array
from safeshift.core.views import View
from safeshift.models.regression import held_out_rows
from safeshift.nets.scaling import Scaler

LANDMARKS = 128
ROWS = 6000
COVERED_SHARE = 0.995


@dataclass(frozen=True, eq=False)
class Coverage:
    scaler: Scaler
    landmarks: np.ndarray
    """The centres of clusters of logged states, standardised."""
    radius: float
    """Nearly all held-out logged states are this close to one."""
    middle: np.ndarray
    reach: np.ndarray
    """A box a little wider than the logs. Among many entries, a distance can miss one that is far out.
    Both are in the state's own units."""

    @staticmethod
    def fit(logs: Episodes, view: View, rng: np.random.Generator) -> Coverage:
        state, held_out = logs.steps.state, held_out_rows(logs, rng, 0.2)
        fitting, checking = (state[rng.choice(np.flatnonzero(mask), ROWS)] for mask in (~held_out, held_out))
        scaler = Scaler.fit(fitting, view)
        with warnings.catch_warnings(action="ignore"):  # an empty cluster just stays on its logged state
            landmarks, _ = kmeans2(scaler(fitting), scaler(fitting[:LANDMARKS]), 5, minit="matrix")
        radius = max(float(np.quantile(_distance(scaler(checking), landmarks), COVERED_SHARE)), 0.1)
        low, high = np.quantile(view(state), [0, 1], axis=0)
        return Coverage(scaler, landmarks, radius, (low + high) / 2, 0.6 * (high - low) + 1e-3)

    def novelty(self, state: np.ndarray) -> np.ndarray:
        """For a state or a batch. Over 1, it is unlike the logs."""
        return self.answer(np.asarray(state, float))

    def answer(self, state: Array) -> Array:
        """As `novelty`, for any kind of array, such as the export's."""
        xp = state.__array_namespace__()
        outward = (xp.abs(self.scaler.view(state) - self.middle) / self.reach).max(axis=-1)
        return xp.maximum(outward, _distance(self.scaler(state), self.landmarks) / self.radius)


def _distance(seen: Array, landmarks: np.ndarray) -> Array:
    xp, squares = seen.__array_namespace__(), np.sum(landmarks**2, axis=1) - 2 * seen @ landmarks.T
    return xp.sqrt(xp.abs(squares.min(axis=-1) + (seen * seen).sum(axis=-1)))
