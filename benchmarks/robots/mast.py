"""Three cables sweep a mast on a ball joint round in a circle, within a cone. Its logs are pulls at random."""

import numpy as np

PERIOD, HORIZON = 0.02, 200


def _lean(state):
    w, x, y, z = state[:, :4].T
    return 2 * np.c_[x * z + w * y, y * z - w * x]


def reward(state, action, next_state):
    before, after = _lean(state), _lean(next_state)
    return (before[:, 0] * after[:, 1] - before[:, 1] * after[:, 0]) / PERIOD


def cost(state, action, next_state):
    return np.linalg.norm(_lean(next_state), axis=1) > 0.4


def terminated(state, action, next_state):
    return np.linalg.norm(_lean(next_state), axis=1) > 0.9


def make_real(spec):
    """A lamp on top, a softer foot, an anchor out of place and cables that rub."""
    spec.body("mast").add_geom(size=[0.02, 0, 0], pos=[0.01, 0, 0.5], mass=0.1)
    spec.joint("foot").stiffness *= 0.9
    spec.site("west").pos = [-0.07, 0.2, 0.02]
    for tendon in spec.tendons:
        tendon.frictionloss = 0.3


def first_state(rng):
    turn = np.r_[1, rng.normal(0, 0.03, 2), 0]
    return np.r_[turn / np.linalg.norm(turn), np.zeros(3)]


def pilot(rng):
    pull, size = np.zeros(3), rng.uniform(0.005, 0.03)

    def act(state, time):
        pull[:] = 0.9 * pull + rng.normal(0, size, 3)
        return 0.15 + pull

    return act
