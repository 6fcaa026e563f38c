"""Readings as a network sees them: alike for all poses that the task does not tell apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from safeshift.core.protocols import Array
from safeshift.core.views import View

# A rotation matrix, row by row, from the products wx, wy, wz, xx, xy, xz, yy, yz, zz of its quaternion's entries.
ROTATION = 2 * np.array(
    [
        [0, 0, 0, 0, 0, -1, 0, 1, 0],
        [0, 0, 1, 0, 0, 0, -1, 0, 0],
        [0, -1, 0, 1, 0, 0, 0, 0, 0],
        [0, 0, 0, 0, -1, 0, 0, 0, -1],
        [0, 1, 0, 1, 0, 0, 0, 0, 0],
        [0, 0, 1, 0, 0, 0, 1, 0, 0],
        [-1, 0, 0, 0, 0, 0, 0, 0, -1],
        [0, 0, 0, 0, 0, 1, 0, 1, 0],
        [-1, 0, 0, 0, -1, 0, 0, 0, 0],
    ]
)
UNTURNED = np.eye(3).ravel()


@dataclass(frozen=True, eq=False)
class Features:
    view: View
    projection: np.ndarray
    """From the view's lifted readings to those that are seen."""
    vectors: tuple[int, ...] = ()
    """Where vectors in the world's frame begin that are seen in the frame of the first quaternion."""

    @staticmethod
    def of(size: int, view: View, headings: Sequence[int] = (), vectors: Sequence[int] = ()) -> Features:
        """Of the quaternions that begin at `headings`, only the direction of gravity is seen."""
        lifted = np.eye(len(view.lifted(np.zeros(size))))
        products = {
            at: size + 2 * len(view.angles) + 9 * place + np.arange(9) for place, at in enumerate(view.quaternions)
        }
        hidden = [*(x for at in headings for x in products[at]), *(at + axis for at in vectors for axis in range(3))]
        tilts = (lifted[:, products[at]] @ ROTATION[:, 6:] for at in headings)
        return Features(view, np.hstack([lifted[:, np.setdiff1d(view.columns(size), hidden)], *tilts]), tuple(vectors))

    @property
    def size(self) -> int:
        return self.projection.shape[1] + 3 * len(self.vectors)

    def __call__(self, readings: Array) -> Array:
        lifted = self.view.lifted(readings)
        parts, first = [lifted @ self.projection], len(self.projection) - 9 * len(self.view.quaternions)
        for at in self.vectors:
            rotation = lifted[:, first : first + 9] @ ROTATION + UNTURNED
            spread = readings[:, at : at + 3] @ np.repeat(np.eye(3), 3, axis=1)
            parts.append((rotation * spread) @ np.tile(np.eye(3), (3, 1)))
        return readings.__array_namespace__().concatenate(parts, axis=-1)
