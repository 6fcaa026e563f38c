"""Gaps: ways to make a simulator wrong by a given level. Level 1 changes nothing."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from safeshift.core.protocols import Simulator
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.point import PointSimulator

Gap = Callable[[Any, float], Simulator]


def gravity(simulator: MujocoSimulator, level: float) -> MujocoSimulator:
    """Scales the gravity vector."""
    return _override(simulator, {"opt.gravity": simulator.model.opt.gravity * level})


def friction(simulator: MujocoSimulator, level: float) -> MujocoSimulator:
    """Scales the sliding friction of every contact."""
    # The floor is scaled too: a contact takes the larger of its two geoms' values.
    model = simulator.model
    return _override(
        simulator,
        {
            "geom_friction": model.geom_friction * [level, 1, 1],
            "pair_friction": model.pair_friction * [level, level, 1, 1, 1],
        },
    )


def density(simulator: MujocoSimulator, level: float) -> MujocoSimulator:
    """Scales every body's mass and inertia."""
    # Not the geoms' density, which `settotalmass` and explicit inertials would cancel.
    model = simulator.model
    return _override(simulator, {"body_mass": model.body_mass * level, "body_inertia": model.body_inertia * level})


def stretch(simulator: PointSimulator, level: float) -> PointSimulator:
    """Scales each step in y."""
    return PointSimulator(simulator.gain * [1, level])


def _override(simulator: MujocoSimulator, values: dict[str, np.ndarray]) -> MujocoSimulator:
    return replace(simulator, overrides={**simulator.overrides, **values})


MUJOCO_GAPS: dict[str, Gap] = {"gravity": gravity, "friction": friction, "density": density}
POINT_GAPS: dict[str, Gap] = {"stretch": stretch}
