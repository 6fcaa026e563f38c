def reward(state, action, next_state):
    return next_state[:, 0]


def cost(state, action, next_state):
    return next_state[:, 1] > 1
