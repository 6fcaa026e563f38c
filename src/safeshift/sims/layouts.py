"""What an MJCF model says about the entries of its state."""

import mujoco
import numpy as np

from safeshift.core.layout import Layout
from safeshift.core.protocols import Simulator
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
    return Layout(groups, names, actuators, simulator.control_period, rates, hinges, quaternions)


def servo_anchors(model: mujoco.MjModel) -> np.ndarray:
    """(nq, nu): takes qpos to the command at which each position servo pulls with no force. 0 for other actuators."""
    anchors, gain, stiffness = (
        np.zeros((model.nq, model.nu)),
        model.actuator_gainprm[:, 0],
        -model.actuator_biasprm[:, 1],
    )
    affine = model.actuator_biastype == int(mujoco.mjtBias.mjBIAS_AFFINE)
    # The command of one that integrates is a velocity.
    direct = model.actuator_dyntype != int(mujoco.mjtDyn.mjDYN_INTEGRATOR)
    on_joints = model.actuator_trntype <= int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)
    for servo in np.flatnonzero(affine & direct & on_joints & (gain != 0)):
        if model.jnt_type[joint := model.actuator_trnid[servo, 0]] in (HINGE, SLIDE):
            anchors[model.jnt_qposadr[joint], servo] = model.actuator_gear[servo, 0] * stiffness[servo] / gain[servo]
    return anchors


def repeating_angles(model: mujoco.MjModel) -> list[int]:
    """The entries of hinges whose full turns no stop, spring, servo, tendon or gear counts."""
    servos = model.actuator_biasprm[:, 1] != 0
    on_joints = model.actuator_trntype <= int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)
    coupled = model.eq_type == int(mujoco.mjtEq.mjEQ_JOINT)
    counting = np.r_[
        model.actuator_trnid[servos & on_joints, 0],
        model.wrap_objid[model.wrap_type == int(mujoco.mjtWrap.mjWRAP_JOINT)],
        model.eq_obj1id[coupled],
        model.eq_obj2id[coupled],
    ]
    free = (model.jnt_type == HINGE) & (model.jnt_limited == 0) & (model.jnt_stiffness == 0)
    return model.jnt_qposadr[free & ~np.isin(np.arange(model.njnt), counting)].tolist()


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
