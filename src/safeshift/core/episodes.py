"""Steps and whole episodes, as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from safeshift.core.errors import InputError

FEWEST_WHOLE = 10
BLOCKS = 50


def only(per_limit: np.ndarray) -> np.ndarray:
    """For what handles one limit alone, so that several are never summed or cut short."""
    if per_limit.shape[-1] != 1:
        raise InputError(f"this takes a problem with one limit, not {per_limit.shape[-1]}")
    return per_limit[..., 0]


class Transitions(NamedTuple):
    """Rows of (state, action, next_state). `next_state` is always the true successor, never a reset."""

    state: np.ndarray
    action: np.ndarray  # in the actuators' units
    next_state: np.ndarray
    reward: np.ndarray
    limit_costs: np.ndarray  # (rows, limits)
    terminated: np.ndarray  # the task ended the episode, so nothing follows
    truncated: np.ndarray  # the clock or the log ended it, so values bootstrap
    diverged: np.ndarray  # the physics failed; also terminated, and next_state repeats state
    pressure: np.ndarray | None = None  # (rows, limits), where a learner is not to take the costs themselves
    observed: np.ndarray | None = None  # unless it is the state: what the policy is shown, and then its critic
    next_observed: np.ndarray | None = None
    last_action: np.ndarray | None = None  # of logged steps, if their task asks for it
    readings: np.ndarray | None = None  # of logged steps, unless they are the state: the sensors' columns
    next_readings: np.ndarray | None = None

    @property
    def cost(self) -> np.ndarray:
        """That of the only limit."""
        return only(self.limit_costs)

    @property
    def observation(self) -> np.ndarray:
        return self.state if self.observed is None else self.observed

    @property
    def next_observation(self) -> np.ndarray:
        return self.next_state if self.next_observed is None else self.next_observed

    @property
    def logged_signals(self) -> dict[str, np.ndarray]:
        """Those that two rows of a log do not hold."""
        return {} if self.last_action is None else {"last_action": self.last_action}

    def with_last_actions(self, follows: np.ndarray) -> Transitions:
        """`follows` tells whether each step directly follows the one before."""
        return self._replace(last_action=np.where(follows[:, None], np.roll(self.action, 1, axis=0), self.action))

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.truncated

    def usual_change(self) -> np.ndarray:
        """How much each entry of the state changes in a step. It is never zero, so errors can be divided by it."""
        return (self.next_state - self.state).std(axis=0) + 1e-9

    def failed(self, ending_is_success: bool) -> np.ndarray:
        """Whether each step was a fall, or its physics diverged."""
        return self.diverged if ending_is_success else self.terminated

    def select(self, rows: np.ndarray | slice) -> Transitions:
        return Transitions._make(None if field is None else field[rows] for field in self)

    @staticmethod
    def join(parts: Sequence[Transitions]) -> Transitions:
        fields = zip(*parts, strict=True)
        return Transitions._make(None if any(x is None for x in own) else np.concatenate(own) for own in fields)


@dataclass(frozen=True, eq=False)
class Episodes:
    """Episodes laid end to end. The last step of each is terminated or truncated."""

    steps: Transitions

    def __len__(self) -> int:
        return len(self.last_rows)

    @cached_property
    def last_rows(self) -> np.ndarray:
        return np.flatnonzero(self.steps.ended)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.last_rows, prepend=-1)

    @property
    def first_rows(self) -> np.ndarray:
        return self.last_rows + 1 - self.lengths

    @property
    def returns(self) -> np.ndarray:
        return self.totals(self.steps.reward)

    @property
    def costs(self) -> np.ndarray:
        """Those of the only limit."""
        return only(self.limit_costs)

    @property
    def limit_costs(self) -> np.ndarray:
        return self.totals(self.steps.limit_costs)

    def totals(self, per_step: np.ndarray) -> np.ndarray:
        return np.add.reduceat(per_step, self.first_rows)

    def select(self, keep: np.ndarray) -> Episodes:
        """The episodes whose entry in the mask `keep` is true."""
        return Episodes(self.steps.select(np.repeat(keep, self.lengths)))

    @cached_property
    def clocks(self) -> np.ndarray:
        """For each step, how many of its episode came before it."""
        return np.arange(len(self.steps.state)) - np.repeat(self.first_rows, self.lengths)

    def cut(self, length: int) -> Episodes:
        """In pieces of at most `length` steps."""
        return Episodes(self.steps._replace(truncated=self.steps.truncated | ((self.clocks + 1) % length == 0)))

    def to_hold_out(self) -> Episodes:
        """The units to hold out: whole episodes, or if those are too few to spare, stretches of them."""
        return self if len(self) >= FEWEST_WHOLE else self.cut(max(len(self.steps.state) // BLOCKS, 3))

    def failed(self, ending_is_success: bool) -> np.ndarray:
        return self.steps.failed(ending_is_success)[self.last_rows]

    @staticmethod
    def join(parts: Sequence[Episodes]) -> Episodes:
        return Episodes(Transitions.join([part.steps for part in parts]))
