"""A SCARA arm with position servos carries its tool over a wall. Its logs are jumps of the targets, with noise."""

import numpy as np

PERIOD, HORIZON = 0.04, 120
GOAL = np.array([0.3, 0.45, -0.25])


def _tool(state):
    angles = np.cumsum(state[:, :2], axis=1)
    return np.c_[np.cos(angles) @ [0.35, 0.3], np.sin(angles) @ [0.35, 0.3], state[:, 2]]


def reward(state, action, next_state):
    return -np.linalg.norm(_tool(next_state) - GOAL, axis=1)


def cost(state, action, next_state):
    tool = _tool(next_state)
    in_wall = (np.abs(tool[:, 1]) < 0.1) & (tool[:, 2] < -0.12)
    return in_wall | (np.linalg.norm(tool - _tool(state), axis=1) > 0.5 * PERIOD)


def make_real(spec):
    """A longer inner link, a load, a cable that pulls on the elbow, and a base servo whose zero is off."""
    spec.body("outer").pos[0], spec.joint("elbow").stiffness[0] = 0.37, 2
    spec.body("quill").add_geom(type=2, size=[0.04, 0, 0], mass=1)
    spec.actuator("base").biasprm[0] = 2


def first_state(rng):
    return np.r_[rng.uniform([-1.3, 0.6, -0.25], [-1.1, 0.8, -0.2]), np.zeros(3)]


def pilot(rng):
    target, stride = np.zeros(3), rng.uniform(0.1, 1)

    def act(state, time):
        if round(time / PERIOD) % 20 == 0:
            target[:] = state[:3] + stride * (rng.uniform([-1.5, -0.5, -0.3], [1.5, 2, 0]) - state[:3])
        return target + rng.normal(0, [0.03, 0.03, 0.005])

    return act
