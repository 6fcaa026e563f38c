"""Finding the entries of the state that the motion or the task does not depend on."""

import mujoco
import numpy as np

from safeshift.core.episodes import Transitions
from safeshift.core.errors import InputError
from safeshift.core.hidden import at_start
from safeshift.core.layout import Layout
from safeshift.core.limits import Threshold
from safeshift.core.protocols import Simulator
from safeshift.core.signals import ACTION_SIGNALS
from safeshift.core.task import Task
from safeshift.core.views import View
from safeshift.problems.fingerprint import ROWS_PER_SCALE, perturbed
from safeshift.problems.tracing import unread_by
from safeshift.sims.layouts import level_positions, repeating_angles
from safeshift.sims.mujoco import MujocoSimulator

TASK_TRIALS = 20_000
MOTION_TRIALS = 200


def dynamics_view(simulator: Simulator, layout: Layout, steps: Transitions, rng: np.random.Generator) -> View:
    if not isinstance(simulator, MujocoSimulator):
        return View((), layout.free_hinges, tuple(layout.quaternions))
    steps = steps.select(rng.integers(len(steps.state), size=MOTION_TRIALS))

    def following(state: np.ndarray) -> np.ndarray:
        return simulator.step(at_start(simulator, state), steps.action).next_state[:, : state.shape[1]]

    usual, ignore = following(steps.state), []
    for entry in level_positions(simulator.model):
        shift = _shifts(steps.state, [entry], rng)
        error = np.abs(following(steps.state + shift) - shift - usual)
        if (error <= 1e-3 * steps.usual_change() + 1e-7).all():
            ignore.append(entry)
    return View(
        tuple(ignore), tuple(repeating_angles(simulator.model)), tuple(layout.quaternions), simulator.hidden_size
    )


def policy_view(task: Task, simulator: Simulator, dynamics: View, steps: Transitions, rng: np.random.Generator) -> View:
    """A policy is spared only what neither the motion nor the task depends on."""
    steps = steps.select(rng.integers(len(steps.state), size=TASK_TRIALS))
    commands = {each.name: each.draw(rng, TASK_TRIALS) for each in task.commands}

    def signals_in(next_state: np.ndarray, action: np.ndarray) -> dict[str, np.ndarray]:
        sensed = [name for name in task.needs if name not in (*ACTION_SIGNALS, *commands)]
        given = {name: values[: len(action)] for name, values in commands.items()}
        return (
            given
            | dict.fromkeys(ACTION_SIGNALS, action)
            | (simulator.read(sensed, next_state, action) if sensed else {})
        )

    def values_with(shift: np.ndarray | float) -> list[np.ndarray]:
        state, next_state = steps.state + shift, steps.next_state + shift
        inputs = task.inputs(state, steps.action, next_state, signals_in(next_state, steps.action))
        score = task.score(*inputs[:3], signals=inputs.signals)
        return [*score, *(limit.value(inputs) for limit in task.limits if isinstance(limit, Threshold))]

    def is_blind_to(shift: np.ndarray) -> bool:
        try:
            one, other = values_with(0), values_with(shift)
        except InputError:  # as for a cost that grows with the angle
            return False
        return all(np.allclose(a, b, rtol=1e-6, atol=1e-6 * np.abs(a).max()) for a, b in zip(one, other, strict=True))

    ignore = set() if isinstance(simulator, MujocoSimulator) and _has_obstacles(simulator) else set(dynamics.ignore)
    size = steps.state.shape[1]
    # Far from the logs too, since a function may take a branch only there.
    probes = np.split(perturbed(np.hstack(steps[:3]), size, rng), [size, -size], axis=1)
    if ignore:
        signals = signals_in(probes[2], probes[1])
        moved = signals_in(probes[2] + _shifts(probes[2], [*ignore], rng), probes[1])
        # The calm probes come first. Forces in the wild ones differ by the solver's rounding.
        calm = slice(ROWS_PER_SCALE)
        varying = {name: ~np.isclose(x[calm], moved[name][calm], 1e-3, 1e-3).all(axis=0) for name, x in signals.items()}
        for function in task.functions:
            ignore = (
                unread_by(function, ignore, probes[0], probes[1], probes[2], signals, varying) if ignore else ignore
            )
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
