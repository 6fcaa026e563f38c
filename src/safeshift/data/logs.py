"""Turning log files into episodes of a given task."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.errors import InputError
from safeshift.core.protocols import Simulator
from safeshift.core.task import Task
from safeshift.data import npz


def read_logs(paths: Sequence[Path], task: Task, simulator: Simulator) -> Episodes:
    """Logs that fit the simulator. Rewards and costs are the task's own, whatever the files hold."""
    return Episodes.join([_read_one(path, task, simulator) for path in paths])


def _read_one(path: Path, task: Task, simulator: Simulator) -> Episodes:
    steps, actions = npz.read(path, task.name).steps, simulator.actions
    for key, table, size in (
        ("observations", steps.state, simulator.state_size),
        ("actions", steps.action, actions.size),
    ):
        if table.shape[1] != size:
            raise InputError(f"{path}: {key!r} has {table.shape[1]} columns, but {task.name!r} needs {size}")
    if (outside := np.argwhere(np.abs(actions.to_unit(steps.action)) > 1 + 1e-5)).size:
        row, column = outside[0]
        raise InputError(
            f"{path}: row {row}, column {column} of 'actions' is {steps.action[row, column]:g}, outside the "
            f"actuator's range {actions.low[column]:g} to {actions.high[column]:g}; log the action as applied"
        )
    score = task.score(steps.state, steps.action, steps.next_state)
    return Episodes(steps._replace(reward=score.reward, cost=score.cost))
