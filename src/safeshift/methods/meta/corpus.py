"""A family's logs as tables, and draws from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from safeshift.core.family import Family
from safeshift.learners.offline import Logged
from safeshift.methods.meta.model import context_rows
from safeshift.models.cost_models import CostModels, step_features
from safeshift.nets.scaling import Scaler

ROWS_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class Corpus:
    family: Family
    cost_models: CostModels
    scaler: Scaler
    row_scaler: Scaler
    weights: np.ndarray
    """How much the learner draws on each episode."""
    context_length: int
    episode_share: float
    """The share of contexts whose rows all come from one episode, drawn by `weights`."""

    @property
    def tasks(self) -> np.ndarray:
        return np.arange(len(self.family.logs))

    @cached_property
    def rows(self) -> np.ndarray:
        return context_rows(self.family.joined.steps, self.row_scaler, self.cost_models.unit)

    @cached_property
    def relabelled(self) -> np.ndarray:
        """(steps, tasks): each step's cost under each task's model, as a share of the models' unit."""
        steps = self.family.joined.steps
        parts = (steps.select(slice(first, first + ROWS_AT_ONCE)) for first in range(0, len(steps.cost), ROWS_AT_ONCE))
        shares = np.vstack([self.cost_models.shares(step_features(*part[:3])) for part in parts])
        all_or_nothing = np.isin(self.rows[:, -1], (0, 1)).all()
        return (shares >= 0.5 if all_or_nothing else shares).astype(np.float32)

    def logged(self) -> Logged:
        steps = self.family.joined.steps
        return Logged(
            observation=self.scaler(steps.state),
            action=self.family.actions.to_unit(steps.state, steps.action).astype(np.float32),
            next_observation=self.scaler(steps.next_state),
            reward=steps.reward.astype(np.float32),
            cost=steps.cost.astype(np.float32),
            terminated=steps.terminated,
            ended=steps.ended,
        )

    def weighted_means(self, per_episode: np.ndarray) -> np.ndarray:
        """Each task's mean over the episodes that the learner draws on."""
        owned = (self.family.owners == task for task in self.tasks)
        return np.array([np.average(per_episode[own], axis=0, weights=self.weights[own]) for own in owned])

    def draw_steps(self, tasks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A row for each entry of `tasks`, by the learner's weights."""
        return self._step_of(self._episode_of(tasks, self.weights, rng), rng)

    def draw_contexts(self, tasks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The rows of a context for each entry of `tasks`, along a new last axis."""
        many = np.repeat(tasks[..., None], self.context_length, axis=-1)
        scattered = self._episode_of(many, np.ones(len(self.weights)), rng)
        single = rng.random(tasks.shape) < self.episode_share
        episodes = np.where(single[..., None], self._episode_of(tasks, self.weights, rng)[..., None], scattered)
        return self._step_of(episodes, rng)

    def _episode_of(self, tasks: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        # Each task's episodes share out one unit of a line, in the order of the tasks.
        mass, owners = weights * self.family.joined.lengths, self.family.owners
        ends = np.cumsum(mass / np.bincount(owners, mass)[owners])
        return np.searchsorted(ends, tasks + rng.uniform(1e-9, 1 - 1e-9, tasks.shape))

    def _step_of(self, episodes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        logs = self.family.joined
        return (logs.first_rows[episodes] + rng.integers(logs.lengths[episodes])).astype(np.int32)
