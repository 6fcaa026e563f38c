"""Recorded steps as episodes of a task, which supplies the rewards, costs and ends that logs lack."""

from typing import NamedTuple

import numpy as np

from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.errors import InputError
from safeshift.core.task import Task
from safeshift.data.resampling import Recorded

ROWS_AT_ONCE = 50_000
SLACK = 0.02
"""The share of the horizon, and at least a step, by which a log may miss it and still be a whole episode."""


def scored(steps: Transitions, task: Task, keep_pressure: bool = False) -> Transitions:
    parts = (steps.select(slice(first, first + ROWS_AT_ONCE)) for first in range(0, len(steps.state), ROWS_AT_ONCE))
    scores = (task.score(*part[:3], signals=part.logged_signals) for part in parts)
    reward, costs, terminated, pressure = map(np.concatenate, zip(*scores, strict=True))
    return steps._replace(
        reward=reward,
        limit_costs=costs,
        terminated=terminated | steps.terminated,
        pressure=pressure if keep_pressure else None,
    )


def with_needs(logs: Episodes, task: Task) -> Transitions:
    """The steps, with what the task needs beside their rows."""
    return logs.steps.with_last_actions(logs.clocks > 0) if "last_action" in task.needs else logs.steps


class Logged(NamedTuple):
    unbroken: Episodes
    """To learn from: a hole ends one."""
    whole: Episodes
    """To count: the same steps, with each episode joined across its holes."""
    starts: np.ndarray
    """The states that the episodes began in."""


def as_episodes(recorded: Recorded, task: Task) -> Logged:
    """Each ends where its log or the task ends it."""
    stretches, steps = recorded.stretches, scored(with_needs(recorded.stretches, task), task)
    if steps.terminated[stretches.first_rows].all() and (stretches.lengths > 1).all():
        raise InputError(
            f"task {task.name!r}: terminated is true at the first step of every logged episode; "
            "it should be true only where an episode is over"
        )
    # A hole just where an episode ends is a pause before the next.
    over = steps.terminated[stretches.last_rows] | (np.abs(stretches.lengths - task.horizon) <= slack(task.horizon))
    begins = recorded.fresh | np.roll(over, 1)
    starts, ends = steps.state[stretches.first_rows[begins]], steps.truncated.copy()
    ends[stretches.last_rows[np.roll(~begins & (recorded.missed < task.horizon), -1)]] = False
    # A logger runs on while the robot lies on the floor.
    if (lying := steps.terminated & np.roll(steps.terminated, 1) & (stretches.clocks > 0)).any():
        steps, ends = steps.select(~lying), ends[~lying]
    return Logged(Episodes(steps), Episodes(steps._replace(truncated=ends)), starts)


def within_horizon(logs: Episodes, horizon: int) -> Episodes:
    """Cut into episodes to learn from. A short leftover would pass for a whole one, and is dropped."""
    pieces = logs.cut(horizon)
    leftover = (logs.clocks[pieces.first_rows] > 0) & (pieces.lengths < horizon / 4) & ~pieces.failed(False)
    return pieces.select(~leftover) if leftover.any() else pieces


def slack(horizon: int) -> float:
    return max(SLACK * horizon, 1)
