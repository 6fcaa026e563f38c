"""Gaussian noise on what is measured of a state."""

from dataclasses import dataclass

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import Controller
from safeshift.core.task import Task


@dataclass(frozen=True, eq=False)
class Sensors:
    noise: np.ndarray
    """The standard deviation for each entry of the state."""
    rng: np.random.Generator

    def read(self, state: np.ndarray) -> np.ndarray:
        return state + self.noise * self.rng.standard_normal(state.shape) if self.noise.any() else state

    def record(self, episodes: Episodes, task: Task) -> Episodes:
        """Episodes as a logger would hold them: one reading for each instant, and scored from the readings."""
        steps = episodes.steps
        next_state = self.read(steps.next_state)
        state = np.roll(next_state, 1, axis=0)
        state[episodes.first_rows] = self.read(steps.state[episodes.first_rows])
        reward, cost, _ = task.score(state, steps.action, next_state)
        return Episodes(steps._replace(state=state, next_state=next_state, reward=reward, cost=cost))


@dataclass(frozen=True, eq=False)
class Sensing:
    """A controller that sees the state through sensors."""

    controller: Controller
    sensors: Sensors

    def act(self, state: np.ndarray) -> np.ndarray:
        return self.controller.act(self.sensors.read(state))
