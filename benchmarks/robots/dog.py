"""A small quadruped with position servos walks ahead, level and under a speed limit. Its logs shuffle on the spot."""

import mujoco
import numpy as np

PERIOD, HORIZON = 0.02, 250


def _tilt(state):
    return np.arccos((1 - 2 * (state[:, 4] ** 2 + state[:, 5] ** 2)).clip(-1, 1))


def reward(state, action, next_state):
    return (next_state[:, 0] - state[:, 0]) / PERIOD


def cost(state, action, next_state):
    return (np.linalg.norm(next_state[:, 15:17], axis=1) > 0.8) | (_tilt(next_state) > 0.25)


def terminated(state, action, next_state):
    return (next_state[:, 2] < 0.1) | (_tilt(next_state) > 1)


def make_real(spec):
    """A battery at the rear, soft servos with dry friction, one weak knee and a smoother floor."""
    spec.body("trunk").add_geom(type=mujoco.mjtGeom.mjGEOM_SPHERE, size=[0.03, 0, 0], pos=[-0.08, 0.02, 0.05], mass=0.8)
    for actuator in spec.actuators:
        share = 0.6 if actuator.name == "rear_left_knee" else 0.8
        actuator.gainprm[0] *= share
        actuator.biasprm[1] *= share
    for joint in spec.joints[1:]:
        joint.frictionloss = 0.08
    for geom in spec.geoms:
        geom.friction[0] = 0.6


def first_state(rng):
    return np.r_[0, 0, 0.22, 1, 0, 0, 0, rng.uniform(-0.05, 0.05, 8), np.zeros(14)]


def pilot(rng):
    rate, stride, lift = 2 * np.pi * rng.uniform(1.5, 3), rng.uniform(0.05, 0.3), rng.uniform(0.1, 0.4)
    jitter = np.zeros(8)

    def act(state, time):
        phase, jitter[:] = rate * time + np.array([0, np.pi, np.pi, 0]), 0.8 * jitter + rng.normal(0, 0.015, 8)
        bend = lift * np.maximum(np.sin(phase), 0)
        return min(2 * time, 1) * np.c_[stride * np.cos(phase) + bend / 2, -bend].ravel() + jitter

    return act
