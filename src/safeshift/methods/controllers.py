"""What methods make: functions from an observation, which in the simplest case is the state, to an action."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np

from safeshift.core.errors import InputError
from safeshift.core.observation import FULL_STATE, Observer
from safeshift.core.protocols import ActionRange, Array, Simulator, as_numbers
from safeshift.learners.progress import Snapshot
from safeshift.models.inverse_dynamics import InverseDynamics
from safeshift.nets.policy import Policy
from safeshift.nets.scaling import Scaler


class CheckedController(ABC):
    """Refuses states that would give a meaningless action."""

    state_size: int

    def reset(self) -> None:  # noqa: B027
        """At the start of each episode. This one has nothing to forget."""

    def act(self, state: np.ndarray) -> np.ndarray:
        state = as_numbers("state", state)
        if state.ndim not in (1, 2) or state.shape[-1] != self.state_size:
            size = self.state_size
            raise InputError(f"state has shape {state.shape}, expected ({size},) or (batch, {size})")
        if not np.isfinite(state).all():
            raise InputError(f"state entry {np.argwhere(~np.isfinite(state))[0].tolist()} is not finite")
        return self._act(state) if state.ndim == 2 else self._act(state[None])[0]

    @abstractmethod
    def _act(self, state: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class PolicyController(CheckedController):
    """A policy's most likely action."""

    state_size: int
    scaler: Scaler
    policy: Policy
    actions: ActionRange

    @staticmethod
    def of(snapshot: Snapshot, simulator: Simulator, observer: Observer = FULL_STATE) -> PolicyController:
        policy = jax.device_get(snapshot.policy)
        return PolicyController(observer.size(simulator), snapshot.scaler, policy, observer.action_range(simulator))

    def _act(self, state: np.ndarray) -> np.ndarray:
        return self.answer(state)

    def answer(self, observation: Array) -> Array:
        """For a batch, unchecked."""
        # In double precision, or rounding would set a strong actuator's action apart from the exported one's.
        return self.actions.to_physical(observation, self._mode(self.scaler(observation, np.float64)))

    @cached_property
    def _mode(self) -> Callable[[np.ndarray], np.ndarray]:
        """Bound once, since Equinox takes longer to bind it than it takes to run."""
        return self.policy.mode


@dataclass(frozen=True)
class Exploring:
    """A policy that acts with its exploration noise."""

    base: PolicyController
    rng: np.random.Generator

    def act(self, state: np.ndarray) -> np.ndarray:
        noise = self.rng.standard_normal((len(state), self.base.actions.size))
        return self.base.actions.to_physical(state, self.base.policy.explore(self.base.scaler(state), noise))


@dataclass(frozen=True, eq=False)
class InverseController(CheckedController):
    """DASaR's Algorithm 2: act in the simulator, then ask which real action makes the same move."""

    planner: PolicyController
    simulator: Simulator
    inverse: InverseDynamics

    @property
    def state_size(self) -> int:  # type: ignore[override]
        return self.planner.state_size

    def _act(self, state: np.ndarray) -> np.ndarray:
        # The planner's observation ends with the state, if it is not just that.
        planned, state = self.planner.act(state), state[:, -self.simulator.state_size :]
        next_state, diverged = self.simulator.step(state, planned)
        # A diverged step names no move to copy, so the policy's own action is the best that is left.
        return np.where(diverged[:, None], planned, self.inverse(state, planned, next_state)[0])
