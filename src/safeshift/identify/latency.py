"""How late the logged commands took effect, for a simulator that has no parameters to fit."""

import numpy as np

from safeshift.core.delay import blend_weights, sent_lately
from safeshift.core.episodes import Episodes
from safeshift.core.hidden import with_actions
from safeshift.core.protocols import Simulator
from safeshift.sims.layouts import layout_of

MOST_STEPS = 4000
LONGEST_DELAY = 4
"""In control periods."""
LEAST_GAIN = 0.05
"""The share of the error that a delay must explain."""


def action_delay(simulator: Simulator, logs: Episodes) -> float:
    """Regresses each change of velocity on what the simulator makes of an earlier action.

    Each joint has its own gain and damping in that fit, so a model that is too strong or too weak shows no delay.
    """
    rows, steps = np.flatnonzero(logs.clocks >= LONGEST_DELAY), logs.steps
    entries = list(layout_of(simulator).velocities)
    if len(rows := rows[:: 1 + len(rows) // MOST_STEPS]) < 50:
        return 0.0
    state = steps.state[rows]

    def change_under(action: np.ndarray) -> np.ndarray:
        """A model's own delay holds the earlier of these actions too."""
        before = with_actions(simulator, logs, action).steps.state[rows]
        return (simulator.step(before, action[rows]).next_state - state)[:, entries]

    usual = simulator.actions.to_unit(steps.state, steps.action).mean(axis=0)
    passive = change_under(simulator.actions.to_physical(steps.state, np.broadcast_to(usual, steps.action.shape)))
    effects = np.stack([change_under(sent) - passive for sent in sent_lately(logs, LONGEST_DELAY + 1).swapaxes(0, 1)])
    logged, velocity = (steps.next_state[rows] - state)[:, entries], state[:, entries]

    def error_with(delay: float) -> float:
        effect = np.tensordot(weights := blend_weights(delay), effects[: len(weights)], 1)
        designs = np.stack([passive, effect, velocity, np.sign(velocity), np.ones_like(effect)], axis=-1)
        left = [
            logged[:, j] - designs[:, j] @ np.linalg.lstsq(designs[:, j], logged[:, j])[0] for j in range(len(entries))
        ]
        return float(np.mean(np.abs(left).mean(axis=1) / (logged.std(axis=0) + 1e-12)))

    delays = np.arange(10 * LONGEST_DELAY + 1) / 10
    errors = np.array([error_with(delay) for delay in delays])
    gain = float((errors[0] - errors.min()) / (errors[0] + 1e-6))
    return float(delays[errors.argmin()]) if gain > LEAST_GAIN else 0.0
