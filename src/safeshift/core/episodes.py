"""Steps and whole episodes, as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

FEWEST_WHOLE = 10
BLOCKS = 50


class Transitions(NamedTuple):
    """Rows of (state, action, next_state). `next_state` is always the true successor, never a reset."""

    state: np.ndarray
    action: np.ndarray  # in the actuators' units
    next_state: np.ndarray
    reward: np.ndarray
    cost: np.ndarray
    terminated: np.ndarray  # the task ended the episode, so nothing follows
    truncated: np.ndarray  # the clock or the log ended it, so values bootstrap
    diverged: np.ndarray  # the physics failed; also terminated, and next_state repeats state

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
        return Transitions(*(field[rows] for field in self))

    @staticmethod
    def join(parts: Sequence[Transitions]) -> Transitions:
        return Transitions(*map(np.concatenate, zip(*parts, strict=True)))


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
        return self.totals(self.steps.cost)

    def totals(self, per_step: np.ndarray) -> np.ndarray:
        return np.add.reduceat(per_step, self.first_rows)

    def select(self, keep: np.ndarray) -> Episodes:
        """The episodes whose entry in the mask `keep` is true."""
        return Episodes(self.steps.select(np.repeat(keep, self.lengths)))

    @property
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
