"""An arm with position servos carries a hanging cup across a table without swinging it. Its logs are slow sweeps."""

import numpy as np

PERIOD, HORIZON = 0.02, 200
PLACE = np.array([0.1, 0.42])


def reward(state, action, next_state):
    first, second = next_state[:, 0], next_state[:, :2].sum(axis=1)
    hand = 0.3 * np.c_[np.cos(first), np.sin(first)] + 0.25 * np.c_[np.cos(second), np.sin(second)]
    return 1 - np.linalg.norm(hand - PLACE, axis=1) / 0.8


def cost(state, action, next_state):
    return np.hypot(next_state[:, 2], next_state[:, 3]) > 0.15


def make_real(spec):
    """A fuller cup on a longer string, a stiff elbow, and a table that is not level."""
    spec.geom("cup").mass, spec.geom("cup").pos = 0.6, [0, 0, -0.3]
    spec.joint("elbow").frictionloss = 0.3
    spec.option.gravity = [0.2, -0.1, -9.8]


def first_state(rng):
    return np.r_[rng.uniform(-1.2, -0.9), rng.uniform(0.6, 1), rng.normal(0, 0.01, 2), np.zeros(4)]


def pilot(rng):
    goal, seconds, first = rng.uniform([-1.5, 0], [1.5, 2]), rng.uniform(1.5, 4), []

    def act(state, time):
        first.append(state[:2])
        share = (1 - np.cos(np.pi * min(time / seconds, 1))) / 2
        return first[0] + share * (goal - first[0]) + rng.normal(0, 0.01, 2)

    return act
