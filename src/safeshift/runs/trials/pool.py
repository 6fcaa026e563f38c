"""The steps of all recordings, end to end and scored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from safeshift.core.episodes import Transitions
from safeshift.core.task import Task
from safeshift.data.recordings import Recording
from safeshift.data.scoring import ROWS_AT_ONCE, scored


@dataclass(frozen=True, eq=False)
class Pool:
    recordings: Sequence[Recording]
    steps: Transitions
    """`terminated` is the task's own word, and not the file's."""
    clock: np.ndarray
    duration: np.ndarray

    @staticmethod
    def of(recordings: Sequence[Recording], task: Task | None) -> Pool:
        """With no `task`, the recordings have their own scores."""
        state, action, next_state, clock, duration = (
            np.concatenate([getattr(each, name) for each in recordings])
            for name in ("state", "action", "next_state", "clock", "duration")
        )
        never, scores = np.zeros(len(clock), bool), np.zeros((len(clock), 2))
        if task is None:
            scores = np.concatenate([each.scores.reshape(-1, 2) for each in recordings])
        steps = Transitions(state, action, next_state, scores[:, 0], scores[:, 1:], never, never, never)
        if task is not None:
            steps = steps._replace(limit_costs=np.zeros((len(clock), len(task.limits))))
            if "last_action" in task.needs:
                steps = steps.with_last_actions(_follows(recordings))
        return Pool(recordings, scored(steps, task) if task and len(clock) else steps, clock, duration)

    @cached_property
    def edges(self) -> np.ndarray:
        return np.cumsum([0, *(len(each.clock) for each in self.recordings)])

    @cached_property
    def follows(self) -> np.ndarray:
        """Whether each step directly follows the one before it."""
        return _follows(self.recordings)

    def rows(self, recording: int) -> slice:
        return slice(self.edges[recording], self.edges[recording + 1])


def _follows(recordings: Sequence[Recording]) -> np.ndarray:
    return np.concatenate([np.diff(each.clock, prepend=-2) == 1 for each in recordings])


def in_parts(function: Callable[..., np.ndarray], *tables: np.ndarray) -> np.ndarray:
    """A batched function of so many rows that its working memory matters."""
    parts = range(0, len(tables[0]), ROWS_AT_ONCE)
    return np.concatenate([function(*(table[first : first + ROWS_AT_ONCE] for table in tables)) for first in parts])
