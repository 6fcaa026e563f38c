"""A robot on two wheels goes along x, under a speed limit and without leaning far. Its logs are slow drives."""

import numpy as np

PERIOD, HORIZON, DELAY = 0.02, 250, 1


def _lean(state):
    return 2 * (state[..., 3] * state[..., 5] - state[..., 4] * state[..., 6])


def reward(state, action, next_state):
    return next_state[:, 9] - 0.2 * np.abs(next_state[:, 14])


def cost(state, action, next_state):
    return (np.abs(next_state[:, 9]) > 1.2) | (np.abs(_lean(next_state)) > 0.25)


def terminated(state, action, next_state):
    return np.abs(_lean(next_state)) > 0.7


def make_real(spec):
    """A load on top and to the front, weaker motors and bearings that rub. Commands also come a period late."""
    spec.body("trunk").add_geom(size=[0.03, 0, 0], pos=[0.03, 0, 0.35], mass=0.7, contype=0, conaffinity=0)
    for name, gain in (("left", 0.8), ("right", 0.7)):
        spec.actuator(name).gainprm[0], spec.joint(name).frictionloss = gain, 0.03


def first_state(rng):
    lean = rng.uniform(-0.08, 0.04)
    return np.r_[0, 0, 0.08, np.cos(lean / 2), 0, np.sin(lean / 2), np.zeros(11)]


def pilot(rng):
    speed = rng.uniform(-0.4, 0.9)

    def act(state, time):
        drive = 4 * (_lean(state) + 0.035) + 0.35 * state[13] + 0.6 * (state[9] - speed * min(time, 1))
        return drive + 0.03 * state[14] * np.array([1, -1]) + rng.normal(0, 0.1, 2)

    return act
