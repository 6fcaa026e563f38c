"""More values like a few logged ones. A controller would learn a hundred by heart, and fail on the next."""

import numpy as np

NEIGHBOURS, COUNT, MOST_COMPARED = 6, 5000, 1000


def scattered(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row is one of `values`, moved toward or away from two of its neighbours.

    A value that is logged many times is its own neighbour, so a choice among modes stays one.
    """
    some = rng.permutation(values)[:MOST_COMPARED]
    squares = np.sum(some**2, axis=1)
    order = (squares - 2 * some @ some.T).argsort(axis=1)
    neighbours, own = order[:, : min(NEIGHBOURS, 1 + len(some) // NEIGHBOURS)], rng.integers(len(some), size=COUNT)
    ways = some[neighbours[own[:, None], rng.integers(neighbours.shape[1], size=(COUNT, 2))]] - some[own, None]
    return some[own] + np.sum(rng.uniform(-1, 1, (COUNT, 2, 1)) * ways, axis=1)
