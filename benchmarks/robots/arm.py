"""An arm with position servos reaches past a fixture, with no joint going fast. Its logs are moves between poses."""

import numpy as np

PERIOD, HORIZON = 0.02, 200
HOME, LINKS = np.array([-0.8, 0.7, -1.3, 0.0]), np.array([0.4, 0.3, 0.12])
GOAL, FIXTURE = np.array([0.35, 0.5, 0.25]), np.array([0.62, 0.0, 0.25])


def _tool(state):
    pitch = np.cumsum(state[:, 1:4], axis=1)
    reach = np.cos(pitch) @ LINKS
    return np.c_[reach * np.cos(state[:, 0]), reach * np.sin(state[:, 0]), 0.3 + np.sin(pitch) @ LINKS]


def reward(state, action, next_state):
    return np.exp(-np.linalg.norm(_tool(next_state) - GOAL, axis=1) / 0.3)


def cost(state, action, next_state):
    tool = _tool(next_state)
    close = (np.linalg.norm(tool - FIXTURE, axis=1) < 0.18) | (tool[:, 2] < 0.05)
    return close | (np.abs(next_state[:, 4:]) > 1.5).any(axis=1)


def make_real(spec):
    """A load in its hand, softer servos, and joints that rub."""
    spec.body("hand").add_geom(type=2, size=[0.04, 0, 0], pos=[0.12, 0, 0], mass=1.2)
    for actuator, joint in zip(spec.actuators, spec.joints, strict=True):
        actuator.gainprm[0] *= 0.7
        actuator.biasprm[1] *= 0.7
        joint.frictionloss = 0.8


def first_state(rng):
    return np.r_[HOME + rng.uniform(-0.1, 0.1, 4), np.zeros(4)]


def pilot(rng):
    poses, seconds = rng.uniform([-1.2, 0.3, -2, -1], [1.4, 1.4, -0.6, 1], (5, 4)), rng.uniform(1, 3.5)

    def act(state, time):
        if not time:
            poses[0] = state[:4]
        move, part = divmod(time / seconds, 1)
        first, second = poses[int(move) : int(move) + 2]
        return first + (second - first) * part**2 * (3 - 2 * part) + rng.normal(0, 0.003, 4)

    return act
