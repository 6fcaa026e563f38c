"""Cheaper, rougher integrations of the same model."""

from dataclasses import replace

import mujoco
import numpy as np

from safeshift.core.protocols import Simulator
from safeshift.sims.mujoco import MujocoSimulator


def with_euler(simulator: MujocoSimulator, substeps: int) -> MujocoSimulator:
    """One evaluation of the forces per substep, where Runge-Kutta takes four."""
    options = {"opt.timestep": np.array([simulator.control_period / substeps])}
    if simulator.model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4:
        options["opt.integrator"] = np.array([int(mujoco.mjtIntegrator.mjINT_EULER)])
    return replace(simulator.overriding(options), substeps=substeps)


def integrated_as(simulator: MujocoSimulator, other: Simulator) -> MujocoSimulator:
    assert isinstance(other, MujocoSimulator)
    options = {name: np.array([other.value(name)]) for name in ("opt.timestep", "opt.integrator")}
    return replace(simulator.overriding(options), substeps=other.substeps)


def drafts_of(simulator: Simulator) -> list[MujocoSimulator]:
    """Those that are cheaper than the simulator itself, cheapest first."""
    if not isinstance(simulator, MujocoSimulator):
        return []
    substeps = simulator.substeps
    evaluations = substeps * (4 if simulator.model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4 else 1)
    # A history holds one sample for each substep, so another timestep would change its delay.
    counts = [substeps] if simulator.hides_state else sorted({-(-substeps // 2), substeps, 2 * substeps})
    return [with_euler(simulator, count) for count in counts if count < evaluations]
