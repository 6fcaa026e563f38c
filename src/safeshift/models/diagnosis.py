"""Questions to ask of logs before training on them."""

from typing import Any

import numpy as np

from safeshift.core.delay import applied, lag_weights_of
from safeshift.core.episodes import Episodes
from safeshift.core.layout import Layout
from safeshift.core.protocols import Simulator
from safeshift.core.views import View
from safeshift.nets.scaling import Scaler

MOST_STEPS = 4000
LEAST_FRESH_SHARE = 0.05
LEAST_MOTION = 1e-3


def velocity_errors(
    simulators: dict[str, Simulator], logs: Episodes, layout: Layout, shown: np.ndarray | None = None
) -> dict[str, Any]:
    """Root mean square errors of one step, over all joints and for each. `constant` assumes no change at all.

    Only the entries that the logs have `shown` count.
    """
    steps = logs.steps.select(slice(None, None, 1 + len(logs.steps.state) // MOST_STEPS))
    if not (entries := [entry for entry in layout.velocities if shown is None or shown[entry]]):
        return {"velocity_rmse": {}, "joints": []}
    predictions = {
        name: each.step(
            steps.state, steps.action if len(lag_weights_of(each)) > 1 else applied(each, steps.action)
        ).next_state
        for name, each in simulators.items()
    }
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
