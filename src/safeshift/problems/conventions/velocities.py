"""Logged velocities against the change of the logged positions. No model is needed, so no fault of one misleads."""

from dataclasses import dataclass

import numpy as np

from safeshift.data.frames import LEAST_MISFIT, WORST_FIT, Windows, is_far_better
from safeshift.problems.conventions.relabelling import Relabelling

LONGEST_LAG = 0.1
"""In seconds. With more, one leg of a gait would pass for another."""
LEAST_LAG = 0.7
"""In control periods. A difference of positions trails by half of one, and a stiff servo's velocity seems to."""
LAG_EXPLAINS = 0.5
"""The share of a velocity's squared error that a lag must account for."""
GAINS = 0.5, 2.0


@dataclass(frozen=True, eq=False)
class Rates:
    """Arrays are (windows, velocities)."""

    columns: np.ndarray
    """Of a row, for each velocity."""
    moved: np.ndarray
    """What the positions say that it was."""
    logged: np.ndarray
    change: np.ndarray
    """The rate of change of the logged one."""

    @staticmethod
    def of(windows: Windows, columns: list[int], moved: np.ndarray) -> Rates:
        logged = windows.rows[..., columns]
        return Rates(np.array(columns, int), moved, windows.mean(logged), windows.rate(logged))

    @staticmethod
    def of_positions(windows: Windows) -> Rates:
        rates = windows.layout.rates
        return Rates.of(windows, list(rates.values()), windows.rate(windows.rows[..., list(rates)]))

    @staticmethod
    def of_attitudes(windows: Windows) -> list[Rates]:
        return [
            Rates.of(windows, [rate, rate + 1, rate + 2], windows.spin(windows.rows[..., at : at + 4]))
            for at, rate in windows.layout.quaternions.items()
            if rate is not None
        ]

    def misfits(self, lag: float, sign: int = 1) -> np.ndarray:
        """(positions, velocities): the share of each one's motion that each velocity, trailing so, does not explain."""
        velocity = sign * (self.logged + lag * self.change)
        moved, told = np.sum(self.moved**2, axis=0)[:, None] + 1e-300, np.sum(velocity**2, axis=0) + 1e-300
        shared = self.moved.T @ velocity
        gain = np.clip(shared / told, *GAINS)
        return np.clip(moved - 2 * gain * shared + gain**2 * told, 0, moved) / moved

    def relabelling(self) -> Relabelling:
        """Of the velocities, where they fit other positions or the other sign far better."""
        lags = np.linspace(0, LONGEST_LAG, 11)
        misfits = np.array([np.min([self.misfits(lag, sign) for lag in lags], axis=0) for sign in (1, -1)])
        best = Relabelling.best(-np.log(misfits + LEAST_MISFIT))
        own, other = np.diag(misfits[0]), best.picked(misfits)
        # One velocity that is another's beyond doubt says where that one's own must be.
        sure = np.vectorize(is_far_better)(other, own)
        return best.only([x for x in best.cycles() if sure[x].any() and (other[x] <= own[x]).all()])

    def lags(self, period: float) -> dict[int, float]:
        """In seconds, for each column that trails its position. A low-pass filter's is its time constant."""
        found = {}
        for column, moved, logged, change in zip(self.columns, self.moved.T, self.logged.T, self.change.T, strict=True):
            terms = np.c_[logged, change]
            (gain, lead), error = _fit(terms, moved)
            without, size = _fit(terms[:, :1], moved)[1], moved @ moved
            explains = error < min((1 - LAG_EXPLAINS) * without - LEAST_MISFIT * size, WORST_FIT * size)
            if explains and GAINS[0] < gain < GAINS[1] and lead / gain > LEAST_LAG * period:
                found[int(column)] = float(lead / gain)
        return found


def _fit(terms: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, float]:
    weights = np.linalg.lstsq(terms, target)[0]
    return weights, float(np.sum((terms @ weights - target) ** 2))
