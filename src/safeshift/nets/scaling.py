"""Standardising what networks see."""

import equinox as eqx
import numpy as np

from safeshift.core.protocols import Array
from safeshift.core.views import PLAIN, View

CLIP = 8.0


class Scaler(eqx.Module):
    """Picks columns, standardises them with fixed statistics, and clips outliers."""

    columns: Array
    mean: Array
    scale: Array
    view: View = eqx.field(static=True, default=PLAIN)
    """The columns are those of its lifted state."""

    @staticmethod
    def fit(rows: np.ndarray, view: View = PLAIN) -> Scaler:
        moments = Moments(rows.shape[1], view)
        moments.add(rows)
        return moments.scaler()

    @property
    def size(self) -> int:
        return len(self.columns)

    def leading(self, count: int) -> Scaler:
        """For its first columns alone."""
        return Scaler(self.columns[:count], self.mean[:count], self.scale[:count], self.view)

    def completed_by(self, wider: Scaler) -> Scaler:
        """With the further columns that `wider` has."""
        parts = ((getattr(self, name), getattr(wider, name)[self.size :]) for name in ("columns", "mean", "scale"))
        columns, mean, scale = map(np.concatenate, parts)
        return Scaler(columns, mean, scale, self.view)

    def __call__(self, x: Array, precision: type = np.float32) -> Array:
        seen = self.view.lifted(x)[..., self.columns]
        return ((seen - self.mean) / self.scale).clip(-CLIP, CLIP).astype(precision)


class Moments:
    """Running mean and variance of rows."""

    memory = ("_count", "_mean", "_variance")

    def __init__(self, size: int, view: View = PLAIN) -> None:
        self._view, self._columns = view, view.columns(size)
        self._count = 0
        self._mean, self._variance = 0 * view.lifted(np.zeros((2, size)))

    def add(self, rows: np.ndarray) -> None:
        rows = self._view.lifted(rows)
        self._count += len(rows)
        weight, shift = len(rows) / self._count, rows.mean(axis=0) - self._mean
        self._mean += weight * shift
        self._variance += weight * (rows.var(axis=0) - self._variance + (1 - weight) * shift**2)

    def scaler(self) -> Scaler:
        spread = np.sqrt(self._variance)
        # A constant column would otherwise turn rounding error into a large input.
        scale = np.where(spread > 1e-6 * np.abs(self._mean) + 1e-12, spread, 1)
        mean, scale = (part[self._columns].astype(np.float32) for part in (self._mean, scale))
        return Scaler(self._columns, mean, scale, self._view)
