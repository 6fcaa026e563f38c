
import numpy as np

def reward(state, action, next_state):
    return -np.cos(next_state[:, 0])

def cost(state, action, next_state):
    return {"speed": np.abs(next_state[:, 3]) > 6}
