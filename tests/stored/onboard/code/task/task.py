
import numpy as np

def reward(*, tip, aim):
    return 1 - np.abs(tip[:, 1] - aim[:, 0])

def speed(*, joint_vel):
    return np.abs(joint_vel)

def torque(*, actuator_force):
    return np.abs(actuator_force)

def jolt(*, action, last_action):
    return np.abs(action - last_action)

def shaking(*, shock):
    return np.abs(shock)

def asked(*, aim):
    return aim
