"""A robot on two wheels follows a commanded speed and turn rate, without leaning far or straining its motors."""

import numpy as np


def reward(*, local_linvel, gyro, velocity):
    speed_error, turn_error = local_linvel[:, 0] - velocity[:, 0], gyro[:, 2] - velocity[:, 1]
    return 0.7 * np.exp(-((speed_error / 0.3) ** 2)) + 0.3 * np.exp(-((turn_error / 0.5) ** 2))


def terminated(*, orientation):
    return tilt(orientation=orientation) > 0.7


def tilt(*, orientation):
    """From the vertical, in radians."""
    w, x, y, z = orientation.T
    return 2 * np.arctan2(np.hypot(x, y), np.hypot(w, z))


def torque(*, actuator_force):
    return np.abs(actuator_force)
