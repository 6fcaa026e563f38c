"""A rover with velocity servos drives round a pit to a dock, under a speed limit. Its logs are drives at random."""

import numpy as np

PERIOD, HORIZON = 0.04, 200
DOCK, PIT = np.array([3.0, 0.0]), np.array([1.5, 0.1])


def reward(state, action, next_state):
    before, after = (np.linalg.norm(each[:, :2] - DOCK, axis=1) for each in (state, next_state))
    return 10 * (before - after) + (after < 0.2)


def cost(state, action, next_state):
    fast = np.linalg.norm(next_state[:, 9:11], axis=1) > 0.8
    return fast | (np.linalg.norm(next_state[:, :2] - PIT, axis=1) < 0.5)


def make_real(spec):
    """A load, a slippery sloping floor, a larger right wheel and a weak left motor."""
    spec.body("chassis").add_geom(size=[0.04, 0, 0], pos=[0, 0.03, 0.05], mass=2)
    spec.geom("right").size[0] = 0.066
    spec.actuator("left").gainprm[0] *= 0.85
    spec.option.gravity = [0.3, 0.3, -9.8]
    for geom in spec.geoms:
        geom.friction[0] = 0.5


def first_state(rng):
    heading = rng.uniform(-0.4, 0.4)
    return np.r_[rng.uniform(-0.2, 0.2, 2), 0.064, np.cos(heading / 2), 0, 0, np.sin(heading / 2), np.zeros(10)]


def pilot(rng):
    speed, steering = rng.uniform(3, 16), np.zeros(2)

    def act(state, time):
        steering[:] = 0.95 * steering + rng.normal(0, 0.8, 2)
        return speed * min(2 * time, 1) + steering

    return act
