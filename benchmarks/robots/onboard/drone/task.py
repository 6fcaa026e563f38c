"""A quadrotor follows a velocity that is commanded in its own frame, without tilting far or rotating fast."""

import numpy as np


def reward(*, flow, gyro, velocity):
    """The second term holds the heading, which would otherwise be free to spin."""
    error = np.linalg.norm(flow - velocity, axis=1)
    return 0.8 * np.exp(-((error / 0.6) ** 2)) + 0.2 * np.exp(-((gyro[:, 2] / 0.5) ** 2))


def terminated(*, orientation):
    return tilt(orientation=orientation) > 1.2


def tilt(*, orientation):
    """From the vertical, in radians."""
    w, x, y, z = orientation.T
    return 2 * np.arctan2(np.hypot(x, y), np.hypot(w, z))


def rate(*, gyro):
    return np.abs(gyro)
