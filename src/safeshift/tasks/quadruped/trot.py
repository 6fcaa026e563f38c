"""A scripted trot, which makes the quadruped's logs. It cannot see its speed, so it follows commands only roughly."""

from collections.abc import Mapping

import numpy as np

from safeshift.tasks.quadruped.rules import PERIOD

# Legs are in the model's order: front left, front right, rear left, rear right. Lengths are in metres.
FRONT, LEFT = np.array([1, 1, -1, -1]), np.array([1, -1, 1, -1])
LEG_PHASE = np.array([0, 0.5, 0.5, 0])  # diagonal legs move together
HIP_X, HIP_Y, THIGH_Y, LINK = 0.19, 0.05, 0.08, 0.21
FOOT_X, FOOT_Y = HIP_X * FRONT, (HIP_Y + THIGH_Y) * LEFT

FREQUENCY, SWING = 3.0, 0.38  # strides a second, and the share of a stride that a foot is in the air
DEPTH, LIFT = 0.28, 0.06  # of a standing foot under its hip, and of a swinging one above that
SETBACK, SPREAD = 0.05, 0.02  # the knees point back, so without a setback the robot sags onto its hind legs
TRIM = 0.2  # m/s; without it the robot drifts backward, as its legs give at each touchdown
PUSH = 0.6  # the peak downward force that a standing leg adds, over the servos' gain: N / (N m / rad)
LEVELLING, LEVELLING_SECONDS = 0.3, 0.015  # feedback from the trunk's roll and pitch, and from their rates
SMOOTHING = 0.05  # share of a change of command that is taken up in each step
DITHER, DITHER_MEMORY = 0.02, 0.8  # standard deviation in radians, and correlation between steps


class Trot:
    """Moves the feet along fixed paths by a clock, with strides that would give the command if nothing gave way."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.reset()

    def reset(self) -> None:
        self.phase = 0.0
        # These take the batch's size at the first step, by broadcasting.
        self.command, self.dither = np.zeros((1, 3)), np.zeros((1, 12))

    def act(self, readings: Mapping[str, np.ndarray]) -> np.ndarray:
        """The servos' targets, `(batch, 12)`, from readings that are `(batch, size)`."""
        self.command = self.command + SMOOTHING * (readings["velocity"] - self.command)
        forward, sideways, turning = self.command.T[..., None]
        along, lift, load = foot_path((self.phase + LEG_PHASE) % 1)
        self.phase += FREQUENCY * PERIOD

        stance_seconds = (1 - SWING) / FREQUENCY
        x = along * stance_seconds * (forward + TRIM - turning * FOOT_Y) - SETBACK
        y = along * stance_seconds * (sideways + turning * FOOT_X) + (THIGH_Y + SPREAD) * LEFT
        lean = LEVELLING * roll_and_pitch(readings["orientation"]) + LEVELLING_SECONDS * readings["gyro"][:, :2]
        z = LIFT * lift - DEPTH + lean[:, :1] * FOOT_Y - lean[:, 1:] * FOOT_X

        angles = leg_angles(x, y, z)
        # How far each joint lowers its foot, per radian: a position servo needs an error to bear a load.
        levers = np.stack([-y, x, -LINK * np.sin(angles[..., 1] + angles[..., 2])], axis=-1)
        targets = (angles + PUSH * load[:, None] * levers).reshape(-1, 12)

        fresh = self.rng.normal(0, DITHER * np.sqrt(1 - DITHER_MEMORY**2), targets.shape)
        self.dither = DITHER_MEMORY * self.dither + fresh
        return targets + self.dither


def foot_path(phase: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A foot's place along its stride, -0.5 to 0.5, and its lift and its load, 0 to 1. The swing comes first."""
    swinging = phase < SWING
    swing, stance = np.pi * phase / SWING, (phase - SWING) / (1 - SWING)
    along = np.where(swinging, -0.5 * np.cos(swing), 0.5 - stance)
    return along, np.where(swinging, np.sin(swing), 0), np.where(swinging, 0, np.sin(np.pi * stance))


def roll_and_pitch(orientation: np.ndarray) -> np.ndarray:
    """`(batch, 2)`, for small angles."""
    w, x, y, z = orientation.T
    return 2 * np.stack([w * x + y * z, w * y - x * z], axis=1)


def leg_angles(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Abduction, hip and knee, `(batch, 4, 3)`, that put each foot at this offset from its abduction joint."""
    drop = np.sqrt(np.maximum(y**2 + z**2 - THIGH_Y**2, 0))  # in the plane of the thigh and the shank
    abduction = np.arctan2(y, -z) - np.arctan2(THIGH_Y * LEFT, drop)
    half_bend = np.arccos(np.minimum(np.hypot(x, drop) / (2 * LINK), 1))
    return np.stack([abduction, half_bend - np.arctan2(x, drop), -2 * half_bend], axis=-1)
