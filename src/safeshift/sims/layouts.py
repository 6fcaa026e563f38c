"""What an MJCF model says about the entries of its state."""

import mujoco
import numpy as np

from safeshift.core.layout import Layout
from safeshift.core.protocols import Simulator
from safeshift.sims.actuators import command_per_length
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.parameters import inner_joints

FREE, BALL, SLIDE, HINGE = (
    int(getattr(mujoco.mjtJoint, f"mjJNT_{name}")) for name in ("FREE", "BALL", "SLIDE", "HINGE")
)
POSITION_PARTS = {
    FREE: ["x", "y", "z", "qw", "qx", "qy", "qz"],
    BALL: ["qw", "qx", "qy", "qz"],
    SLIDE: ["position"],
    HINGE: ["angle"],
}
VELOCITY_PARTS = {
    FREE: ["vx", "vy", "vz", "wx", "wy", "wz"],
    BALL: ["wx", "wy", "wz"],
    SLIDE: ["velocity"],
    HINGE: ["velocity"],
}
TRIAL_TURNS = (1, -1000, 1000)
"""Far either way too, since an actuator at its force limit hides a small change."""


def layout_of(simulator: Simulator) -> Layout:
    if not isinstance(simulator, MujocoSimulator):
        return Layout.plain(simulator.state_size, simulator.actions.size)
    model = simulator.model
    positions: list[str] = []
    velocities: list[str] = []
    rates: dict[int, int] = {}
    hinges: dict[int, tuple[float, float] | None] = {}
    quaternions: dict[int, int | None] = {}
    for joint, kind in enumerate(model.jnt_type.tolist()):
        name = model.joint(joint).name or model.body(model.jnt_bodyid[joint]).name or f"joint {joint}"
        position, velocity = len(positions), model.nq + len(velocities)
        positions += [f"{name} {part}" for part in POSITION_PARTS[kind]]
        velocities += [f"{name} {part}" for part in VELOCITY_PARTS[kind]]
        linear = {FREE: 3, BALL: 0}.get(kind, 1)
        rates |= {position + axis: velocity + axis for axis in range(linear)}
        if kind in (FREE, BALL):
            quaternions[position + linear] = velocity + linear
        if kind == HINGE:
            low, high = model.jnt_range[joint].tolist()
            hinges[position] = (low, high) if model.jnt_limited[joint] else None
    actuators = tuple(model.actuator(index).name or f"actuator {index}" for index in range(model.nu))
    activations = [
        f"{name} activation" for name, count in zip(actuators, model.actuator_actnum, strict=True) for _ in range(count)
    ]
    groups = {"qpos": model.nq, "qvel": model.nv} | ({"act": model.na} if model.na else {})
    names = (*positions, *velocities, *activations)
    joints = tuple(model.joint(joint).name for joint in np.flatnonzero(np.isin(model.jnt_type, (HINGE, SLIDE))))
    on_joints = model.actuator_trntype <= int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)
    driven = tuple(model.joint(joint).name for joint in model.actuator_trnid[on_joints, 0])
    return Layout(groups, names, actuators, simulator.control_period, rates, hinges, quaternions, joints, driven)


def servo_anchors(model: mujoco.MjModel) -> np.ndarray:
    """(nq, nu): takes qpos to the command at which each position servo pulls with no force. 0 for other actuators."""
    anchors, commands = np.zeros((model.nq, model.nu)), command_per_length(model)
    for servo in np.flatnonzero(model.actuator_trntype <= int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)):
        if model.jnt_type[joint := model.actuator_trnid[servo, 0]] in (HINGE, SLIDE):
            anchors[model.jnt_qposadr[joint], servo] = model.actuator_gear[servo, 0] * commands[servo]
    return anchors


def servo_activations(model: mujoco.MjModel) -> dict[int, tuple[int, float]]:
    """For the entry of each servo's filtered or integrated target: its joint's, and the factor that gives no force."""
    kinds = [int(getattr(mujoco.mjtDyn, f"mjDYN_{name}")) for name in ("INTEGRATOR", "FILTER", "FILTEREXACT")]
    gain, stiffness, found = model.actuator_gainprm[:, 0], -model.actuator_biasprm[:, 1], {}
    servos = np.isin(model.actuator_dyntype, kinds) & (model.actuator_biastype == int(mujoco.mjtBias.mjBIAS_AFFINE))
    servos &= (model.actuator_trntype <= int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)) & (gain * stiffness != 0)
    for servo in np.flatnonzero(servos):
        if model.jnt_type[joint := model.actuator_trnid[servo, 0]] in (HINGE, SLIDE):
            entry = model.nq + model.nv + model.actuator_actadr[servo] + model.actuator_actnum[servo] - 1
            found[entry] = model.jnt_qposadr[joint], model.actuator_gear[servo, 0] * stiffness[servo] / gain[servo]
    return found


def repeating_angles(model: mujoco.MjModel) -> list[int]:
    """The entries of hinges whose full turns no stop, spring, actuator, tendon or gear counts.

    MuJoCo is asked, since a list of all that can count turns would fall behind it.
    """
    data = mujoco.MjData(model)
    # Some forces show only in motion, or under a command.
    data.qvel, data.act, data.ctrl = 0.1, 0.1, model.actuator_ctrlrange @ [0.3, 0.7] + 0.1

    def effects(qpos: np.ndarray) -> np.ndarray:
        data.qpos = qpos
        for stage in (mujoco.mj_fwdPosition, mujoco.mj_fwdVelocity, mujoco.mj_fwdActuation):
            stage(model, data)
        # A weld's error changes its sign with a quaternion's.
        errors = np.abs(data.efc_pos[: data.ne])
        return np.r_[data.ten_length, errors, data.qfrc_passive, data.actuator_force, data.act_dot]

    def repeats(entry: int) -> bool:
        turned = (effects(model.qpos0 + 2 * np.pi * turns * (np.arange(model.nq) == entry)) for turns in TRIAL_TURNS)
        return all(each.shape == usual.shape and np.allclose(each, usual, 1e-7, 1e-7) for each in turned)

    usual = effects(model.qpos0)
    return list(filter(repeats, model.jnt_qposadr[(model.jnt_type == HINGE) & (model.jnt_limited == 0)].tolist()))


def level_positions(model: mujoco.MjModel) -> list[int]:
    """The entries that say where a floating base is, across gravity."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    entries = []
    for joint in np.setdiff1d(np.arange(model.njnt), inner_joints(model)):
        if model.jnt_type[joint] in (FREE, SLIDE) and not model.jnt_limited[joint]:
            axes = np.eye(3) if model.jnt_type[joint] == FREE else data.xaxis[[joint]]
            entries += (model.jnt_qposadr[joint] + np.flatnonzero(np.abs(axes @ model.opt.gravity) < 1e-9)).tolist()
    return entries
