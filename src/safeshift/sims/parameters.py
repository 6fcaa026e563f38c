"""An MJCF model's physical parameters, as changes from their values in the file."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from safeshift.sims.actuators import POWERS, Powers, having, powers_of
from safeshift.sims.mujoco import MujocoSimulator

LONGEST_DELAY = 0.25
"""In seconds."""


class Quantity(NamedTuple):
    """Sizes are changes, as a `Parameter` counts them."""

    fields: Mapping[str, int | slice | None]
    """Those that it lives in, with its columns there. An actuator's depend on its type."""
    unit: str
    shared_error: float
    own_error: float
    """How far a file is usually off in all parts alike, and in each part alone. Far larger errors occur too."""
    reach: float = 1.0
    """A change over which its effect is no longer nearly linear."""
    most: float = 2.0
    signed: bool = False


def _along(name: str, field: str, axes: str, unit: str, error: float, reach: float, most: float) -> dict[str, Quantity]:
    return {
        f"{name} {axis}": Quantity({field: column}, unit, 0, error, reach, most, signed=True)
        for column, axis in enumerate(axes)
    }


FACTOR = "x the file's"
QUANTITIES = {
    "gravity": Quantity({"opt.gravity": None}, "m/s^2", 0.003, 0, 0.5, 2.5),
    **_along("gravity along", "opt.gravity", "xy", "m/s^2", 0.005, 0.1, 0.3),
    "fluid drag": Quantity(dict.fromkeys(["opt.density", "opt.viscosity"]), FACTOR, 0.3, 0, most=7),
    "friction": Quantity({"geom_friction": 0, "pair_friction": slice(2)}, FACTOR, 0.3, 0, 1.2, 2.5),
    "contact time constant": Quantity({"geom_solref": 0, "pair_solref": 0}, FACTOR, 0.1, 0, most=1.5),
    "contact damping": Quantity({"geom_solref": 1, "pair_solref": 1}, FACTOR, 0.1, 0, most=1.5),
    "mass": Quantity({"body_mass": None, "body_inertia": None}, "kg", 0.1, 0.06, 0.6, 3),
    "inertia": Quantity({"body_inertia": None}, FACTOR, 0.08, 0.05),
    **_along("centre of mass in", "body_ipos", "xyz", "m", 0.05, 0.5, 4),
    "link offset": Quantity({"body_pos": None}, FACTOR, 0, 0.002, 0.1, 0.3),
    "wheel size": Quantity(dict.fromkeys(["geom_size", "geom_rbound", "geom_aabb"]), FACTOR, 0.01, 0.005, 0.03, 0.3),
    "armature": Quantity({"dof_armature": None}, "kg m^2", 0.8, 0.15, most=9),
    "damping": Quantity({"dof_damping": None}, "N m s/rad", 0.8, 0.15, most=9),
    "dry friction": Quantity({"dof_frictionloss": None}, "N m", 0.8, 0.2, most=9),
    "stiffness": Quantity({"jnt_stiffness": None}, "N m/rad", 0.05, 0.05, most=6),
    "coupled armature": Quantity({"tendon_armature": None}, "kg m^2", 0, 0.02, most=9),
    "coupled damping": Quantity({"tendon_damping": None}, "N m s/rad", 0, 0.02, most=9),
    "coupled dry friction": Quantity({"tendon_frictionloss": None}, "N m", 0, 0.02, most=9),
    "encoder zero": Quantity(dict.fromkeys(["qpos0", "qpos_spring"]), "rad", 0, 0.005, 0.1, 1, signed=True),
    "gain": Quantity({}, FACTOR, 0.12, 0.04, 0.6),
    "servo stiffness": Quantity({}, FACTOR, 0.1, 0.02, 0.6),
    "motor constant": Quantity({}, FACTOR, 0.1, 0.03, 0.6),
    "force limit": Quantity(dict.fromkeys(["actuator_forcerange", "jnt_actfrcrange"]), FACTOR, 0.15, 0, 0.15),
    "force offset": Quantity({"actuator_biasprm": 0}, "N m", 0, 0.005, 0.3, 1, signed=True),
    "dead band": Quantity({"actuation.dead_band": None}, "command", 0.2, 0.1, 2, 5),
    "torque-speed loss": Quantity({"actuation.speed_loss": None}, "s/rad", 0.3, 0.1, 2, 4),
    "delay": Quantity({"actuation.delay": None}, "s", 0.5, 0, 0.6, 9),
    "actuator lag": Quantity({"actuation.lag": None}, "s", 0.3, 0, most=4),
    "sensor lag": Quantity({}, "s", 0, 0.2, most=4),
}
RESISTANCES = ("armature", "damping", "dry friction")
MASSES_AND_FORCES = (
    "mass",
    "fluid drag",
    "gain",
    "force offset",
    "stiffness",
    *RESISTANCES,
    *(f"coupled {x}" for x in RESISTANCES),
)
KINEMATIC = ("link offset", "encoder zero")


@dataclass(frozen=True)
class Parameter:
    """One quantity in one part of the robot. A change of zero leaves it as it is.

    A signed one changes by multiples of its `scale`. Any other changes by the logarithm of a factor on its value plus
    its `scale`, so one that the file gives as zero can reach any size.
    """

    quantity: str
    part: str | None = None
    row: int | None = None
    nominal: float = 1.0
    scale: float = 0.0

    @property
    def name(self) -> str:
        return self.quantity if self.part is None else f"{self.quantity} of {self.part}"

    @property
    def kind(self) -> Quantity:
        return QUANTITIES[self.quantity]

    @property
    def limits(self) -> tuple[float, float]:
        most = self.kind.most
        if self.kind.signed or not self.scale:
            return -most, most
        return self.change_to(0), self.change_to(LONGEST_DELAY) if self.quantity == "delay" else most

    def value(self, change: float) -> float:
        if self.kind.signed:
            return self.nominal + self.scale * change
        return max((self.nominal + self.scale) * math.exp(change) - self.scale, 0.0)

    def change_to(self, value: float) -> float:
        if self.kind.signed:
            return (value - self.nominal) / self.scale
        return math.log((value + self.scale) / (self.nominal + self.scale))

    def apply(self, change: float, values: Mapping[str, np.ndarray], powers: Mapping[str, Powers]) -> None:
        """Changes `values`, a model's fields, in place. `powers` are that model's, for the actuators' quantities."""
        for field, power in powers.get(self.quantity, {}).items():
            values[field][self.row] *= math.exp(change) ** power[self.row]
        for field, columns in self.kind.fields.items():
            place = (... if self.row is None else self.row, *([] if columns is None else [columns]))
            if self.scale:
                values[field][place] += self.value(change) - self.nominal
            else:
                values[field][place] *= math.exp(change)

    def describe(self, change: float) -> str:
        if not self.scale:
            return f"{self.name} x {math.exp(change):.3g}"
        return f"{self.name} {self.value(change) - self.nominal:+.3g}"


class Motion(NamedTuple):
    """Typical sizes of a robot's motion. They give a scale to what its file leaves at zero."""

    force: np.ndarray
    travel: np.ndarray
    speed: np.ndarray
    acceleration: np.ndarray
    """For each degree of freedom."""
    lead: np.ndarray
    """For each actuator, the part of its command that makes force."""


def parameters_of(simulator: MujocoSimulator, motion: Motion) -> list[Parameter]:
    model = simulator.model
    return [
        *_of_the_world(model),
        *_of_bodies(model),
        *_of_joints(simulator, motion),
        *_of_actuators(simulator, motion),
    ]


def _of_the_world(model: mujoco.MjModel) -> Iterator[Parameter]:
    if gravity := float(np.linalg.norm(model.opt.gravity)):
        yield Parameter("gravity", nominal=gravity)
    if model.opt.density or model.opt.viscosity:
        yield Parameter("fluid drag")
    if touches(model):
        yield from map(Parameter, ("friction", "contact time constant", "contact damping"))
    if gravity:
        yield from (
            Parameter(f"gravity along {x}", None, None, model.opt.gravity[i], gravity) for i, x in enumerate("xy")
        )
    for geom in np.flatnonzero(_wheels(model)).tolist():
        yield Parameter("wheel size", _name(model, "geom", geom), geom)


def _of_bodies(model: mujoco.MjModel) -> Iterator[Parameter]:
    for body in range(1, model.nbody):
        name, mass = _name(model, "body", body), float(model.body_mass[body])
        if (
            model.body_parentid[body] > 0
            and model.body_weldid[model.body_parentid[body]]
            and model.body_pos[body].any()
        ):
            yield Parameter("link offset", name, body)
        if mass:
            yield Parameter("mass", name, body, mass)
        if mass and model.body_weldid[body]:
            yield Parameter("inertia", name, body)
            centre = model.body_ipos[body]
            size = math.sqrt(model.body_inertia[body].max() / mass + centre @ centre / 4)
            yield from (Parameter(f"centre of mass in {x}", name, body, centre[i], size) for i, x in enumerate("xyz"))


def _of_joints(simulator: MujocoSimulator, motion: Motion) -> Iterator[Parameter]:
    model = simulator.model

    def resistances(prefix: str, name: str, row: int, dof: int) -> Iterator[Parameter]:
        """Each scale would account for a few percent of the joint's usual force."""
        for quantity, size in zip(RESISTANCES, (motion.acceleration, motion.speed, None), strict=True):
            (field,) = QUANTITIES[prefix + quantity].fields
            scale = 0.03 * motion.force[dof] / (1 if size is None else size[dof])
            yield Parameter(prefix + quantity, name, row, float(getattr(model, field)[row]), float(scale))

    for joint in inner_joints(model).tolist():
        name, dof, place = _name(model, "joint", joint), int(model.jnt_dofadr[joint]), int(model.jnt_qposadr[joint])
        yield from resistances("", name, dof, dof)
        spring = 0.03 * motion.force[dof] / motion.travel[dof]
        yield Parameter("stiffness", name, joint, float(model.jnt_stiffness[joint]), float(spring))
        if model.jnt_type[joint] == int(mujoco.mjtJoint.mjJNT_HINGE):
            yield Parameter("encoder zero", name, place, 0.0, 1.0)
    for tendon, (_, joint, _) in enumerate(simulator.couplings, model.ntendon - len(simulator.couplings)):
        yield from resistances("coupled ", model.tendon(tendon).name, tendon, model.joint(joint).dofadr.item())


def _of_actuators(simulator: MujocoSimulator, motion: Motion) -> Iterator[Parameter]:
    model, joints, period = simulator.model, simulator.driven_joints, simulator.control_period
    for quantity in POWERS:
        for row in np.flatnonzero(having(model, quantity)).tolist():
            yield Parameter(quantity, _name(model, "actuator", row), row)
    if model.actuator_forcelimited.any() or model.jnt_actfrclimited.any():
        yield Parameter("force limit")
    for row in np.flatnonzero(joints.direct).tolist():
        name, lead = _name(model, "actuator", row), float(motion.lead[row])
        yield Parameter("dead band", name, row, 0.0, 0.01 * lead)
        yield Parameter(
            "torque-speed loss", name, row, 0.0, 0.01 / float(motion.speed[joints.velocity[row] - model.nq])
        )
        yield Parameter("force offset", name, row, 0.0, lead * abs(model.actuator_gainprm[row, 0]))
    yield Parameter("delay", None, None, 0.0, max(period / 2, 0.005))
    yield Parameter("actuator lag", None, None, 0.0, max(period / 4, 0.0025))


def changed(simulator: MujocoSimulator, changes: Mapping[Parameter, float]) -> MujocoSimulator:
    changes = {part: change for part, change in changes.items() if change}
    quantities = {part.quantity for part in changes}
    powers = {quantity: powers_of(simulator.model, quantity) for quantity in quantities & POWERS.keys()}
    fields = {field for quantity in quantities for field in powers.get(quantity, QUANTITIES[quantity].fields)}
    values = {field: np.array(simulator.value(field), ndmin=1) for field in sorted(fields)}
    for part, change in changes.items():
        part.apply(change, values, powers)
    model = simulator.model
    if "qpos0" in values:  # the stops stay where they are, so they move in the encoders' coordinates
        values["jnt_range"] = model.jnt_range + (values["qpos0"] - model.qpos0)[model.jnt_qposadr, None]
    if "force offset" in quantities:
        offset = values["actuator_biasprm"][:, 0] != model.actuator_biasprm[:, 0]
        values["actuator_biastype"] = np.where(offset, int(mujoco.mjtBias.mjBIAS_AFFINE), model.actuator_biastype)
    return simulator.overriding(values) if values else simulator


def touches(model: mujoco.MjModel) -> bool:
    """Whether anything that moves can meet the ground, or a loose object."""
    held = (model.body_weldid[model.geom_bodyid] == 0) & ((model.geom_contype | model.geom_conaffinity) != 0)
    ground = held & (model.geom_bodyid == 0)
    return bool(model.npair or ground.any() or (model.ntree > 1 and len(inner_joints(model)) < model.njnt))


def _name(model: mujoco.MjModel, kind: str, index: int) -> str:
    return getattr(model, kind)(index).name or f"{kind} {index}"


def _wheels(model: mujoco.MjModel) -> np.ndarray:
    """Whether each geom is round, makes contacts, and turns on a hinge with no stops."""
    turning = model.jnt_bodyid[(model.jnt_type == int(mujoco.mjtJoint.mjJNT_HINGE)) & (model.jnt_limited == 0)]
    shapes = [int(getattr(mujoco.mjtGeom, f"mjGEOM_{name}")) for name in ("SPHERE", "CYLINDER", "ELLIPSOID")]
    touching = (model.geom_contype | model.geom_conaffinity) != 0
    return np.isin(model.geom_type, shapes) & np.isin(model.geom_bodyid, turning) & touching


def inner_joints(model: mujoco.MjModel) -> np.ndarray:
    """Hinges and slides, less those that only stand for a floating base."""
    single = np.isin(model.jnt_type, [int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)])
    on_joints = model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT)
    driven = np.isin(np.arange(model.njnt), model.actuator_trnid[on_joints, 0])
    physical = (model.body_parentid[model.jnt_bodyid] > 0) | driven | (model.dof_damping[model.jnt_dofadr] > 0)
    return np.flatnonzero(single & physical)
