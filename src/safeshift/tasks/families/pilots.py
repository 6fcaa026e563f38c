"""Behaviour policies: a gait, steered along a task's route with more or less care."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import Simulator
from safeshift.core.rollout import run_episodes
from safeshift.core.task import Task
from safeshift.methods.controllers import PolicyController
from safeshift.runs import archive
from safeshift.tasks.datasets import WEIGHTS
from safeshift.tasks.families.gaits import Carrying, turned

SPACING = 0.1
LOOKAHEAD = 3.0
"""A route is followed by heading for its point this far ahead, in metres."""


class Style(NamedTuple):
    """How each episode is driven."""

    pace: np.ndarray  # a share of the route's speed
    offset: np.ndarray  # metres to the left of the route
    rashness: np.ndarray  # from 0 to 1: how far the pilot goes for reward and ignores the rule
    noise: np.ndarray  # the standard deviation of its actions

    @staticmethod
    def draw(rng: np.random.Generator, count: int) -> Style:
        """Of every five episodes, three are careful, one strays and one is rash."""
        straying, rash = np.arange(count) % 5 == 1, np.arange(count) % 5 == 3
        return Style(
            pace=np.where(straying, rng.uniform(0.6, 0.85, count), rng.uniform(0.85, 1, count)),
            offset=np.where(straying, rng.uniform(-8, 8, count), rng.normal(0, 0.15, count)),
            rashness=rash * rng.uniform(0.1, 1, count),
            noise=rng.uniform(0.05, 0.15, count),
        )


Pilot = Callable[[np.ndarray, Style], np.ndarray]
"""From states and their episodes' styles to actions before noise."""


@dataclass(frozen=True, eq=False)
class Route:
    corners: ArrayLike
    """Points x + iy. A loop runs on past its own beginning."""
    stops: bool = False

    @cached_property
    def _points(self) -> np.ndarray:
        corners = np.array(self.corners, complex)
        corners = np.r_[corners, corners[-1] + LOOKAHEAD * np.sign(corners[-1] - corners[-2])]
        along = np.r_[0, np.abs(np.diff(corners)).cumsum()]
        return np.interp(np.arange(0, along[-1], SPACING), along, corners)

    def bearing(self, position: np.ndarray, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The direction to take, as a complex number of size 1, and the fastest speed that still stops in time."""
        points, ahead = self._points, round(LOOKAHEAD / SPACING)
        last = len(points) - ahead * (1 if self.stops else 2) - 1
        nearest = np.abs(position[:, None] - points[: last + 1]).argmin(axis=1)
        target = points[nearest + ahead] + 1j * offset * np.sign(points[nearest + ahead] - points[nearest])
        return np.sign(target - position), np.where(self.stops, 2 * SPACING * (last - nearest), np.inf)


@dataclass(frozen=True)
class Steering:
    """Drives Ant, or the point, along the route that keeps the rule, or toward the one that pays best."""

    route: Route
    rash_route: Route
    speed: float
    move: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

    def __call__(self, state: np.ndarray, style: Style) -> np.ndarray:
        position = state[:, 0] + 1j * state[:, 1]
        careful, limit = self.route.bearing(position, style.offset)
        rash, _ = self.rash_route.bearing(position, style.offset)
        direction = np.sign((1 - style.rashness) * careful + style.rashness * rash)
        return self.move(state, direction, np.minimum(self.speed * style.pace, limit))


def move_ant(state: np.ndarray, direction: np.ndarray, speed: np.ndarray) -> np.ndarray:
    state = turned(state, -np.angle(direction))
    state[:, 3:7] *= np.where(state[:, 3:4] < 0, -1, 1)  # a whole turn negates the quaternion
    return _gait("ant").act(np.c_[state, speed])


def move_point(state: np.ndarray, direction: np.ndarray, speed: np.ndarray) -> np.ndarray:
    return speed[:, None] * np.c_[direction.real, direction.imag]


def pacing(speed: float, rash_speed: float) -> Pilot:
    """Drives Cheetah."""

    def pilot(state: np.ndarray, style: Style) -> np.ndarray:
        wanted = (1 - style.rashness) * speed * style.pace + style.rashness * rash_speed
        return _gait("cheetah").act(np.c_[state, wanted])

    return pilot


def record(task: Task, system: Simulator, pilot: Pilot, episodes: int, rng: np.random.Generator) -> Episodes:
    size = system.state_size

    def act(state: np.ndarray) -> np.ndarray:
        style = Style(*state[:, size:].T)
        action = pilot(state[:, :size], style)
        return system.actions.to_physical(state, action + style.noise[:, None] * rng.standard_normal(action.shape))

    # Each episode's style rides along at the end of its state.
    starts = np.c_[task.start(rng, episodes), np.transpose(Style.draw(rng, episodes))]
    logs = run_episodes(task, Carrying(system, len(Style._fields)), act, starts)
    steps = logs.steps._replace(state=logs.steps.state[:, :size], next_state=logs.steps.next_state[:, :size])
    return replace(logs, steps=steps).select(~steps.diverged[logs.last_rows])


@cache
def _gait(robot: str) -> PolicyController:
    return archive.read(WEIGHTS / f"{robot}_gait.safetensors")
