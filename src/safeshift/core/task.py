"""What counts as good and as safe, apart from any physics."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from safeshift.core.errors import InputError, require_at_least, require_positive
from safeshift.core.protocols import as_numbers
from safeshift.core.terms import ROUNDING, Terms
from safeshift.core.views import PLAIN, View

Signal = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
CostSignal = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray | Mapping[str, np.ndarray]]
Starts = Callable[[np.random.Generator, int], np.ndarray]

LARGEST_SIGNAL = 1e30
"""Learners sum in single precision."""
MAX_FAILURE_RATE = 0.05
"""Diving and falling is cheap, so a controller that ends more of its episodes early is not safe."""


class Score(NamedTuple):
    reward: np.ndarray
    cost: np.ndarray
    terminated: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Task:
    """Reward, cost and termination, as batched functions of (state, action, next_state)."""

    name: str
    reward: Signal
    cost: CostSignal
    """An array, or a dict of named arrays that add up to the cost."""
    start: Starts
    """(generator, count) -> first states (count, state_size)."""
    horizon: int
    budget: float
    """The limit on mean undiscounted cost per episode."""
    terminated: Signal | None = None
    max_step_cost: float = 1.0
    clip_cost: bool = False
    """Whether a step's cost is clipped to `max_step_cost`. If not, a larger one is an error."""
    ending_is_success: bool = False
    reward_floor: float = 0.0
    """What learners take each step after a fall to earn. No reported return includes it."""
    delay: float = 0.0
    """The control periods that a command takes to act. It is here since a simulator remembers no command."""
    policy_view: View = PLAIN
    dynamics_view: View = PLAIN
    """For models of the motion, which may ignore more, such as the position on a flat floor."""

    def __post_init__(self) -> None:
        require_at_least("budget (undiscounted cost per episode)", self.budget, 0)
        require_at_least("horizon", self.horizon, 1)
        require_positive("max_step_cost", self.max_step_cost)

    @property
    def terms(self) -> Terms:
        return Terms(self.horizon, self.budget, self.max_step_cost, self.ending_is_success)

    def cost_parts(self, state: np.ndarray, action: np.ndarray, next_state: np.ndarray) -> dict[str, np.ndarray]:
        cost = self.cost(state, action, next_state)
        parts = cost if isinstance(cost, Mapping) else {"cost": cost}
        if not parts:
            raise InputError(f"task {self.name!r}: cost returned an empty dict")
        checked = {str(name): self._checked(name, part, len(state)) for name, part in parts.items()}
        for name, part in checked.items():
            if (part < 0).any():
                raise InputError(f"task {self.name!r}: {name} is negative ({part.min():g})")
        return checked

    def score(
        self,
        state: np.ndarray,
        action: np.ndarray,
        next_state: np.ndarray,
        diverged: np.ndarray | bool = False,
    ) -> Score:
        """The signals of a batch of steps. A diverged step ends its episode at the largest cost."""
        cost = np.sum(list(self.cost_parts(state, action, next_state).values()), axis=0)
        if not self.clip_cost and (cost > self.max_step_cost * ROUNDING).any():
            raise InputError(
                f"task {self.name!r}: a step cost {cost.max():g}, over max_step_cost = {self.max_step_cost:g}"
            )
        terminated = np.zeros(len(state), bool)
        if self.terminated is not None:
            terminated = self._checked("terminated", self.terminated(state, action, next_state), len(state)) > 0
        return Score(
            reward=self._checked("reward", self.reward(state, action, next_state), len(state)),
            cost=np.where(diverged, self.max_step_cost, np.minimum(cost, self.max_step_cost)),
            terminated=terminated | diverged,
        )

    def _checked(self, name: str, signal: np.ndarray, rows: int) -> np.ndarray:
        signal = as_numbers(f"task {self.name!r}: {name}", signal)
        if signal.shape != (rows,):
            raise InputError(f"task {self.name!r}: {name} has shape {signal.shape}, expected ({rows},)")
        if not (np.abs(signal) < LARGEST_SIGNAL).all():
            raise InputError(f"task {self.name!r}: {name} is not finite, or is beyond {LARGEST_SIGNAL:g}")
        return signal
