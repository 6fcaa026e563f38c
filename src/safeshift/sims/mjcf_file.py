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
    if not model.nu:
        raise InputError(f"{path} has no actuator")
    if control_period is None:
        return simulator
    substeps = math.ceil(control_period / model.opt.timestep - 1e-6)
    if not math.isclose(substeps * model.opt.timestep, control_period):
        simulator = simulator.overriding({"opt.timestep": np.array([control_period / substeps])})
    return replace(simulator, substeps=substeps)
