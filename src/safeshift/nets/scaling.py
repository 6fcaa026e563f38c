"""Standardising what networks see."""

from collections.abc import Sequence

import equinox as eqx
import numpy as np

from safeshift.core.protocols import Array

CLIP = 8.0


class Scaler(eqx.Module):
    """Picks columns, standardises them with fixed statistics, and clips outliers."""

    columns: Array
    mean: Array
    scale: Array

    @staticmethod
    def fit(rows: np.ndarray, ignore: Sequence[int] = ()) -> "Scaler":
        moments = Moments(rows.shape[1], ignore)
        moments.add(rows)
        return moments.scaler()

    @property
    def size(self) -> int:
        return len(self.columns)

    def __call__(self, x: Array) -> Array:
        return ((x[..., self.columns] - self.mean) / self.scale).clip(-CLIP, CLIP).astype(np.float32)


class Moments:
    """Running mean and variance of rows."""

    def __init__(self, size: int, ignore: Sequence[int] = ()) -> None:
        self._columns = np.setdiff1d(np.arange(size), ignore).astype(np.int32)
        self._count = 0
        self._mean = np.zeros(size)
        self._variance = np.zeros(size)

    def add(self, rows: np.ndarray) -> None:
        self._count += len(rows)
        weight, shift = len(rows) / self._count, rows.mean(axis=0) - self._mean
        self._mean += weight * shift
        self._variance += weight * (rows.var(axis=0) - self._variance + (1 - weight) * shift**2)

    def scaler(self) -> Scaler:
        spread = np.sqrt(self._variance)
        # A constant column would otherwise turn rounding error into a large input.
        scale = np.where(spread > 1e-6 * np.abs(self._mean) + 1e-12, spread, 1)
        return Scaler(self._columns, *(part[self._columns].astype(np.float32) for part in (self._mean, scale)))
