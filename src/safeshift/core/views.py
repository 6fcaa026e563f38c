"""What a network sees of a state: the same thing for every way of writing one pose."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from safeshift.core.protocols import Array

NO_TURN = np.array([1.0, 0.0, 0.0, 0.0])
_INVERSE = np.array([1.0, -1.0, -1.0, -1.0])


def quaternion_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    (w, v), (other_w, other_v) = ((q[..., :1], q[..., 1:]) for q in (first, second))
    scalar = w * other_w - np.sum(v * other_v, axis=-1, keepdims=True)
    return np.concatenate([scalar, w * other_v + other_w * v + np.cross(v, other_v)], axis=-1)


def turn_between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The rotation from one orientation to another, in the first one's frame."""
    return quaternion_product(_INVERSE * first, second)


@dataclass(frozen=True)
class View:
    ignore: tuple[int, ...] = ()
    angles: tuple[int, ...] = ()
    """Entries that mean the same a full turn later. They are seen as a sine and a cosine."""
    quaternions: tuple[int, ...] = ()
    """Where each begins. It is seen as the products of its entries, which are the same for its negative."""
    hidden: int = 0
    """How many entries at the end are no physics. They are not seen, have no change, and are never moved."""

    @cached_property
    def factors(self) -> np.ndarray:
        """(2, products): the entries to multiply. Like a rotation matrix, a quaternion gives nine."""
        pairs = [pair for at in self.quaternions for pair in [*combinations_with_replacement(range(at, at + 4), 2)][1:]]
        return np.array(pairs, int).reshape(-1, 2).T

    def lifted(self, state: Array) -> Array:
        """The state, and then its sines, cosines and products."""
        if not (self.angles or self.quaternions):
            return state
        xp, angles = state.__array_namespace__(), state[..., np.array(self.angles, int)]
        products = state[..., self.factors[0]] * state[..., self.factors[1]]
        return xp.concatenate([state, xp.sin(angles), xp.cos(angles), products], axis=-1)

    def columns(self, state_size: int) -> np.ndarray:
        """Those of `lifted` that are seen."""
        seen = np.ones(state_size + 2 * len(self.angles) + self.factors.shape[1], bool)
        seen[[*self.ignore, *self.angles, *self.factors.ravel()]] = False
        seen[state_size - self.hidden : state_size] = False
        return np.flatnonzero(seen).astype(np.int32)

    def __call__(self, state: np.ndarray) -> np.ndarray:
        return self.lifted(state).take(self.columns(state.shape[-1]), axis=-1)

    def change(self, state: np.ndarray, later: np.ndarray) -> np.ndarray:
        """`later` less `state`. A quaternion's change is a turn in the body's own frame."""
        change = (later - state)[..., : state.shape[-1] - self.hidden]
        for entries in self._quaternion_entries:
            change[..., entries] = turn_between(state[..., entries], later[..., entries]) - NO_TURN
        return change

    def moved(self, state: np.ndarray, change: np.ndarray) -> np.ndarray:
        later = state.copy()
        later[..., : state.shape[-1] - self.hidden] += change
        for entries in self._quaternion_entries:
            turned = quaternion_product(state[..., entries], NO_TURN + change[..., entries])
            later[..., entries] = turned / np.linalg.norm(turned, axis=-1, keepdims=True)
        return later

    @property
    def _quaternion_entries(self) -> list[slice]:
        return [slice(at, at + 4) for at in self.quaternions]


PLAIN = View()
