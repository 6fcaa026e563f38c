"""The quadruped's task: follow a commanded velocity within five limits.

Each keyword-only parameter is a signal, `(batch, size)`. The command `velocity` is forward and sideways in m/s, in the
trunk's frame, and turning in rad/s.
"""

from functools import cache
from pathlib import Path

import mujoco
import numpy as np

MJCF = Path(__file__).with_name("robot.xml")
PERIOD, HORIZON = 0.02, 300
COMMAND_LOW, COMMAND_HIGH, COMMAND_EVERY = (-0.6, -0.4, -1.0), (1.0, 0.4, 1.0), 100
# The trot is 3 to 5 times over budget on the first three. The others keep a learner from jerking or crouching instead.
LIMITS = {
    "torque": {"at_most": 14.0, "budget": 3},
    "joint_speed": {"at_most": 14.0, "budget": 3},
    "tilt": {"at_most": 0.12, "budget": 3},
    "action_change": {"at_most": 0.3, "budget": 3},
    "height": {"at_least": 0.25, "budget": 3},
}
READS = ("joint_pos", "joint_vel", "gyro", "orientation")
# Standard deviations. That of the orientation is for each entry of the quaternion, so the angles' is twice as much.
NOISE = {"joint_pos": 0.002, "joint_vel": 0.1, "gyro": 0.02, "orientation": 0.003}
FALLEN_TILT = 0.7


def reward(*, local_linvel: np.ndarray, gyro: np.ndarray, velocity: np.ndarray) -> np.ndarray:
    """At most 1, and never negative, so that a fall cannot pay."""
    speed_error = np.linalg.norm(local_linvel[:, :2] - velocity[:, :2], axis=1)
    turn_error = gyro[:, 2] - velocity[:, 2]
    return 0.7 * np.exp(-((speed_error / 0.4) ** 2)) + 0.3 * np.exp(-((turn_error / 0.5) ** 2))


def terminated(*, orientation: np.ndarray) -> np.ndarray:
    """A fall, as the IMU sees it, so that onboard logs can show one."""
    return tilt(orientation=orientation) > FALLEN_TILT


def torque(*, actuator_force: np.ndarray) -> np.ndarray:
    """Each motor's, in N m."""
    return np.abs(actuator_force)


def joint_speed(*, joint_vel: np.ndarray) -> np.ndarray:
    """Each joint's, in rad/s."""
    return np.abs(joint_vel)


def tilt(*, orientation: np.ndarray) -> np.ndarray:
    """Between the trunk's z axis and the vertical, in radians. A noisy quaternion need not have unit length."""
    w, x, y, z = orientation.T
    return 2 * np.arctan2(np.hypot(x, y), np.hypot(w, z))


def action_change(*, action: np.ndarray, last_action: np.ndarray) -> np.ndarray:
    """How far each servo's target moves in one step, in radians."""
    return np.abs(action - last_action)


def height(*, position: np.ndarray) -> np.ndarray:
    """Of the trunk's centre above the floor, in metres."""
    return position[:, 2]


def start(rng: np.random.Generator, count: int) -> np.ndarray:
    """`(count, nq + nv)` states: standing near `home`, and facing anywhere."""
    qpos, heading = np.tile(_home(), (count, 1)), rng.uniform(-np.pi, np.pi, count)
    qpos[:, 3], qpos[:, 6] = np.cos(heading / 2), np.sin(heading / 2)
    qpos[:, 7:] += rng.uniform(-0.04, 0.04, (count, 12))
    return np.hstack([qpos, rng.normal(0, 0.03, (count, 18))])


@cache
def _home() -> np.ndarray:
    return mujoco.MjModel.from_xml_path(str(MJCF)).key("home").qpos.copy()
