import numpy as np


def reward(state, action, next_state):
    return 1 - np.abs(next_state[:, 0] - 0.3)


def cost(state, action, next_state):
    return {"swing": 0.5 * (np.abs(next_state[:, 2]) > 1.2), "reach": 0.5 * (np.abs(next_state[:, 3]) > 0.3)}
