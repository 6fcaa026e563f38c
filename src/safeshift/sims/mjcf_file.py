"""An MJCF file, with all that it includes, as a simulator that needs no file any more."""

import math
import os
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np

from safeshift.core.errors import InputError, read_text
from safeshift.sims.mujoco import Assets, MujocoSimulator

MOST_BYTES = 500_000_000
SLEEP = int(mujoco.mjtEnableBit.mjENBL_SLEEP)


def read_mjcf(path: Path, control_period: float | None = None) -> MujocoSimulator:
    """The model's timestep is shortened as far as it takes to divide the control period."""
    text = read_text(path)
    try:
        mujoco.MjSpec.from_file(str(path))  # it names the line of a fault, and a file that is missing
        included = {Path(name).absolute() for name in mujoco.mju_getXMLDependencies(str(path.absolute()))}
        included = {file for file in included - {path.absolute()} if file.is_file()}
        if sum(file.stat().st_size for file in included) > MOST_BYTES:
            raise InputError(f"its meshes and textures are over the limit of {MOST_BYTES // 10**6} MB")
        files = {
            Path(os.path.relpath(file, path.parent)).as_posix(): np.fromfile(file, np.uint8)
            for file in sorted(included)
        }
        simulator = MujocoSimulator(text, 1, assets=Assets(files) if files else None)
        model = simulator.model
    except (ValueError, mujoco.FatalError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from error
    _require_plain(path, model)
    if model.opt.enableflags & SLEEP:  # whether a body sleeps is no part of a state
        simulator = simulator.overriding({"opt.enableflags": np.array([model.opt.enableflags & ~SLEEP])})
    if control_period is None:
        return simulator
    substeps = math.ceil(control_period / model.opt.timestep * (1 - 1e-7))
    if not math.isclose(substeps * model.opt.timestep, control_period):
        simulator = simulator.overriding({"opt.timestep": np.array([control_period / substeps])})
    return replace(simulator, substeps=substeps)


def _require_plain(path: Path, model: mujoco.MjModel) -> None:
    """Each step starts from qpos, qvel and act alone, so whatever else a model remembers would be lost."""
    if not model.nu:
        raise InputError(f"{path} has no actuator")
    for index in range(model.nactuator):
        name = mujoco.mj_id2name(model, mujoco.mjtObj.mjOBJ_ACTUATOR, index) or str(index)
        if (model.actuator_ctrlnum[index], model.actuator_outnum[index]) != (1, 1):
            raise InputError(f"{path}: actuator {name!r} must have one input and one output")
        if model.actuator_delay[index]:
            raise InputError(
                f"{path}: actuator {name!r} has a delay; remove it, and `auto` finds the delay in the logs"
            )
    if mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_PLUGIN | mujoco.mjtState.mjSTATE_PLASTIC):
        raise InputError(f"{path} has a plugin or a plastic material with a state of its own, which logs cannot set")
