"""DASaR's discriminator as a bonus for on-policy training, which keeps the policy where the logs are."""

from functools import partial

import jax
import numpy as np

from safeshift.core.episodes import Transitions
from safeshift.core.protocols import Array
from safeshift.core.views import View
from safeshift.models.discriminator import Discriminator
from safeshift.models.inverse_dynamics import motion
from safeshift.nets.adam import Trainable
from safeshift.nets.mlp import MLP
from safeshift.nets.scaling import Scaler

UPDATES_PER_ROLLOUT = 8


class TrustRegion:
    memory = ("_net",)

    def __init__(
        self,
        discriminator: Discriminator,
        weight: float,
        logged: Transitions,
        view: View,
        rng: np.random.Generator,
    ) -> None:
        self._discriminator, self._weight, self._view, self._rng = discriminator, weight, view, rng
        pairs = motion(logged.state, logged.next_state, view)
        self._scaler = Scaler.fit(pairs)
        self._logged = jax.device_put(self._scaler(pairs))
        self._net = discriminator.init(rng, self._scaler.size)

    def bonus(self, steps: Transitions) -> np.ndarray:
        """Learns to tell these steps from the logged ones, and pays for those that look logged."""
        features = self._scaler(motion(steps.state, steps.next_state, self._view))
        self._net, bonus = _adapt(self._discriminator, self._net, features, self._logged, self._rng.integers(2**31))
        return self._weight * np.asarray(bonus)


@partial(jax.jit, static_argnums=0)
def _adapt(
    discriminator: Discriminator, net: Trainable[MLP], features: Array, logged: Array, seed: int
) -> tuple[Trainable[MLP], Array]:
    def step(net: Trainable[MLP], key: Array) -> tuple[Trainable[MLP], None]:
        return discriminator.update(net, features.reshape(-1, features.shape[-1]), logged, key), None

    net, _ = jax.lax.scan(step, net, jax.random.split(jax.random.key(seed), UPDATES_PER_ROLLOUT))
    return net, discriminator.bonus(net.parameters, features)
