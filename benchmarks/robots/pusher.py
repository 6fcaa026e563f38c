"""A finger pushes a loose box to a mark, slowly, and not over the table's edge behind it. Its logs are shoves."""

import numpy as np

PERIOD, HORIZON = 0.04, 120
MARK = np.array([0.7, 0.15])


def reward(state, action, next_state):
    return 1 - np.linalg.norm(next_state[:, 2:4] - MARK, axis=1) / 0.57


def cost(state, action, next_state):
    return (np.linalg.norm(next_state[:, 11:13], axis=1) > 0.35) | (next_state[:, 2] > 0.76)


def make_real(spec):
    """A heavier box that is loaded on one side, on a smoother table, and a rail that rubs."""
    spec.body("box").add_geom(size=[0.01, 0, 0], pos=[0, 0.03, 0], mass=0.4)
    spec.joint("y").frictionloss = 1
    for geom in spec.geoms:
        geom.friction[0] = 0.3


def first_state(rng):
    return np.r_[rng.uniform(-0.02, 0.02, 2), 0.15, rng.uniform(-0.02, 0.02), 0.04, 1, np.zeros(11)]


def pilot(rng):
    speed, wander = rng.uniform(0.05, 0.3), np.zeros(2)

    def act(state, time):
        wander[:] = 0.9 * wander + rng.normal(0, 0.02, 2)
        ahead = state[2:4] - state[:2]
        return speed * ahead / np.linalg.norm(ahead) + wander

    return act
