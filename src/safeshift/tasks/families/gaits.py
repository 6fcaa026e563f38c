"""One policy per robot that moves at a commanded speed. Every family's logs come from steering these."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from safeshift.core.protocols import ActionRange, Simulator, Step
from safeshift.core.signals import TaskFunction
from safeshift.core.task import Task
from safeshift.core.views import View
from safeshift.learners.on_policy import Tutor
from safeshift.learners.ppo_lagrangian import PPOLagrangian
from safeshift.learners.progress import Snapshot
from safeshift.sims.drafts import drafts_of
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.tasks import robots

ANT_TOP_SPEED = 7.0
FALL_PENALTY = 20.0
LEARNER = PPOLagrangian(hidden=(128, 128), discount=0.98, advantage_decay=0.92, rate=(7e-4, 3e-5), log_std=(-0.9, -2.5))
STEPS = {"ant": 10_000_000, "cheetah": 3_000_000}


def turned(state: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """Ant's state, with its body and its motion turned about the vertical where it stands."""
    state = state.copy()
    # As complex numbers, the quaternion's pairs (w, z) and (x, y) turn by half the angle.
    for (first, second), share in (((3, 6), 0.5), ((4, 5), 0.5), ((15, 16), 1)):
        pair = (state[:, first] + 1j * state[:, second]) * np.exp(1j * share * angle)
        state[:, first], state[:, second] = pair.real, pair.imag
    return state


@dataclass(frozen=True, eq=False)
class Carrying:
    """A simulator whose states end in `extra` entries that the motion leaves as they are."""

    base: Simulator
    extra: int

    @property
    def state_size(self) -> int:
        return self.base.state_size + self.extra

    @property
    def actions(self) -> ActionRange:
        return self.base.actions

    def read(self, names: Collection[str], state: np.ndarray, action: np.ndarray) -> dict[str, np.ndarray]:
        return self.base.read(names, state[:, : -self.extra], action)

    def step(self, state: np.ndarray, action: np.ndarray) -> Step:
        next_state, diverged = self.base.step(state[:, : -self.extra], action)
        return Step(np.hstack([next_state, state[:, -self.extra :]]), diverged)


@dataclass(frozen=True, eq=False)
class Swerving(Carrying):
    """Now and then turns Ant away from +x, which to its policy is a new heading to take."""

    rng: np.random.Generator

    def step(self, state: np.ndarray, action: np.ndarray) -> Step:
        next_state, diverged = super().step(state, action)
        angle = self.rng.normal(0, 0.5, len(state)) * (self.rng.random(len(state)) < 1 / 50)
        return Step(turned(next_state, angle), diverged)


@dataclass
class Drafting(Tutor):
    """Each world until its share of the run is done."""

    worlds: dict[float, Simulator]

    def simulator(self, usual: Simulator, fraction: float) -> Simulator:
        return next((world for until, world in self.worlds.items() if fraction < until), usual)


def train(robot: str, steps: int, rng: np.random.Generator) -> tuple[Simulator, Iterator[Snapshot]]:
    """The world whose last state entry is the commanded speed along +x, and the course of training in it."""
    task, system = {"ant": _ant_lesson, "cheetah": _cheetah_lesson}[robot]()
    drafts = drafts_of(system)
    worlds = [Swerving(s, 1, rng) if robot == "ant" else Carrying(s, 1) for s in (drafts[0], drafts[-1], system)]
    learner = replace(LEARNER, steps=steps)
    return worlds[2], learner.train(task, worlds[2], rng, tutor=Drafting({0.15: worlds[0], 0.8: worlds[1]}))


def _ant_lesson() -> tuple[Task, MujocoSimulator]:
    task, system = robots.ant()

    def start(rng: np.random.Generator, count: int) -> np.ndarray:
        heading = rng.uniform(-np.pi, np.pi, count) * rng.random(count)
        speed = np.minimum(rng.uniform(-0.5, 11, count), ANT_TOP_SPEED).clip(0)
        return np.c_[turned(task.start(rng, count), heading), speed]

    def fallen(state: np.ndarray, action: np.ndarray, next_state: np.ndarray) -> np.ndarray:
        tilt = next_state[:, 4] ** 2 + next_state[:, 5] ** 2
        return (next_state[:, 2] < 0.25) | (next_state[:, 2] > 0.97) | (tilt > 0.3)

    def reward(state: np.ndarray, action: np.ndarray, next_state: np.ndarray) -> np.ndarray:
        forward, sideways = (next_state[:, :2] - state[:, :2]).T / system.control_period
        progress = forward - 1.5 * np.maximum(forward - state[:, -1], 0)
        return 2 + progress - 0.2 * np.abs(sideways) - 0.9 * (action**2).sum(axis=1)

    return _lesson(replace(task, start=start, policy_view=View((0, 1))), reward, fallen), system


def _cheetah_lesson() -> tuple[Task, MujocoSimulator]:
    task, system = robots.cheetah()

    def start(rng: np.random.Generator, count: int) -> np.ndarray:
        speed = rng.uniform(0.8, 3.4, count) * rng.choice([-1, 1], count, p=[0.3, 0.7])
        return np.c_[task.start(rng, count), speed]

    def reward(state: np.ndarray, action: np.ndarray, next_state: np.ndarray) -> np.ndarray:
        speed, wanted = (next_state[:, 0] - state[:, 0]) / system.control_period, state[:, -1]
        return 0.5 + np.abs(wanted) - np.abs(speed - wanted) - 0.05 * (action**2).sum(axis=1)

    return _lesson(replace(task, start=start), reward, lambda state, action, after: np.abs(after[:, 2]) > 1), system


def _lesson(task: Task, reward: TaskFunction, fallen: TaskFunction) -> Task:
    return replace(
        task.with_cost(lambda state, action, next_state: np.zeros(len(state))),
        reward=lambda *step: reward(*step) - FALL_PENALTY * fallen(*step),
        terminated=fallen,
    )
