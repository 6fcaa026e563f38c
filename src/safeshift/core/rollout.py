"""Running a task in a simulator: whole episodes for judging, and an endless fleet for training."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from safeshift.core.delay import none_pending, passed_on
from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.protocols import Simulator, for_rows
from safeshift.core.task import Task


def advance(
    task: Task,
    simulator: Simulator,
    state: np.ndarray,
    action: np.ndarray,
    clock: np.ndarray,
    applied: np.ndarray | None = None,
) -> Transitions:
    """One scored step of episodes that have each run for `clock` steps. Under a delay, another action is `applied`."""
    next_state, diverged = simulator.step(state, action if applied is None else applied)
    reward, cost, terminated = task.score(state, action, next_state, diverged)
    return Transitions(state, action, next_state, reward, cost, terminated, clock + 1 >= task.horizon, diverged)


def steps_of(
    task: Task, simulator: Simulator, act: Callable[[np.ndarray], np.ndarray], starts: np.ndarray
) -> Iterator[tuple[np.ndarray, Transitions]]:
    """One episode from each of `starts`, a step at a time: the indices of those that still run, and their step."""
    state, running, world, clock = starts, np.arange(len(starts)), simulator, 0
    pending = none_pending(task.delay, len(starts), simulator.actions.size)
    while len(running):
        applied, pending = passed_on(pending, action := act(state), task.delay)
        step = advance(task, world, state, action, np.full(len(state), clock), applied)
        yield running, step
        going_on, clock = ~step.ended, clock + 1
        state, running, pending = step.next_state[going_on], running[going_on], pending[:, going_on]
        if not going_on.all():
            world = for_rows(simulator, running, len(starts))


def run_episodes(
    task: Task, simulator: Simulator, act: Callable[[np.ndarray], np.ndarray], starts: np.ndarray
) -> Episodes:
    """One whole episode from each of `starts`, in that order."""
    owners, steps = zip(*steps_of(task, simulator, act, starts), strict=True)
    return Episodes(Transitions.join(steps).select(np.argsort(np.concatenate(owners), kind="stable")))


class Outcome(NamedTuple):
    """Undiscounted figures of an episode, or their means over several."""

    episode_return: float
    cost: float
    length: float
    failed: float


class Fleet:
    """Parallel episodes that restart as they end, with a record of the latest whole ones.

    The first `explorers` members start from random rows of `waypoints` and not from the task's start.
    Their episodes teach the learner, but are left out of the record.
    """

    memory = ("state", "_clock", "_totals", "_whole", "_recent", "_pending")

    def __init__(
        self,
        task: Task,
        simulator: Simulator,
        size: int,
        rng: np.random.Generator,
        waypoints: np.ndarray | None = None,
        explorers: int = 0,
        explorer_horizon: int = 100,
    ) -> None:
        self.task, self.simulator, self.size = task, simulator, size
        self._rng, self._waypoints, self._explorer_horizon = rng, waypoints, explorer_horizon
        self._explorer = np.arange(size) < explorers
        self._recent, self._most_recent = np.empty((0, len(Outcome._fields))), max(size - explorers, 16) * 3 // 4
        self._totals = np.zeros((size, 2))
        self._clock = np.zeros(size, int)
        self.state = np.zeros((size, simulator.state_size))
        self._pending = none_pending(task.delay, size, simulator.actions.size)
        self._restart(np.ones(size, bool))
        # Staggered clocks spread the episodes' ends, so that measured cost arrives steadily.
        self._clock = rng.integers(self._clock, task.horizon)
        self._whole = (self._clock == 0) & ~self._explorer

    def propose(self, action: np.ndarray) -> Transitions:
        """The step that `action` would make. A method may relabel it before `commit`."""
        applied, _ = passed_on(self._pending, action, self.task.delay)
        return advance(self.task, self.simulator, self.state, action, self._clock, applied)

    def commit(self, step: Transitions) -> None:
        self._totals += np.stack([step.reward, step.cost], axis=1)
        self._clock += 1
        _, self._pending = passed_on(self._pending, step.action, self.task.delay)
        self.state = step.next_state.copy()
        ended = step.ended
        if not ended.any():
            return
        failed = step.failed(self.task.ending_is_success)
        outcomes = np.column_stack([self._totals, self._clock, failed])[ended & self._whole]
        self._recent = np.vstack([self._recent, outcomes])[-self._most_recent :]
        self._whole |= ended & ~self._explorer
        self._restart(ended)

    def recent(self) -> Outcome | None:
        """Means over the latest whole episodes; None until one has ended."""
        return Outcome(*np.mean(self._recent, axis=0).tolist()) if len(self._recent) else None

    def _restart(self, members: np.ndarray) -> None:
        self._totals[members] = 0
        self._clock[members] = 0
        self._pending[:, members] = np.nan
        self.state[members] = self.task.start(self._rng, int(members.sum()))
        explorers = members & self._explorer
        if self._waypoints is not None and explorers.any():
            self.state[explorers] = self._rng.choice(self._waypoints, explorers.sum())
            self._clock[explorers] = max(0, self.task.horizon - self._explorer_horizon)
