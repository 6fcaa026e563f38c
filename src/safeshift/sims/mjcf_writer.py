"""A simulator as an MJCF file that plain MuJoCo loads. The file keeps its author's classes, units and notation."""

import math
import warnings
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import mujoco
import numpy as np

from safeshift.core.errors import InputError
from safeshift.sims.model_files import parsed
from safeshift.sims.mujoco import MujocoSimulator

ARCHIVED = "model.xml"
INFERRED = (
    *("body_mass", "body_inertia", "body_ipos", "body_iquat", "dof_damping", "jnt_stiffness"),
    *("actuator_biasprm", "actuator_ctrlrange", "actuator_actrange"),
)
"""The fields that a file may leave to the compiler, which would work them out anew from the changed ones."""
LINEAR_INTERPOLATION = 1
SPARE_SAMPLES = 2


def write_mjcf(simulator: MujocoSimulator, file: Path, delay: float = 0.0) -> None:
    """Includes are written into `file`, and assets beside it. `delay`, in seconds, is added to every actuator's own."""
    files = {name: content.tobytes() for name, content in simulator.assets.files.items()} if simulator.assets else {}
    # The model's own warnings were shown when it was read.
    with TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        archive = Path(scratch, "model.mjz")
        try:
            spec = parsed(simulator.mjcf, files, archive.parent)
            simulator.additions.apply(spec)
            _take_values(spec, simulator)
            _add_delay(spec, delay)
            spec.compiler.savecompiled = spec.compiler.savecanonical = False  # compiled values are saved rounded
            spec.encode(str(archive), spec.compile())
        except (ValueError, mujoco.FatalError) as error:
            raise InputError(f"MuJoCo cannot save the fitted model: {' '.join(str(error).split())}") from error
        _unpack(archive, file)


def _take_values(spec: mujoco.MjSpec, simulator: MujocoSimulator) -> None:
    spec.compile()
    _stop_inferring(spec, simulator.model)
    fields = [*INFERRED]
    for name in simulator.overrides:
        if name.startswith("opt."):
            setattr(spec.option, name.removeprefix("opt."), np.squeeze(simulator.value(name))[()])
        else:
            fields.append(name)
    model = spec.compile()
    for joint in spec.joints:  # copy_back passes over this field
        compiled, wanted = (each.jnt_actfrcrange[joint.id] for each in (model, simulator.model))
        joint.actfrcrange *= np.divide(wanted, compiled, out=np.ones(2), where=compiled != 0)
    for name in fields:
        getattr(model, name)[:] = simulator.value(name)
    spec.copy_back(model)


def _stop_inferring(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    spec.compiler.settotalmass = -1
    for body in spec.bodies:  # each may have its own compiler, as that of an attached model does
        body.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO
    for body in [x for x in spec.bodies if model.body_mass[x.id] and not x.explicitinertial]:
        spec.adopt_inertial(body)
    for body in spec.bodies:
        body.compiler.boundmass = body.compiler.boundinertia = 0
    for joint in spec.joints:
        joint.springdamper = np.zeros(2)
    for actuator in spec.actuators:
        own = model.actuator(actuator.id)
        actuator.biastype, actuator.biasprm = mujoco.mjtBias(own.biastype.item()), own.biasprm
        if actuator.inheritrange:
            actuator.inheritrange, actuator.ctrlrange, actuator.actrange = 0, own.ctrlrange, own.actrange


def _add_delay(spec: mujoco.MjSpec, delay: float) -> None:
    for actuator in spec.actuators if delay else ():
        if not actuator.delay:  # a held sample would round the delay up to whole timesteps
            actuator.interp = LINEAR_INTERPOLATION
        actuator.delay += delay
        actuator.nsample = max(actuator.nsample, math.ceil(actuator.delay / spec.option.timestep) + SPARE_SAMPLES)


def _unpack(archive: Path, file: Path) -> None:
    """MuJoCo's archive has every asset, but some under their paths in the scratch folder that it lies in."""
    scratch = archive.parent.relative_to(archive.anchor).as_posix()
    with zipfile.ZipFile(archive) as members:
        file.write_text(members.read(ARCHIVED).decode().replace(scratch, "assets"), encoding="utf-8")
        for member in members.infolist():
            if member.filename != ARCHIVED:
                member.filename = member.filename.replace(scratch, "assets")
                members.extract(member, file.parent)
