"""What a run knows of its robot, to hold trials against."""

from dataclasses import dataclass

import numpy as np

from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.layout import Layout
from safeshift.core.protocols import ActionRange
from safeshift.core.task import Task
from safeshift.core.terms import Terms
from safeshift.data.copies import rounding
from safeshift.data.ticks import SAME_RATE
from safeshift.problems.rows import Measured, Rows
from safeshift.runs.trials.pool import Pool
from safeshift.runs.trials.sensors import Model
from safeshift.runs.verdict import ALL_MEASURED

NEAR_START = 0.1
"""As a share of each entry's spread over all steps, and of its range over the starts."""


@dataclass(frozen=True, eq=False)
class Background:
    terms: Terms
    layout: Layout
    """Of a logged row, which stands for the state here."""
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
    period: float | None = None
    """In seconds, if it is known."""
    rows: Rows | None = None
    measured: Measured = ALL_MEASURED
    never_alive: tuple[np.ndarray, ...] = ()
    """The columns of each sensor that was dead all through the logs of training."""

    @property
    def sensors(self) -> slice:
        """The columns of a row that are no commands."""
        return slice(len(self.layout.names) - len(self.layout.held))

    @property
    def _posture(self) -> slice:
        """The columns that tell a start."""
        return self.sensors if self.starts is None else slice(self.starts.shape[1])

    def at_start(self, pool: Pool, runs_on: np.ndarray) -> np.ndarray:
        """Whether each step begins where trials do. With no period to count steps by, any of them may."""
        state = pool.steps.state[:, self._posture]
        if not len(state) or (self.period is None and self.logs is not None):
            return np.ones(len(state), bool)
        starts = state[pool.edges[:-1][(np.diff(pool.edges) > 0) & ~runs_on]]
        return _near(state, starts if self.starts is None else np.vstack([starts, self.starts]), state)

    def at_usual_start(self, states: np.ndarray, pool: Pool) -> np.ndarray:
        """Whether each is like those that training began in, if there are such."""
        if self.starts is None:
            return np.ones(len(states), bool)
        return _near(states[:, self._posture], self.starts, pool.steps.state[:, self._posture])

    def runs_on(self, pool: Pool) -> np.ndarray:
        """Whether each recording begins when and where another ends, and not at a usual start."""
        found, own = np.zeros(len(pool.recordings), bool), np.flatnonzero(np.diff(pool.edges))
        if self.period is None or not len(own):
            return found
        began, ticks = np.array([(pool.recordings[x].began / self.period, pool.recordings[x].ticks) for x in own]).T
        firsts, lasts = pool.steps.state[pool.edges[own]], pool.steps.next_state[pool.edges[own + 1] - 1]
        reach = 4 * pool.steps.usual_change() + 3 * np.abs(lasts - pool.steps.state[pool.edges[own + 1] - 1])
        for later in np.flatnonzero(~self.at_usual_start(firsts, pool)):
            just_before = np.abs(began[later] - began - ticks - 1) <= 1 + SAME_RATE * ticks
            near = np.abs(firsts[later] - lasts[just_before]) <= reach[just_before]
            found[own[later]] = (near[:, self._posture].all(axis=1) & (began[just_before] < began[later])).any()
        return found

    def ends_at_last_row(self, pool: Pool) -> np.ndarray:
        """Whether the task ends each recording at its last row. Rounding must not keep a robot short of its goal."""
        found, own = np.zeros(len(pool.recordings), bool), np.flatnonzero(np.diff(pool.edges))
        if self.task is None or not len(own):
            return found
        steps = pool.steps.select(pool.edges[own + 1] - 1)
        last = np.array([pool.recordings[index].last_state for index in own])
        state = np.where((last == steps.next_state).all(axis=1, keepdims=True), steps.state, steps.next_state)
        if self.terms.ending_is_success:
            blur = np.array([rounding(pool.recordings[index].next_state).min(axis=0) for index in own])
            last += np.clip(last - state, -blur, blur)
        found[own] = self.task.score(state, steps.action, last, signals=steps.logged_signals).terminated
        return found


def _near(states: np.ndarray, starts: np.ndarray, visited: np.ndarray) -> np.ndarray:
    margin = NEAR_START * (visited.std(axis=0) + np.ptp(starts, axis=0))
    return ((starts.min(axis=0) - margin <= states) & (states <= starts.max(axis=0) + margin)).all(axis=1)
