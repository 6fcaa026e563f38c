"""Carry the load 2 m, without swinging it or driving fast."""

import numpy as np


def reward(state, action, next_state):
    load = next_state[:, 0] - np.sin(next_state[:, 1])
    return 2 - np.abs(load - 2)


def cost(state, action, next_state):
    return {"sway": 0.5 * (np.abs(next_state[:, 1]) > 0.12), "speed": 0.5 * (np.abs(next_state[:, 2]) > 1.0)}
