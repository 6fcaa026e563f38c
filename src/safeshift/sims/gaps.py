"""Gaps: ways to make a simulator wrong by a given level. Level 1 changes nothing."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import mujoco
import numpy as np

from safeshift.core.errors import InputError
from safeshift.core.protocols import Simulator
from safeshift.sims.mujoco import Drive, MujocoSimulator
from safeshift.sims.point import PointSimulator

Gap = Callable[[Any, float], Simulator]

# The structural gaps at level 2.
DEAD_ZONE = 0.6
WIND = np.array([-3.0, 1.0, 0.0])
WIND_PUSH = 0.08
"""The wind's force along x on a robot at rest, as a share of its weight."""


def gravity(simulator: MujocoSimulator, level: float) -> MujocoSimulator:
    """Scales the gravity vector."""
    return simulator.overriding({"opt.gravity": simulator.model.opt.gravity * level})


def friction(simulator: MujocoSimulator, level: float) -> MujocoSimulator:
    """Scales the sliding friction of every contact."""
    # The floor is scaled too: a contact takes the larger of its two geoms' values.
    model = simulator.model
    return simulator.overriding(
        {
            "geom_friction": model.geom_friction * [level, 1, 1],
            "pair_friction": model.pair_friction * [level, level, 1, 1, 1],
        },
    )


def density(simulator: MujocoSimulator, level: float) -> MujocoSimulator:
    """Scales every body's mass and inertia."""
    # Not the geoms' density, which `settotalmass` and explicit inertials would cancel.
    model = simulator.model
    return simulator.overriding({"body_mass": model.body_mass * level, "body_inertia": model.body_inertia * level})


def actuator(simulator: MujocoSimulator, level: float) -> MujocoSimulator:
    """Raises the size of each command, as a share of its range, to the power `level`."""
    drive = simulator.drive or Drive()
    return replace(simulator, drive=replace(drive, exponent=drive.exponent * level))


def dead_zone(simulator: MujocoSimulator, level: float) -> MujocoSimulator:
    """Small commands do nothing, and a full command is as strong as before."""
    width = DEAD_ZONE * _strength("dead_zone", level, below=1 + 1 / DEAD_ZONE)
    return replace(simulator, drive=replace(simulator.drive or Drive(), dead_zone=width))


def fluid(simulator: MujocoSimulator, level: float) -> MujocoSimulator:
    """Adds drag and a wind from ahead. The fluid's density is set by the robot's weight, to suit any size."""
    model = simulator.overriding({"opt.wind": WIND, "opt.density": np.ones(1)}).model
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    weight = model.body_mass.sum() * np.linalg.norm(model.opt.gravity)
    thickness = _strength("fluid", level) * WIND_PUSH * weight / np.abs(data.qfrc_fluid[:1])
    return simulator.overriding({"opt.wind": WIND, "opt.density": thickness})


def joint_range(simulator: MujocoSimulator, level: float) -> MujocoSimulator:
    """Divides every joint's travel by `level`, toward the rest pose."""
    model = simulator.model
    rest = np.clip(model.qpos0[model.jnt_qposadr], *model.jnt_range.T)[:, None]
    return simulator.overriding({"jnt_range": model.jnt_range + (1 / level - 1) * (model.jnt_range - rest)})


def mixed(simulator: MujocoSimulator, level: float) -> MujocoSimulator:
    """At level 2: gravity times 1.3, one link 12% longer, stiffer joint springs, and commands to the power 1.6."""
    model, strength = simulator.model, _strength("mixed", level)
    driven = model.actuator_trnid[:, 0]
    offsets, stiffness = model.body_pos.copy(), model.jnt_stiffness.copy()
    offsets[np.unique(model.jnt_bodyid[driven])[1]] *= 1 + 0.12 * strength
    # In proportion to the motors, since most of the robots have no springs to scale.
    stiffness[driven] += strength * (0.2 * stiffness[driven] + 0.05 * model.actuator_gear[:, 0])
    simulator = simulator.overriding({"body_pos": offsets, "jnt_stiffness": stiffness})
    return actuator(gravity(simulator, 1 + 0.3 * strength), 1 + 0.6 * strength)


def payload(simulator: MujocoSimulator, level: float) -> MujocoSimulator:
    """Scales the mass and inertia of the trunk, which is the first body."""
    model = simulator.model
    factor = np.where(np.arange(model.nbody) == 1, level, 1)
    return simulator.overriding(
        {"body_mass": model.body_mass * factor, "body_inertia": model.body_inertia * factor[:, None]}
    )


def servo(simulator: MujocoSimulator, level: float) -> MujocoSimulator:
    """Scales every servo's stiffness."""
    gain, bias = simulator.model.actuator_gainprm.copy(), simulator.model.actuator_biasprm.copy()
    gain[:, 0], bias[:, 1] = level * gain[:, 0], level * bias[:, 1]
    return simulator.overriding({"actuator_gainprm": gain, "actuator_biasprm": bias})


def optimistic(simulator: MujocoSimulator, level: float) -> MujocoSimulator:
    """At level 2: a trunk 30% lighter, servos 30% stiffer, 50% more grip, and half the armature."""
    strength = _strength("optimistic", level)
    simulator = simulator.overriding({"dof_armature": simulator.model.dof_armature / level})
    return friction(servo(payload(simulator, 0.7**strength), 1.3**strength), 1.5**strength)


def stretch(simulator: PointSimulator, level: float) -> PointSimulator:
    """Scales each step in y."""
    return PointSimulator(simulator.gain * [1, level])


def _strength(name: str, level: float, below: float = np.inf) -> float:
    """For a gap that adds something, and so has no level under 1."""
    if not 1 <= level < below:
        limit = f" and under {below:g}" if np.isfinite(below) else ""
        raise InputError(f"the level of gap {name!r} must be at least 1{limit}, not {level:g}")
    return level - 1


PARAMETER_GAPS: dict[str, Gap] = {"gravity": gravity, "friction": friction, "density": density}
STRUCTURAL_GAPS: dict[str, Gap] = {
    "actuator": actuator,
    "dead_zone": dead_zone,
    "fluid": fluid,
    "joint_range": joint_range,
    "mixed": mixed,
}
MUJOCO_GAPS = PARAMETER_GAPS | STRUCTURAL_GAPS
LEGGED_GAPS = PARAMETER_GAPS | {"payload": payload, "servo": servo, "optimistic": optimistic}
POINT_GAPS: dict[str, Gap] = {"stretch": stretch}
