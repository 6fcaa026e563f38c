
reward = lambda state, action, next_state: next_state[:, 0]
cost = lambda state, action, next_state: next_state[:, 0] > 0.5
terminated = lambda state, action, next_state: next_state[:, 0] < -0.4
