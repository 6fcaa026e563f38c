"""Questions to ask of logs before training on them."""

from typing import Any, NamedTuple

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.layout import Layout
from safeshift.core.protocols import Simulator
from safeshift.core.views import View
from safeshift.nets.scaling import Scaler

MOST_STEPS = 4000
LONGEST_DELAY = 4
"""In control periods."""
LEAST_DELAY_GAIN = 0.05
LEAST_FRESH_SHARE = 0.05
LEAST_MOTION = 1e-3


def velocity_errors(simulators: dict[str, Simulator], logs: Episodes, layout: Layout) -> dict[str, Any]:
    """Root mean square errors of one step, over all joints and for each. `constant` assumes no change at all."""
    steps, entries = (
        logs.steps.select(slice(None, None, 1 + len(logs.steps.state) // MOST_STEPS)),
        list(layout.velocities),
    )
    predictions = {name: each.step(steps.state, steps.action).next_state for name, each in simulators.items()}
    squares = {
        name: np.mean((state - steps.next_state)[:, entries] ** 2, axis=0)
        for name, state in (predictions | {"constant": steps.state}).items()
    }
    joints = [
        {"name": layout.names[entry], **{name: float(np.sqrt(square[index])) for name, square in squares.items()}}
        for index, entry in enumerate(entries)
    ]
    return {
        "velocity_rmse": {name: float(np.sqrt(square.mean())) for name, square in squares.items()},
        "joints": joints,
    }


class Delay(NamedTuple):
    periods: float
    """0 unless a delay explains the motion clearly better."""
    gain: float
    """The share of the error that it explains."""


def action_delay(simulator: Simulator, logs: Episodes, layout: Layout) -> Delay:
    """Regresses each change of velocity on what the simulator makes of an earlier action.

    Each joint has its own gain and damping in that fit, so a model that is too strong or too weak shows no delay.
    """
    rows, entries, steps = np.flatnonzero(logs.clocks >= LONGEST_DELAY), list(layout.velocities), logs.steps
    if len(rows := rows[:: 1 + len(rows) // MOST_STEPS]) < 50:
        return Delay(0.0, 0.0)
    state = steps.state[rows]

    def change_under(action: np.ndarray) -> np.ndarray:
        return (simulator.step(state, action).next_state - state)[:, entries]

    usual = simulator.actions.to_unit(steps.state, steps.action).mean(axis=0)
    passive = change_under(simulator.actions.to_physical(state, np.broadcast_to(usual, steps.action[rows].shape)))
    effects = np.stack([change_under(steps.action[rows - lag]) - passive for lag in range(LONGEST_DELAY + 1)])
    logged, velocity = (steps.next_state[rows] - state)[:, entries], state[:, entries]

    def error_with(delay: float) -> float:
        effect = np.tensordot(np.maximum(1 - np.abs(np.arange(LONGEST_DELAY + 1) - delay), 0), effects, 1)
        designs = np.stack([passive, effect, velocity, np.sign(velocity), np.ones_like(effect)], axis=-1)
        left = [
            logged[:, j] - designs[:, j] @ np.linalg.lstsq(designs[:, j], logged[:, j])[0] for j in range(len(entries))
        ]
        return float(np.mean(np.abs(left).mean(axis=1) / (logged.std(axis=0) + 1e-12)))

    delays = np.linspace(0, LONGEST_DELAY, 10 * LONGEST_DELAY + 1)
    errors = np.array([error_with(delay) for delay in delays])
    gain = float((errors[0] - errors.min()) / (errors[0] + 1e-6))
    return Delay(float(delays[errors.argmin()]), gain) if gain > LEAST_DELAY_GAIN else Delay(0.0, 0.0)


def excitation(logs: Episodes, view: View, simulator: Simulator, layout: Layout) -> list[dict[str, Any]]:
    """For each actuator: how far it moved, and how much of that the state and the other actuators do not explain.

    The effect of a command that always follows from those cannot be told from theirs.
    """
    steps = logs.steps.select(slice(None, None, 1 + len(logs.steps.state) // MOST_STEPS))
    seen, action = Scaler.fit(steps.state, view)(steps.state), simulator.actions.to_unit(steps.state, steps.action)
    rows = []
    for index, name in enumerate(layout.actuators):
        own, design = action[:, index], np.c_[seen, np.delete(action, index, axis=1), np.ones(len(action))]
        fresh = np.std(own - design @ np.linalg.lstsq(design, own)[0]) / (own.std() + 1e-12)
        low, high = np.quantile(logs.steps.action[:, index], [0, 1]).tolist()
        enough = bool(own.std() > LEAST_MOTION and fresh > LEAST_FRESH_SHARE)
        rows.append(
            {"name": name, "low": low, "high": high, "independent_share": float(fresh), "varies_enough": enough}
        )
    return rows
