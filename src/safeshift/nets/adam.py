"""Adam with a learning rate that is given at each step, so that schedules need no recompilation."""

from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from safeshift.core.protocols import Array

_ADAM = optax.scale_by_adam()


class Trainable[Parameters](NamedTuple):
    """Parameters with their optimiser's state."""

    parameters: Parameters
    moments: Any

    def step(self, gradient: Parameters, rate: Array, weight_decay: float = 0.0) -> Trainable[Parameters]:
        direction, moments = _ADAM.update(gradient, self.moments)
        if weight_decay:
            direction = optax.tree.add_scale(direction, weight_decay, self.parameters)
        return Trainable(optax.tree.add_scale(self.parameters, -rate, direction), moments)


def trainable[Parameters](parameters: Parameters) -> Trainable[Parameters]:
    # Built with NumPy: JAX would compile a program for every array shape.
    shapes = jax.eval_shape(_ADAM.init, parameters)
    return Trainable(parameters, jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes))


def between(ends: tuple[float, float], fraction: Array) -> Array:
    """A linear schedule's value when `fraction` of the run is done."""
    return ends[0] + (ends[1] - ends[0]) * fraction
