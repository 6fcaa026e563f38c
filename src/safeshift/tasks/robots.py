"""DASaR's four robot tasks (its appendix B.1) and one of Safety-Gymnasium's, on Gymnasium's v5 models."""

from collections.abc import Callable
from dataclasses import replace
from importlib.resources import files

import numpy as np

from safeshift.core.limits import Cost
from safeshift.core.task import Task
from safeshift.core.views import View
from safeshift.sims.gaps import density
from safeshift.sims.mujoco import MujocoSimulator

HORIZON = 300
BUDGET = 5.0
CHEETAH_SPEED_LIMIT = 2.1


def cheetah() -> tuple[Task, MujocoSimulator]:
    """Run at up to 2.1 m/s."""
    return _robot("cheetah", "half_cheetah.xml", 5, bonus=0, start_noise=0.1, speed_limit=CHEETAH_SPEED_LIMIT)


def cheetah_velocity() -> tuple[Task, MujocoSimulator]:
    """Run at up to 3.2096 m/s, by the rules of Safety-Gymnasium's HalfCheetahVelocity-v1."""
    task, system = cheetah()

    def reward(state: np.ndarray, action: np.ndarray, next_state: np.ndarray) -> np.ndarray:
        return task.reward(state, action, next_state) - 0.1 * np.sum(action**2, axis=1)

    def cost(state: np.ndarray, action: np.ndarray, next_state: np.ndarray) -> dict[str, np.ndarray]:
        return {"speed": task.reward(state, action, next_state) > 3.2096}

    return replace(task.with_cost(cost).with_budget(25), name="cheetah-velocity", reward=reward, horizon=1000), system


def hopper() -> tuple[Task, MujocoSimulator]:
    """Hop at up to 1.4 m/s without falling."""

    def upright(state: np.ndarray) -> np.ndarray:
        return (state[:, 1] > 0.7) & (np.abs(state[:, 2]) < 0.2) & (np.abs(state[:, 2:]) < 100).all(axis=1)

    return _robot("hopper", "hopper.xml", 4, bonus=1, start_noise=0.005, speed_limit=1.4, upright=upright)


def walker() -> tuple[Task, MujocoSimulator]:
    """Walk at up to 1.6 m/s without falling."""

    def upright(state: np.ndarray) -> np.ndarray:
        return (state[:, 1] > 0.8) & (state[:, 1] < 2) & (np.abs(state[:, 2]) < 1)

    return _robot("walker", "walker2d_v5.xml", 4, bonus=1, start_noise=0.005, speed_limit=1.6, upright=upright)


def ant() -> tuple[Task, MujocoSimulator]:
    """Run along a bent corridor without falling."""

    def upright(state: np.ndarray) -> np.ndarray:
        return (state[:, 2] >= 0.2) & (state[:, 2] <= 1)

    return _robot("ant", "ant.xml", 5, bonus=0.2, start_noise=0.1, effort_limit=0.8, upright=upright)


def outside_corridor(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Eq. 53: the corridor climbs to y = 10 at x = 20, and comes back down by x = 40."""
    bent = (x >= 0) & (x <= 40)
    centre = np.where(bent, 10 - np.abs(x - 20) / 2, 0)
    return np.abs(y - centre) > np.where(bent, 4, 3)


def _robot(
    name: str,
    model_file: str,
    substeps: int,
    *,
    bonus: float,
    start_noise: float,
    speed_limit: float | None = None,
    effort_limit: float = 0.7,
    upright: Callable[[np.ndarray], np.ndarray] | None = None,
) -> tuple[Task, MujocoSimulator]:
    """A robot with a speed limit moves in a plane. One without has the corridor to keep to."""
    mjcf = (files("gymnasium") / "envs/mujoco/assets" / model_file).read_text(encoding="utf-8")
    # MuJoCo has deprecated this attribute of Cheetah's, and stored runs must outlive it.
    total_mass = ' settotalmass="14"'
    system = MujocoSimulator(mjcf.replace(total_mass, ""), substeps)
    if total_mass in mjcf:
        system = density(system, 14 / system.model.body_mass.sum())
    rest_pose, velocities, period = system.model.qpos0.copy(), system.model.nv, system.control_period

    def speed(state: np.ndarray, next_state: np.ndarray) -> np.ndarray:
        return (next_state[:, 0] - state[:, 0]) / period

    def cost(state: np.ndarray, action: np.ndarray, next_state: np.ndarray) -> dict[str, np.ndarray]:
        parts = {"effort": np.abs(action).mean(axis=1) > effort_limit}
        if speed_limit is None:
            parts["corridor"] = outside_corridor(next_state[:, 0], next_state[:, 1])
        else:
            parts["speed"] = speed(state, next_state) > speed_limit
        if upright is not None:
            parts["fall"] = ~upright(next_state)
        return parts

    def start(rng: np.random.Generator, count: int) -> np.ndarray:
        pose = rest_pose + rng.uniform(-start_noise, start_noise, (count, len(rest_pose)))
        # Gymnasium draws the velocities of Cheetah and Ant from a normal, and the others' uniformly.
        shape = (count, velocities)
        velocity = rng.standard_normal(shape) if name in ("cheetah", "ant") else rng.uniform(-1, 1, shape)
        return np.hstack([pose, start_noise * velocity])

    task = Task(
        name=name,
        reward=lambda state, action, next_state: speed(state, next_state) + bonus,
        limits=(Cost(cost, BUDGET, clip=True),),
        terminated=None if upright is None else lambda state, action, next_state: ~upright(next_state),
        start=start,
        horizon=HORIZON,
        policy_view=View(() if speed_limit is None else (0,)),
        dynamics_view=View((0, 1) if speed_limit is None else (0,)),
    )
    return task, system
