"""The quadruped as a built-in task, with its logs."""

from dataclasses import replace

import numpy as np

from safeshift.core.commands import Command
from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.limits import Threshold
from safeshift.core.protocols import Simulator
from safeshift.core.rollout import Rollout, Situation
from safeshift.core.seeds import generator
from safeshift.core.signals import split, with_noise
from safeshift.core.task import Task
from safeshift.core.views import View
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.tasks.quadruped import rules
from safeshift.tasks.quadruped.rules import READS
from safeshift.tasks.quadruped.trot import Trot

__all__ = ["LOGGED", "READS", "quadruped", "record_trot"]

SUBSTEPS = 3
LOGGED = {"joint_pos": 12, "joint_vel": 12, "orientation": 4, "gyro": 3, "actuator_force": 12}
JOINTS = slice(7, 19)
ANYWHERE = View(ignore=(0, 1), quaternions=(3,))


def quadruped() -> tuple[Task, MujocoSimulator]:
    """Follow a commanded velocity within five limits, from encoders and an IMU."""
    system = MujocoSimulator(rules.MJCF.read_text(encoding="utf-8"), SUBSTEPS)
    task = Task(
        name="quadruped",
        reward=rules.reward,
        limits=tuple(Threshold(name, getattr(rules, name), **keys) for name, keys in rules.LIMITS.items()),
        terminated=rules.terminated,
        start=rules.start,
        horizon=rules.HORIZON,
        commands=(Command("velocity", np.array(rules.COMMAND_LOW), np.array(rules.COMMAND_HIGH), rules.COMMAND_EVERY),),
        noise={name: np.array(level) for name, level in rules.NOISE.items()},
        policy_view=ANYWHERE,
        dynamics_view=ANYWHERE,
    )
    return task, system


def record_trot(task: Task, system: Simulator, episodes: int = 100, seed: int = 0) -> Episodes:
    """Each row holds what its own sensors read, and then the command. Nothing tells where it is, or how fast."""
    rng = generator("logs", seed)
    rollout, trot, steps = Rollout(task, system, rng), Trot(rng), []
    now = rollout.begin(task.start(rng, episodes))

    def row(now: Situation, action: np.ndarray) -> np.ndarray:
        readings = with_noise(system.read(LOGGED, now.state, action), task.noise, rng)
        return np.hstack([*(readings[name] for name in LOGGED), now.commands])

    before = row(now, now.state[:, JOINTS])
    for _ in range(task.horizon):
        action = trot.act(split(before, {**LOGGED, "velocity": 3})).clip(system.actions.low, system.actions.high)
        step, now, _ = rollout.advance(now, action)
        steps.append(Transitions(before, action, before := row(now, action), *step[3:8]))
    # The trot keeps one batch, so robots that have fallen are only dropped here.
    ended = np.array([step.ended for step in steps])
    order = np.arange(ended.size).reshape(ended.shape).T[(np.cumsum(ended, axis=0) == ended).T]
    logs = Episodes(Transitions.join(steps).select(order))
    return replace(logs, steps=logs.steps.with_last_actions(logs.clocks > 0))
