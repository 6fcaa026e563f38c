"""Parallel episodes that restart as they end, to train in."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from safeshift.core.episodes import Transitions
from safeshift.core.protocols import Simulator
from safeshift.core.rollout import Move, Rollout, Situation
from safeshift.core.stretches import means_by_stretch, stretches_of
from safeshift.core.task import Task

RETRY_SHARE = 0.85
SHARPNESS = 8
"""A step counts as a near miss by this power of its pressure."""


class Outcome(NamedTuple):
    """Means over some whole episodes. All are undiscounted."""

    episode_return: float
    costs: np.ndarray
    length: float
    failed: float
    near_misses: np.ndarray
    """For each limit, a smooth bound on the share of episodes over its budget: each of those counts in full."""


class Fleet:
    """It keeps a record of the latest whole episodes, but for those of its first `explorers` members.

    If there are `waypoints`, the explorers start from random rows of them and not from the task's start.
    """

    memory: tuple[str, ...] = ("now", "_totals", "_whole", "_recent", "_outset", "_troubled")

    def __init__(
        self,
        task: Task,
        simulator: Simulator,
        size: int,
        rng: np.random.Generator,
        waypoints: np.ndarray | None = None,
        explorers: int = 0,
        explorer_horizon: int = 100,
        retries: bool = False,
    ) -> None:
        self.task, self.size, self.rollout = task, size, Rollout(task, simulator, rng)
        self._rng, self._waypoints, self._explorer_horizon = rng, waypoints, explorer_horizon
        self._explorer, self._retries = np.arange(size) < explorers, retries
        self._totals = np.zeros((size, 1 + 2 * len(task.limits)))
        self._recent, self._most_recent = np.empty((0, 3 + 2 * len(task.limits))), max(size - explorers, 16) * 3 // 4
        self._stretches = np.empty((0, len(task.limits)), int)
        if task.commanded_thresholds:
            self.memory += ("_stretches",)
            self._most_recent *= 2  # each stretch gets only a part of them
        now = self._fresh(np.ones(size, bool))
        # Staggered clocks spread the episodes' ends, so that measured cost arrives steadily.
        self.now = now._replace(clock=rng.integers(now.clock, task.horizon))
        self._whole = (self.now.clock == 0) & ~self._explorer
        self._outset, self._troubled = self.now, np.zeros(size, bool)

    @property
    def simulator(self) -> Simulator:
        return self.rollout.simulator

    @simulator.setter
    def simulator(self, simulator: Simulator) -> None:
        self.rollout = replace(self.rollout, simulator=simulator)

    def propose(self, action: np.ndarray) -> Move:
        """The move that `action` would make. A method may relabel it before `commit`."""
        return self.rollout.advance(self.now, action)

    def commit(self, move: Move) -> None:
        step, before, self.now = move.step, self.now, move.following
        assert step.pressure is not None
        shares = step.limit_costs / self.task.terms.max_step_costs
        near = np.maximum(shares, np.minimum(step.pressure, 1) ** SHARPNESS)
        self._totals += np.column_stack([step.reward, step.limit_costs, near])
        if step.ended.any():
            self._restart(step, before.commands)
        if self._retries:
            self._retry(step, step.ended | (self.now.commands != before.commands).any(axis=1))

    def _retry(self, step: Transitions, over: np.ndarray) -> None:
        """An explorer that met a cost mostly goes back to where it got its command, so rare trouble is seen often."""
        self._troubled |= self._explorer & step.limit_costs.any(axis=1)
        if over.any():
            again = over & self._troubled & (self._rng.random(self.size) < RETRY_SHARE)
            self.now = self.now.replaced(again, self._outset.select(again))
            self._outset, self._troubled[over] = self._outset.replaced(over, self.now.select(over)), False

    def _restart(self, step: Transitions, commands: np.ndarray) -> None:
        ended = step.ended
        outcomes = np.column_stack([self._totals, self.now.clock, step.failed(self.task.ending_is_success)])
        self._recent = np.vstack([self._recent, outcomes[ended & self._whole]])[-self._most_recent :]
        if self.task.commanded_thresholds:
            latest = stretches_of(self.task, commands[ended & self._whole])
            self._stretches = np.vstack([self._stretches, latest])[-self._most_recent :]
        self._whole |= ended & ~self._explorer
        self._totals[ended] = 0
        self.now = self.now.replaced(ended, self._fresh(ended))

    def recent(self, by_stretch: bool = False) -> Outcome | None:
        """None until a whole episode has ended. With `by_stretch`, costs and near misses have a row for each."""
        if not len(self._recent):
            return None
        terms, means = self.task.terms, self._recent.mean(axis=0).tolist()
        costs, near = np.hsplit(self._recent[:, 1:-2], 2)
        # Bad episodes are too rare to steer by, so those that come close count in part.
        steps = terms.amounts / terms.max_step_costs + 1
        near_misses = np.where(costs > terms.amounts, 1, np.minimum(near / steps, 1) ** np.minimum(steps, 4))
        costs, near_misses = (
            means_by_stretch(each, self._stretches) if by_stretch else each.mean(axis=0)
            for each in (costs, near_misses)
        )
        return Outcome(means[0], costs, means[-2], means[-1], near_misses)

    def _fresh(self, members: np.ndarray) -> Situation:
        state, exploring = self.task.start(self._rng, int(members.sum())), self._explorer[members]
        if self._waypoints is None or not exploring.any():
            return self.rollout.begin(state)
        state = state.copy()
        state[exploring] = self._rng.choice(self._waypoints, exploring.sum())
        late = max(0, self.task.horizon - self._explorer_horizon)
        return self.rollout.begin(state)._replace(clock=np.where(exploring, late, 0))
