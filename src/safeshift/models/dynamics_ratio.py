"""How much likelier a step is on the real system than in the simulator, by DARC's two classifiers."""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from safeshift.core.episodes import Transitions
from safeshift.core.protocols import Array
from safeshift.core.views import View
from safeshift.models.discriminator import Discriminator
from safeshift.models.inverse_dynamics import motion
from safeshift.nets.adam import Trainable, trainable
from safeshift.nets.mlp import MLP


def step_features(steps: Transitions, view: View) -> np.ndarray:
    """The action, the state, and last the change of state."""
    return np.concatenate([steps.action, motion(steps.state, steps.next_state, view)], axis=-1)


class Classifiers(eqx.Module):
    """Logits of "real" given (s, a), and given (s, a, s'). The second is the first plus the log ratio."""

    pair: MLP
    log_ratio: MLP

    def __call__(self, features: Array) -> Array:
        pair = self.pair(features[..., : len(self.pair.weights[0])])
        return jnp.concatenate([pair, pair + self.log_ratio(features)], axis=-1)


class DynamicsRatio(eqx.Module):
    settings: Discriminator = eqx.field(static=True)
    classifiers: Trainable[Classifiers]
    logged: Array
    """Standardised features."""

    @staticmethod
    def untrained(settings: Discriminator, logged: Array, state_size: int, rng: np.random.Generator) -> DynamicsRatio:
        pair, whole = (settings.init(rng, size).parameters for size in (logged.shape[1] - state_size, logged.shape[1]))
        return DynamicsRatio(settings, trainable(Classifiers(pair, whole)), logged)

    def updated(self, simulated: Array, key: Array) -> Self:
        return replace(self, classifiers=self.settings.update(self.classifiers, simulated, self.logged, key))

    def __call__(self, features: Array) -> Array:
        """ln p_real(s' | s, a) - ln p_simulator(s' | s, a), within the settings' limit."""
        limit = self.settings.logit_limit
        return self.classifiers.parameters.log_ratio(features)[..., 0].clip(-limit, limit)
