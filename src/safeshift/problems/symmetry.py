"""Finding, by trial, the entries of the state that the motion or the task does not depend on."""

import numpy as np

from safeshift.core.episodes import Transitions
from safeshift.core.errors import InputError
from safeshift.core.layout import Layout
from safeshift.core.protocols import Simulator
from safeshift.core.task import Task
from safeshift.core.views import View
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


def policy_view(task: Task, dynamics: View, steps: Transitions, rng: np.random.Generator) -> View:
    """A policy is spared only what neither the motion nor the task depends on."""
    steps = steps.select(rng.integers(len(steps.state), size=TASK_TRIALS))

    def is_blind_to(shift: np.ndarray, base: np.ndarray | float = 0.0) -> bool:
        try:
            one, other = (task.score(steps.state + x, steps.action, steps.next_state + x) for x in (base, base + shift))
        except InputError:  # as for a cost that grows with the distance
            return False
        return all(np.allclose(a, b, rtol=1e-6, atol=1e-6 * np.abs(a).max()) for a, b in zip(one, other, strict=True))

    # From shifted places too, since a hazard may lie off the logged path in two directions.
    ignore = [
        entry
        for entry in dynamics.ignore
        if all(
            is_blind_to(_shifts(steps.state, [entry], rng), _shifts(steps.state, [*moved], rng))
            for moved in ((), dynamics.ignore)
        )
    ]
    turns = 2 * np.pi * rng.choice([-2, -1, 1, 2], (TASK_TRIALS, 1))
    angles = [entry for entry in dynamics.angles if is_blind_to(turns * np.eye(steps.state.shape[1])[entry])]
    return View(tuple(ignore), tuple(angles), dynamics.quaternions)


def _shifts(state: np.ndarray, entries: list[int], rng: np.random.Generator) -> np.ndarray:
    """From centimetres to hundreds of metres, either way."""
    shift, shape = np.zeros(state.shape), (len(state), len(entries))
    shift[:, entries] = rng.choice([-1, 1], shape) * 10 ** rng.uniform(-1.5, 2.5, shape)
    return shift
