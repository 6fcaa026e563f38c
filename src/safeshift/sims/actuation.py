"""What happens to a command on its way to a MuJoCo actuator: a delay, a lag, a dead band, and a loss with speed."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from safeshift.sims.actuators import command_per_length

SETTLING = 4.0
"""In time constants. What a lag has not passed on by then counts as arriving then."""


class DrivenJoints(NamedTuple):
    """For each actuator."""

    direct: np.ndarray
    """Whether it is a motor or a position servo on a hinge or a slide, whose force follows its command at once."""
    position: np.ndarray
    velocity: np.ndarray
    """Its joint's entries in a state."""
    anchor: np.ndarray
    """The command at which it pulls with no force, per unit of its joint's position."""
    sign: np.ndarray
    """Of the way that a larger command pushes its joint."""

    @staticmethod
    def of(model: mujoco.MjModel) -> DrivenJoints:
        on_joints = model.actuator_trntype <= int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)
        joints, gear = np.where(on_joints, model.actuator_trnid[:, 0], 0), model.actuator_gear[:, 0]
        direct = on_joints & (model.jnt_type[joints] >= int(mujoco.mjtJoint.mjJNT_SLIDE)) & (model.actuator_plugin < 0)
        direct &= (model.actuator_actnum == 0) & (model.actuator_gaintype == int(mujoco.mjtGain.mjGAIN_FIXED))
        anchor = gear * command_per_length(model)
        direct &= (anchor != 0) | (model.actuator_biasprm[:, 2] == 0)
        places = model.jnt_qposadr[joints], model.nq + model.jnt_dofadr[joints]
        return DrivenJoints(direct, *places, anchor, np.sign(gear * model.actuator_gainprm[:, 0]))

    def leads(self, state: np.ndarray, control: np.ndarray) -> np.ndarray:
        """The part of each command that makes force."""
        return control - self.anchor * state[:, self.position]


@dataclass(frozen=True, eq=False)
class Actuation:
    delay: np.ndarray
    lag: np.ndarray
    """Each is one number, in seconds. The lag is a first-order filter's time constant."""
    dead_band: np.ndarray
    """For each actuator: a command, or a servo's error, makes no force up to this size."""
    speed_loss: np.ndarray
    """For each actuator: the share of its force that it loses per unit of speed, while it drives its joint on."""

    @staticmethod
    def ideal(actuators: int) -> Actuation:
        return Actuation(np.zeros(1), np.zeros(1), np.zeros(actuators), np.zeros(actuators))

    def weights(self, period: float, substeps: int) -> np.ndarray:
        """(substeps, lags): the share of each substep's mean command that each recent action makes up."""
        delay, lag = self.delay.item(), max(self.lag.item(), 1e-12)
        lags = math.ceil((delay + SETTLING * lag) / period - 1e-6)
        since = np.maximum(period * (np.linspace(0, 1, substeps + 1)[:, None] + np.arange(lags)) - delay, 0)
        arrived = np.diff(since + lag * np.expm1(-since / lag), axis=0) * substeps / period
        return np.diff(arrived, axis=1, prepend=0, append=1)

    def delivered(self, joints: DrivenJoints, state: np.ndarray, control: np.ndarray, times: np.ndarray) -> np.ndarray:
        """`control` is (rows, times, actuators). The joints are taken to keep their speed for that long."""
        if not (self.dead_band.any() or self.speed_loss.any()):
            return control
        speed = state[:, None, joints.velocity]
        lead = control - joints.anchor * (state[:, None, joints.position] + times[:, None] * speed)
        felt = lead - lead.clip(-self.dead_band, self.dead_band)
        left = (1 - self.speed_loss * speed * joints.sign * np.sign(lead)).clip(0, 1)
        return control - lead + left * felt
