"""An MJCF file, with all that it includes, as a simulator that needs no file any more."""

import math
import zipfile
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import mujoco
import numpy as np
from mujoco.batch import Batch

from safeshift.core.errors import InputError, read_text
from safeshift.core.protocols import Simulator
from safeshift.sims.hidden import samples_needed
from safeshift.sims.model_files import files_named_by
from safeshift.sims.mujoco import Assets, MujocoSimulator

MOST_BYTES = 500_000_000
SLEEP = int(mujoco.mjtEnableBit.mjENBL_SLEEP)
NO_WARM_START = int(mujoco.mjtDisableBit.mjDSBL_WARMSTART)
SOLVER_CAPS = ("iterations", "ls_iterations")


def read_mjcf(path: Path, control_period: float | None = None) -> MujocoSimulator:
    """The model's timestep is shortened as far as it takes to divide the control period."""
    try:
        simulator = _from_archive(path) if zipfile.is_zipfile(path) else _from_text(path)
        model = simulator.model
    except (ValueError, mujoco.FatalError, zipfile.BadZipFile) as error:
        message = " ".join(str(error).split())
        raise InputError(message if message.startswith(str(path)) else f"{path}: {message}") from error
    if model.opt.enableflags & SLEEP:  # whether a body sleeps is no part of a state
        simulator = simulator.overriding({"opt.enableflags": np.array([model.opt.enableflags & ~SLEEP])})
    _require_supported(path, simulator.model)
    simulator = _solved_fully(simulator)
    if control_period is None:
        return simulator
    substeps = math.ceil(control_period / model.opt.timestep * (1 - 1e-7))
    if not math.isclose(substeps * model.opt.timestep, control_period):
        simulator = simulator.overriding({"opt.timestep": np.array([control_period / substeps])})
        for part, count in samples_needed(simulator.model).items():
            raise InputError(
                f"{path}: {part} needs an nsample of {count} to hold its delay, since the timestep is shortened "
                f"to {control_period / substeps:.4g} to divide the control period"
            )
    return replace(simulator, substeps=substeps)


def _solved_fully(simulator: MujocoSimulator) -> MujocoSimulator:
    """A solver that is stopped early leans on its last answer, the warm start, which is no part of a state.

    No step from a state alone can repeat that motion, so it gets the motion that the warm start approximates.
    """
    own, usual = simulator.model.opt, mujoco.MjOption()
    if own.disableflags & NO_WARM_START:
        return simulator
    raised = {name: getattr(usual, name) for name in SOLVER_CAPS if getattr(own, name) < getattr(usual, name)}
    return simulator.overriding({f"opt.{name}": np.array([value]) for name, value in raised.items()})


def solver_notes(simulator: Simulator) -> list[str]:
    overrides = simulator.overrides if isinstance(simulator, MujocoSimulator) else {}
    names = [name for name in SOLVER_CAPS if f"opt.{name}" in overrides]
    note = (
        f"Used MuJoCo's default solver {' and '.join(names)}. A solver that stops sooner leans on a warm start, which "
        "is no part of a state. So contacts, limits and dry friction may act otherwise than when you step the model "
        'yourself. With <flag warmstart="disable"/> it keeps its own solver, and the two agree.'
    )
    return [note] if names else []


def _from_text(path: Path) -> MujocoSimulator:
    if path.suffix.lower() == ".mjb":
        raise InputError("a compiled model opens in only one version of MuJoCo; give its MJCF file or an .mjz archive")
    text, named = read_text(path), files_named_by(path)
    _require_small(sum(file.stat().st_size for file in named.values()))
    mujoco.MjModel.from_xml_path(str(path.absolute()))  # in place, or a namesake could stand in for a missing file
    files = {name: np.fromfile(file, np.uint8) for name, file in named.items()}
    return MujocoSimulator(text, 1, assets=Assets(files) if files else None)


def _from_archive(path: Path) -> MujocoSimulator:
    roots = ["model.xml", f"{path.stem}.xml", f"{path.stem}/{path.stem}.xml", f"{path.stem}/model.xml"]  # as in MuJoCo
    with zipfile.ZipFile(path) as archive, TemporaryDirectory() as folder:
        _require_small(sum(member.file_size for member in archive.infolist()))
        archive.extractall(folder)
        for root in roots:
            if Path(folder, root).is_file():
                return _from_text(Path(folder, root))
    raise InputError(f"the archive holds none of {', '.join(roots)}")


def _require_small(size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"its meshes and textures are over the limit of {MOST_BYTES // 10**6} MB")


def _require_supported(path: Path, model: mujoco.MjModel) -> None:
    if not model.nu:
        raise InputError(f"{path} has no actuator")
    for index in range(model.nactuator):
        name = mujoco.mj_id2name(model, mujoco.mjtObj.mjOBJ_ACTUATOR, index) or str(index)
        if (model.actuator_ctrlnum[index], model.actuator_outnum[index]) != (1, 1):
            raise InputError(f"{path}: actuator {name!r} must have one input and one output")
    try:
        Batch(model, 1, 1)
    except ValueError as error:
        raise InputError(
            f"{path} remembers more between steps than a state can hold. If it has IPC contact, remove `ipc` from its "
            f"flexes and flags to use the ordinary contact. MuJoCo says: {error}"
        ) from error
