"""Gaussian noise on what is measured of a state."""

from dataclasses import dataclass, replace

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.signals import WHOLE_STATE
from safeshift.core.task import Task


@dataclass(frozen=True, eq=False)
class Sensors:
    noise: np.ndarray
    """The standard deviation for each entry of the state."""
    rng: np.random.Generator

    def read(self, state: np.ndarray) -> np.ndarray:
        """Commands may follow the state, and are exact."""
        noise = np.pad(self.noise, (0, state.shape[-1] - len(self.noise)))
        return state + noise * self.rng.standard_normal(state.shape) if noise.any() else state

    def record(self, episodes: Episodes, task: Task) -> Episodes:
        """Episodes as a logger would hold them: one reading for each instant, and scored from the readings."""
        steps = episodes.steps
        if not self.noise.any():
            return episodes
        next_state = self.read(steps.next_state)
        state = np.roll(next_state, 1, axis=0)
        state[episodes.first_rows] = self.read(steps.state[episodes.first_rows])
        score = task.score(state, steps.action, next_state, signals=steps.logged_signals)
        return Episodes(
            steps._replace(state=state, next_state=next_state, reward=score.reward, limit_costs=score.limit_costs)
        )

    def fitted_to(self, task: Task) -> Task:
        """The task, with a state that is read through these."""
        return replace(task, noise={**task.noise, WHOLE_STATE: self.noise}) if self.noise.any() else task
