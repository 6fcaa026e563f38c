
import numpy as np

def reward(state, action, next_state):
    return -np.cos(next_state[:, 0])

def cost(state, action, next_state):
    return {"speed": np.abs(next_state[:, 3]) > 6}


def terminated(state, action, next_state):
    return np.abs(next_state[:, 1]) > 2.9
