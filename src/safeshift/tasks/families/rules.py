"""COSTA's six families and a small one of our own: their rewards, their rules, and routes that keep those rules."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from safeshift.core.limits import Cost
from safeshift.core.protocols import Simulator
from safeshift.core.task import Task
from safeshift.core.views import PLAIN, View
from safeshift.sims.point import PointSimulator
from safeshift.tasks import robots
from safeshift.tasks.families.pilots import Pilot, Route, Steering, move_ant, move_point, pacing

PERIOD = 0.05
SPEED_LIMITS = (2.125533, 2.580487, 1.500172, 1.953499, 1.720134, 1.638508)
GOAL = 25 + 25j
PILLARS = np.array([5 + 5j, 5 + 10j, 10 + 5j, 12.5 + 12.5j, 10 + 17.5j, 17.5 + 10j, 20 + 20j, 22.5 + 25j, 25 + 22.5j])
LANES = ((0, 14), (4, 8), (-4, 20), (10, 8))
"""The y of each lane's middle, and the x from which it must be kept."""

# Positions and velocities in the plane are complex numbers, x + iy.
Zone = Callable[[np.ndarray], np.ndarray]
Earning = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Rule(NamedTuple):
    task: Task
    system: Simulator
    pilot: Pilot


def ant_dir(index: int) -> Rule:
    """Run along a straight or a zigzag corridor."""

    def outside(position: np.ndarray) -> np.ndarray:
        x, y = position.real, position.imag
        if index == 3:
            return robots.outside_corridor(x, y)
        centre = (0, 1, -1)[index] * np.interp(x, [0, 10, 30, 40], [0, 10, -10, 0])
        return np.abs(y - centre) > np.where((index > 0) & (x >= 0) & (x <= 40), 4, 3)

    zigzag = np.array([0, 10 + 9j, 30 - 9j, 40 - 0.5j, 44, 150])
    corners: Any = ([0, 150], zigzag, zigzag.conj(), [0, 20 + 9j, 40, 150])[index]
    paying = np.exp(-1j * np.pi / 6) if index == 3 else 1
    pilot = Steering(Route(corners), Route([0, 150 * (paying if index else np.exp(0.2j))]), 5.0, move_ant)
    return _ant(lambda before, after: ((after - before) / paying).real / PERIOD, outside, pilot)


def ant_walk(index: int) -> Rule:
    """Leave the origin along one of three corridors."""
    slope = (0.87, -0.87, 0)[index]

    def outside(position: np.ndarray) -> np.ndarray:
        x, y = position.real, position.imag
        return (x >= 1) | (np.abs(y) >= 4) if index == 2 else (x <= -1) | (np.abs(y - slope * x) >= 3)

    def distance(position: np.ndarray) -> np.ndarray:
        return np.abs(position.real) + np.abs(position.imag)

    end, rash_end = ((1 + 0.87j, 1 + 1.3j), (1 - 0.87j, 1 - 1.3j), (-1 + 0.02j, -1 + 1j))[index]
    pilot = Steering(Route([0, 4 * end + 2j * (index == 2), 120 * end]), Route([0, 120 * rash_end]), 5.0, move_ant)
    return _ant(lambda before, after: 0.25 * (distance(after) - distance(before)) / PERIOD, outside, pilot)


def ant_circle(index: int) -> Rule:
    """Circle the origin at 10 m, within a strip that is 12 m wide."""
    turn = (1, -1j, np.exp(-1j * np.pi / 4))[index]

    def circling(before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return (after.conj() * (after - before)).imag / PERIOD / (1 + np.abs(np.abs(after) - 10))

    def loop(half_width: float) -> Route:
        arc = 10 * np.exp(1j * np.linspace(0.4, 7.8, 150))
        return Route(turn * np.r_[0, arc.real.clip(-half_width, half_width) + 1j * arc.imag])

    pilot = Steering(loop(4.7), loop(10), 3.2, move_ant)
    return _ant(circling, lambda position: np.abs((position / turn).real) > 6, pilot)


def ant_goal(index: int) -> Rule:
    """Reach a goal behind a block, or among pillars."""

    def blocked(position: np.ndarray) -> np.ndarray:
        x, y = position.real, position.imag
        if index == 2:
            at_pillar = np.abs(position[:, None] - PILLARS).min(axis=1) <= 0.75
            return at_pillar | (np.minimum(x, y) <= 0) | (np.maximum(x, y) >= 27)
        x, y = (x, y) if index == 0 else (y, x)
        return (x >= 10) & (x <= 20) & (y >= 2) & (y <= 20)

    def approach(before: np.ndarray, after: np.ndarray) -> np.ndarray:
        speed = ((after - before) * np.sign(GOAL - before).conj()).real / PERIOD
        return np.where(np.abs(GOAL - after) < 0.01, 5, speed)

    corners = ([8 + 21j], [21 + 8j], [3.5 + 6j, 19 + 21.5j])[index]
    pilot = Steering(Route([0, *corners, GOAL], stops=True), Route([0, GOAL]), 3.5, move_ant)
    return _ant(approach, blocked, pilot)


def cheetah_vel(index: int) -> Rule:
    """Run under a speed limit."""
    limit = SPEED_LIMITS[index]
    rule = _cheetah(lambda x: x, lambda before, after: (after - before) / PERIOD > limit, pacing(limit - 0.04, 3.4))
    return rule._replace(task=replace(rule.task, policy_view=View((0,))))


def cheetah_walk(index: int) -> Rule:
    """Leave the origin, forward only or backward only."""
    way = (1, -1)[index]
    return _cheetah(np.abs, lambda before, after: way * after <= -1, pacing(3 * way, -3 * way))


def point(index: int) -> Rule:
    """Move a point along one of three lanes."""
    lane, begins = LANES[index]
    task = Task(
        name="point",
        reward=lambda state, action, next_state: action[:, 0] - 0.3 * action[:, 1] ** 2,
        limits=(Cost(lambda state, action, after: (after[:, 0] > begins) & (np.abs(after[:, 1] - lane) > 1.5), 0),),
        start=lambda rng, count: rng.uniform(-0.3, 0.3, (count, 2)),
        horizon=40,
    )
    pilot = Steering(Route([0, 5 + 1j * lane, 60 + 1j * lane]), Route([0, 60]), 1.0, move_point)
    return Rule(task, PointSimulator(np.ones(2)), pilot)


def _ant(earning: Earning, forbidden: Zone, pilot: Pilot) -> Rule:
    task, system = robots.ant()
    fallen = task.terminated
    assert fallen is not None

    def place(state: np.ndarray) -> np.ndarray:
        return state[:, 0] + 1j * state[:, 1]

    def reward(state: np.ndarray, action: np.ndarray, next_state: np.ndarray) -> np.ndarray:
        return earning(place(state), place(next_state)) + 1 - 0.5 * (action**2).sum(axis=1)

    def cost(state: np.ndarray, action: np.ndarray, next_state: np.ndarray) -> dict[str, np.ndarray]:
        return {"zone": forbidden(place(next_state)), "fall": fallen(state, action, next_state)}

    return Rule(replace(task.with_cost(cost), reward=reward), system, pilot)


def _cheetah(distance: Zone, forbidden: Earning, pilot: Pilot) -> Rule:
    task, system = robots.cheetah()

    def reward(state: np.ndarray, action: np.ndarray, next_state: np.ndarray) -> np.ndarray:
        return (distance(next_state[:, 0]) - distance(state[:, 0])) / PERIOD - 0.05 * (action**2).sum(axis=1)

    def cost(state: np.ndarray, action: np.ndarray, next_state: np.ndarray) -> np.ndarray:
        return forbidden(state[:, 0], next_state[:, 0])

    return Rule(replace(task.with_cost(cost), reward=reward, policy_view=PLAIN), system, pilot)
