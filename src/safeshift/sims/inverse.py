"""The forces that a model needs for a motion, if nothing touches it, and what its actuators say of them."""

import copy
from typing import NamedTuple

import mujoco
import numpy as np

from safeshift.sims.actuators import command_per_length
from safeshift.sims.layouts import FREE, HINGE, SLIDE

AT_MOST_FILTERED = [int(getattr(mujoco.mjtDyn, f"mjDYN_{name}")) for name in ("NONE", "FILTER", "FILTEREXACT")]


class JointDrives(NamedTuple):
    """The actuators that turn or push one joint each, with a force that rises with the command."""

    actuators: np.ndarray
    joints: np.ndarray
    positions: np.ndarray
    """Their joints' entries in qpos."""
    dofs: np.ndarray
    gear: np.ndarray
    gain: np.ndarray
    """The force on the joint per unit of command."""
    holding: np.ndarray
    """For a position servo, the command that holds the joint still, per unit of its position. Otherwise 0."""
    damped: np.ndarray
    """Whether the actuator's force may depend on the joint's speed."""
    on_ground: np.ndarray
    """Whether the joint's robot is free to fall, so that it may stand on something whose forces are not known."""


def joint_drives(model: mujoco.MjModel) -> JointDrives:
    plain = model.actuator_trntype <= int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)
    plain &= (model.actuator_gaintype == int(mujoco.mjtGain.mjGAIN_FIXED)) & (model.actuator_plugin < 0)
    plain &= np.isin(model.actuator_dyntype, AT_MOST_FILTERED)
    plain &= (model.actuator_gainprm[:, 0] * model.actuator_gear[:, 0] != 0) & (model.nu == model.nactuator)
    own = np.flatnonzero(plain)
    joints = model.actuator_trnid[own, 0]
    # Where several actuators share a joint, its motion does not tell them apart.
    kept = np.isin(model.jnt_type[joints], (HINGE, SLIDE)) & (np.bincount(joints)[joints] == 1)
    own, joints = own[kept], joints[kept]
    gear = model.actuator_gear[own, 0]
    undriven = np.setdiff1d(np.flatnonzero(np.isin(model.jnt_type, (FREE, SLIDE))), joints)
    roots = model.body_rootid[model.jnt_bodyid]
    return JointDrives(
        own,
        joints,
        model.jnt_qposadr[joints],
        model.jnt_dofadr[joints],
        gear,
        gear * model.actuator_gainprm[own, 0],
        gear * command_per_length(model)[own],
        model.actuator_biastype[own] != int(mujoco.mjtBias.mjBIAS_NONE),
        np.isin(roots[joints], roots[undriven]),
    )


class Needs(NamedTuple):
    """Each is (samples, nv)."""

    velocity: np.ndarray
    inertial: np.ndarray
    """The force that the acceleration takes."""
    load: np.ndarray
    """That which gravity, the velocities, springs and dampers take."""


def needs_of_motion(model: mujoco.MjModel, qpos: np.ndarray, seconds: float) -> Needs:
    """At the middle one of three poses, `qpos` (samples, 3, nq), that are so many `seconds` apart."""
    model = copy.copy(model)
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
    data, (before, after) = mujoco.MjData(model), np.empty((2, model.nv))
    needs = Needs(*np.empty((3, len(qpos), model.nv)))
    for sample, poses in enumerate(np.ascontiguousarray(qpos)):
        mujoco.mj_differentiatePos(model, before, seconds, poses[0], poses[1])
        mujoco.mj_differentiatePos(model, after, seconds, poses[1], poses[2])
        data.qpos = poses[1]
        data.qvel = needs.velocity[sample] = (before + after) / 2
        mujoco.mj_fwdPosition(model, data)
        mujoco.mj_fwdVelocity(model, data)
        mujoco.mj_mulM(model, data, needs.inertial[sample], (after - before) / seconds)
        needs.load[sample] = data.qfrc_bias - data.qfrc_passive
    return needs
