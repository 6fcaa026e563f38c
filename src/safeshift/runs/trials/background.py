"""What a run knows of its robot, to hold trials against."""

from dataclasses import dataclass

import numpy as np

from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.layout import Layout
from safeshift.core.protocols import ActionRange
from safeshift.core.task import Task
from safeshift.core.terms import Terms
from safeshift.runs.trials.pool import Pool
from safeshift.runs.trials.sensors import Model

NEAR_START = 0.1
"""As a share of each entry's spread over all steps."""


@dataclass(frozen=True, eq=False)
class Background:
    terms: Terms
    layout: Layout
    actions: ActionRange
    task: Task | None = None
    """None if the files have their own rewards and costs."""
    model: Model | None = None
    logs: Episodes | None = None
    """Those of training."""
    sound: Transitions | None = None
    """Steps with no faulty reading: logged or simulated ones."""
    starts: np.ndarray | None = None
    winding: tuple[int, ...] = ()
    """The angles whose whole turns the task may count, since the logs of training never wrapped them."""
    knows_period: bool = True

    def at_start(self, pool: Pool) -> np.ndarray:
        """Whether each step begins where trials do. With no period to count steps by, any of them may."""
        state = pool.steps.state
        if not self.knows_period or not len(state):
            return np.ones(len(state), bool)
        starts = state[pool.edges[:-1][np.diff(pool.edges) > 0]]
        if self.starts is not None:
            starts = np.vstack([starts, self.starts])
        margin = NEAR_START * state.std(axis=0)
        return ((starts.min(axis=0) - margin <= state) & (state <= starts.max(axis=0) + margin)).all(axis=1)
