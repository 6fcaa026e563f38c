"""An MJCF model's physical parameters, as bounded changes from their values in the file."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from safeshift.sims.actuators import POWERS, Powers, having, powers_of
from safeshift.sims.mujoco import MujocoSimulator

# The model fields that each quantity lives in, with its columns there. An actuator's depend on its type.
EVERY = slice(None)
FIELDS: dict[str, dict[str, slice | None]] = {
    "gravity": {"opt.gravity": None},
    "friction": {"geom_friction": slice(1), "pair_friction": slice(2)},
    "mass": {"body_mass": None, "body_inertia": None},
    "inertia": {"body_inertia": None},
    "force limit": {"actuator_forcerange": None, "jnt_actfrcrange": None},
    "link offset": {"body_pos": None},
    "damping": {"dof_damping": None},
    "armature": {"dof_armature": None},
    "stiffness": {"jnt_stiffness": None},
    "dry friction": {"dof_frictionloss": None},
    "wheel size": {"geom_size": None, "geom_rbound": None, "geom_aabb": None},
    **{f"centre of mass in {name}": {"body_ipos": slice(axis, axis + 1)} for axis, name in enumerate("xyz")},
    **{f"gravity along {name}": {"opt.gravity": None} for name in "xy"},
}
LARGEST_FACTOR = {"gravity": 12.0, "friction": 12.0, "mass": 6.0, "inertia": 3.0, "gain": 6.0, "link offset": 1.3}
LARGEST_FACTOR |= {"servo stiffness": 6.0, "motor constant": 3.0, "force limit": 6.0, "wheel size": 1.3}
LARGEST_RISE = 5.0
LARGEST_SLOPE = 0.2
MOST_NAMED = 8


@dataclass(frozen=True)
class Parameter:
    """One quantity, in one part of the robot or in all. A change of zero leaves it as it is.

    A quantity that must be positive changes by the logarithm of a factor. One that may be zero, in the
    file or in truth, changes by a multiple of its `units`.
    """

    quantity: str
    part: str | None
    rows: tuple[int, ...] | None
    units: tuple[float, ...] | None = None

    @property
    def name(self) -> str:
        return self.quantity if self.part is None else f"{self.quantity} of {self.part}"

    @property
    def is_shift(self) -> bool:
        """Whether it may have either sign."""
        return self.quantity.startswith(("centre of mass", "gravity along"))

    @property
    def limits(self) -> tuple[float, float]:
        if self.units is not None:
            return -1.0, 1.0 if self.is_shift else LARGEST_RISE
        return -math.log(LARGEST_FACTOR[self.quantity]), math.log(LARGEST_FACTOR[self.quantity])

    def allows(self, change: float) -> bool:
        """A fit that ends on a bound wanted to go further, which is physical only if the bound is zero."""
        low, high = self.limits
        return change < 0.98 * high and (change > 0.98 * low or (self.units is not None and not self.is_shift))

    def apply(self, change: float, values: Mapping[str, np.ndarray], powers: Mapping[str, Powers]) -> None:
        """Changes `values`, a model's fields, in place. `powers` are that model's, for the actuators' quantities."""
        rows = EVERY if self.rows is None else list(self.rows)
        if self.quantity in powers:
            for field, power in powers[self.quantity].items():
                values[field][rows] *= math.exp(change) ** power[rows]
            return
        for field, columns in FIELDS[self.quantity].items():
            place = rows if columns is None else (rows, columns)
            if self.units is None:
                values[field][place] *= math.exp(change)
            else:
                values[field][place] += change * np.array(self.units)

    def describe(self, change: float) -> str:
        if self.units is None:
            return f"{self.name} x {math.exp(change):.3g}"
        return f"{self.name} {change * np.mean(self.units):+.3g}"


FRICTION = Parameter("friction", None, None)
FORCE_LIMIT = Parameter("force limit", None, None)


def parameters_of(model: mujoco.MjModel) -> list[Parameter]:
    joints = inner_joints(model)
    dofs = model.jnt_dofadr[joints]
    joint_names = [model.joint(joint).name or f"joint {joint}" for joint in joints]

    def factors(quantity: str, kind: str, has_it: np.ndarray) -> Iterator[Parameter]:
        rows = np.flatnonzero(has_it)
        return _together_and_apart(quantity, rows, [getattr(model, kind)(i).name or f"{kind} {i}" for i in rows], None)

    def amounts(quantity: str, rows: np.ndarray, per_inertia: float) -> Iterator[Parameter]:
        (field,) = FIELDS[quantity]
        nominal = getattr(model, field)[rows]
        units = np.where(nominal > 0, nominal, per_inertia * model.dof_M0[dofs])
        return _together_and_apart(quantity, rows, joint_names, units)

    return [
        Parameter("gravity", None, None),
        FRICTION,
        *[FORCE_LIMIT] * bool(model.actuator_forcelimited.any() or model.jnt_actfrclimited.any()),
        *factors("mass", "body", model.body_mass > 0),
        *factors("inertia", "body", model.body_mass > 0),
        *(part for quantity in POWERS for part in factors(quantity, "actuator", having(model, quantity))),
        *factors("wheel size", "geom", _wheels(model)),
        *factors("link offset", "body", (model.body_parentid > 0) & model.body_pos.any(axis=1)),
        *amounts("damping", dofs, 1.0),  # a unit would stop the joint in about a second
        *amounts("armature", dofs, 0.1),
        *amounts("stiffness", joints, 10.0),  # a unit would swing it at about 0.5 Hz
        *amounts("dry friction", dofs, 4.0),  # a unit would stop 1 rad/s in a quarter of a second
    ]


def shifts_of(model: mujoco.MjModel) -> list[Parameter]:
    """A slope, and each centre of mass, by up to twice its body's radius of gyration."""
    tilt = LARGEST_SLOPE * float(np.linalg.norm(model.opt.gravity))
    slopes = [Parameter(f"gravity along {name}", None, (axis,), (tilt,)) for axis, name in enumerate("xy")]
    # MuJoCo has compiled a simple body's centre in for good.
    bodies = np.flatnonzero((model.body_mass > 0) & (model.body_simple == 0) & (model.body_weldid > 0))
    sizes = 2 * np.sqrt(model.body_inertia[bodies].max(axis=1) / model.body_mass[bodies])
    return slopes + [
        Parameter(f"centre of mass in {axis}", model.body(body).name or f"body {body}", (body,), (size,))
        for body, size in zip(bodies.tolist(), sizes.tolist(), strict=True)
        for axis in "xyz"
    ]


def changed(simulator: MujocoSimulator, changes: Mapping[Parameter, float]) -> MujocoSimulator:
    changes = {part: change for part, change in changes.items() if change}
    quantities = {part.quantity for part in changes}
    powers = {quantity: powers_of(simulator.model, quantity) for quantity in quantities & POWERS.keys()}
    fields = {field for quantity in quantities for field in (FIELDS | powers)[quantity]}
    values = {field: simulator.value(field).copy() for field in sorted(fields)}
    for part, change in changes.items():
        part.apply(change, values, powers)
    for field in {field for part in changes if part.units and not part.is_shift for field in FIELDS[part.quantity]}:
        values[field] = np.maximum(values[field], 0)
    return simulator.overriding(values) if values else simulator


def described(changes: Mapping[Parameter, float]) -> str:
    if len(changes) <= MOST_NAMED:
        return ", ".join(part.describe(change) for part, change in changes.items())
    largest = sorted(changes.items(), key=lambda item: -abs(item[1]))[: MOST_NAMED // 2]
    return f"{described(dict(largest))} and {len(changes) - len(largest)} smaller changes"


def latin_hypercube(
    parameters: Sequence[Parameter], spreads: np.ndarray | float, count: int, rng: np.random.Generator
) -> list[dict[Parameter, float]]:
    """Changes for `count` worlds, laid out so that few still cover each parameter's range."""
    levels = rng.permuted(np.tile(np.linspace(-1, 1, count), (len(parameters), 1)), axis=1).T
    return [dict(zip(parameters, row * spreads, strict=True)) for row in levels]


def _wheels(model: mujoco.MjModel) -> np.ndarray:
    """Whether each geom is round, makes contacts, and turns on a hinge with no stops."""
    turning = model.jnt_bodyid[(model.jnt_type == int(mujoco.mjtJoint.mjJNT_HINGE)) & (model.jnt_limited == 0)]
    shapes = [int(getattr(mujoco.mjtGeom, f"mjGEOM_{name}")) for name in ("SPHERE", "CYLINDER", "ELLIPSOID")]
    touching = (model.geom_contype | model.geom_conaffinity) != 0
    return np.isin(model.geom_type, shapes) & np.isin(model.geom_bodyid, turning) & touching


def _together_and_apart(
    quantity: str, rows: np.ndarray, names: list[str], units: np.ndarray | None
) -> Iterator[Parameter]:
    if len(rows) > 1:
        yield Parameter(quantity, None, tuple(rows.tolist()), None if units is None else tuple(units.tolist()))
    for index, (row, name) in enumerate(zip(rows.tolist(), names, strict=True)):
        yield Parameter(quantity, name, (row,), None if units is None else (float(units[index]),))


def inner_joints(model: mujoco.MjModel) -> np.ndarray:
    """Hinges and slides, less those that only stand for a floating base."""
    single = np.isin(model.jnt_type, [int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)])
    on_joints = model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT)
    driven = np.isin(np.arange(model.njnt), model.actuator_trnid[on_joints, 0])
    physical = (model.body_parentid[model.jnt_bodyid] > 0) | driven | (model.dof_damping[model.jnt_dofadr] > 0)
    return np.flatnonzero(single & physical)
