"""Finding the entries of the state that the motion or the task does not depend on."""

import mujoco
import numpy as np

from safeshift.core.episodes import Transitions
from safeshift.core.errors import InputError
from safeshift.core.layout import Layout
from safeshift.core.protocols import Simulator
from safeshift.core.task import Task
from safeshift.core.views import View
from safeshift.problems.fingerprint import SIGNALS, Functions, perturbed
from safeshift.problems.tracing import unread_by
from safeshift.sims.layouts import level_positions, repeating_angles
from safeshift.sims.mujoco import MujocoSimulator

TASK_TRIALS = 20_000
MOTION_TRIALS = 200


def dynamics_view(simulator: Simulator, layout: Layout, steps: Transitions, rng: np.random.Generator) -> View:
    if not isinstance(simulator, MujocoSimulator):
        return View((), layout.free_hinges, tuple(layout.quaternions))
    steps = steps.select(rng.integers(len(steps.state), size=MOTION_TRIALS))
    usual, ignore = simulator.step(steps.state, steps.action).next_state, []
    for entry in level_positions(simulator.model):
        shift = _shifts(steps.state, [entry], rng)
        error = np.abs(simulator.step(steps.state + shift, steps.action).next_state - shift - usual)
        if (error <= 1e-3 * steps.usual_change() + 1e-7).all():
            ignore.append(entry)
    return View(tuple(ignore), tuple(repeating_angles(simulator.model)), tuple(layout.quaternions))


def policy_view(
    task: Task, functions: Functions, simulator: Simulator, dynamics: View, steps: Transitions, rng: np.random.Generator
) -> View:
    """A policy is spared only what neither the motion nor the task depends on. `functions` are the user's own."""
    steps = steps.select(rng.integers(len(steps.state), size=TASK_TRIALS))

    def is_blind_to(shift: np.ndarray) -> bool:
        try:
            one, other = (task.score(steps.state + x, steps.action, steps.next_state + x) for x in (0, shift))
        except InputError:  # as for a cost that grows with the angle
            return False
        return all(np.allclose(a, b, rtol=1e-6, atol=1e-6 * np.abs(a).max()) for a, b in zip(one, other, strict=True))

    ignore = set() if isinstance(simulator, MujocoSimulator) and _has_obstacles(simulator) else set(dynamics.ignore)
    size = steps.state.shape[1]
    # Far from the logs too, since a function may take a branch only there.
    probes = np.split(perturbed(np.hstack(steps[:3]), size, rng), [size, -size], axis=1)
    for name in SIGNALS:
        if ignore and name in functions:
            ignore = unread_by(functions[name], ignore, *probes)
    turns = 2 * np.pi * np.round(_shifts(steps.state, [*dynamics.angles], rng))
    angles = [entry for entry in dynamics.angles if is_blind_to(turns * np.eye(size)[entry])]
    return View(tuple(sorted(ignore)), tuple(angles), dynamics.quaternions)


def _has_obstacles(simulator: MujocoSimulator) -> bool:
    """Whether a body could meet anything but a plane or itself, which random shifts would seldom hit."""
    model = simulator.model
    solid = (model.geom_contype | model.geom_conaffinity) != 0
    solid[np.r_[model.pair_geom1, model.pair_geom2]] = True
    bodies = model.geom_bodyid[solid & (model.geom_type != int(mujoco.mjtGeom.mjGEOM_PLANE))]
    return len(set(model.body_treeid[bodies])) > 1


def _shifts(state: np.ndarray, entries: list[int], rng: np.random.Generator) -> np.ndarray:
    """From hundredths to hundreds, of metres or turns, either way."""
    shift, shape = np.zeros(state.shape), (len(state), len(entries))
    shift[:, entries] = rng.choice([-1, 1], shape) * 10 ** rng.uniform(-1.5, 2.5, shape)
    return shift
