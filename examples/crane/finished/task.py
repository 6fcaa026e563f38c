"""Carry the load to the target, without swinging it or driving fast."""

import numpy as np


def reward(*, load_pos, target):
    return 2 - np.abs(load_pos[:, 0] - target[:, 0])


def sway(*, joint_pos):
    return np.abs(joint_pos[:, 1])


def speed(*, joint_vel):
    return np.abs(joint_vel[:, 0])
