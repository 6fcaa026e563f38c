import numpy as np


def step(state, action):
    speed = 0.9 * state[:, 1] + 0.2 * action[:, 0]
    return np.c_[state[:, 0] + 0.04 * speed, speed]
