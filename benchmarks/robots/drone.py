"""A quadrotor flies to a point, without going fast or tilting far. Its logs are flights to other points."""

import numpy as np

PERIOD, HORIZON = 0.02, 250
GOAL = np.array([2.0, 1.0, 1.8])
MIXER = np.linalg.inv(
    [[1, 1, 1, 1], [0.14, -0.14, -0.14, 0.14], [-0.14, -0.14, 0.14, 0.14], [0.02, -0.02, 0.02, -0.02]]
)


def _uprightness(state):
    return 1 - 2 * (state[:, 4] ** 2 + state[:, 5] ** 2)


def reward(state, action, next_state):
    return -np.linalg.norm(next_state[:, :3] - GOAL, axis=1)


def cost(state, action, next_state):
    return (np.linalg.norm(next_state[:, 7:10], axis=1) > 1.5) | (_uprightness(next_state) < np.cos(0.45))


def terminated(state, action, next_state):
    return (next_state[:, 2] < 0.1) | (_uprightness(next_state) < 0)


def make_real(spec):
    """A payload off its centre, a weak rotor, and a breeze."""
    spec.body("frame").add_geom(size=[0.03, 0, 0], pos=[0.04, 0.02, -0.05], mass=0.25)
    spec.actuator("back_left").gainprm[0] = 0.85
    spec.option.density, spec.option.wind = 4, [-1, 1, 0]


def first_state(rng):
    return np.r_[rng.uniform([-0.2, -0.2, 0.8], [0.2, 0.2, 1.2]), 1, np.zeros(9)]


def pilot(rng):
    goal, speed = rng.uniform([0, -1, 0.8], [2.5, 2, 2.2]), rng.uniform(0.4, 2.5)

    def act(state, time):
        (w, x, y, z), way = state[3:7], goal - state[:3]
        push = 3 * (1.5 * way * min(1, speed / (1.5 * np.linalg.norm(way))) - state[7:10])
        lean = np.clip([-push[1] / 9.81, push[0] / 9.81, 0], -0.5, 0.5)
        torque = [0.9, 0.9, 0.1] * (lean - 2 * np.sign(w) * np.array([x, y, z])) - [0.1, 0.1, 0.03] * state[10:]
        return MIXER @ np.r_[1.2 * (9.81 + push[2]), torque] + rng.normal(0, 0.1, 4)

    return act
