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


def scored(steps: Transitions, task: Task) -> Transitions:
    parts = (steps.select(slice(first, first + ROWS_AT_ONCE)) for first in range(0, len(steps.state), ROWS_AT_ONCE))
    reward, cost, terminated = map(np.concatenate, zip(*(task.score(*part[:3]) for part in parts), strict=True))
    return steps._replace(reward=reward, cost=cost, terminated=terminated | steps.terminated)


def as_episodes(recorded: Recorded, task: Task) -> tuple[Episodes, np.ndarray]:
    """Each ends where its log or the task ends it. Also gives the states that the logged episodes began in."""
    stretches, steps = recorded.stretches, scored(recorded.stretches.steps, task)
    if steps.terminated[stretches.first_rows].all() and (stretches.lengths > 1).all():
        raise InputError(
            f"task {task.name!r}: terminated is true at the first step of every logged episode; "
            "it should be true only where an episode is over"
        )
    # A hole just where an episode ends is a pause before the next.
    over = steps.terminated[stretches.last_rows] | (np.abs(stretches.lengths - task.horizon) <= _slack(task.horizon))
    starts = steps.state[stretches.first_rows[recorded.fresh | np.roll(over, 1)]]
    # A logger runs on while the robot lies on the floor.
    if (lying := steps.terminated & np.roll(steps.terminated, 1) & (stretches.clocks > 0)).any():
        steps = steps.select(~lying)
    return Episodes(steps), starts


def within_horizon(logs: Episodes, horizon: int) -> Episodes:
    """Cut into episodes to learn from. A short leftover would pass for a whole one, and is dropped."""
    pieces = logs.cut(horizon)
    leftover = (logs.clocks[pieces.first_rows] > 0) & (pieces.lengths < horizon / 4) & ~pieces.failed(False)
    return pieces.select(~leftover) if leftover.any() else pieces


def _slack(horizon: int) -> float:
    return max(SLACK * horizon, 1)


class Logged(NamedTuple):
    """Trials as they were logged."""

    episodes: Episodes
    unseen: np.ndarray
    """How many steps of each fell in holes, or after its log stopped."""
    stopped: np.ndarray
    """Whether each log stops well short of the horizon, though the task had not ended it."""
    surplus: int
    """Steps that came after their trial had ended."""


def as_trials(recorded: Recorded, steps: Transitions, horizon: int) -> Logged:
    """`steps` are the recorded ones, scored."""
    stretches, begins = recorded.stretches, recorded.fresh
    ticks = np.ones(len(steps.state), int)
    ticks[stretches.first_rows] += recorded.missed
    trials = Episodes(
        steps._replace(
            terminated=ticks < 0, truncated=np.isin(np.arange(len(ticks)), stretches.last_rows[np.roll(begins, -1)])
        )
    )

    def before(marks: np.ndarray) -> np.ndarray:
        total = np.cumsum(marks) - marks
        return total - np.repeat(total[trials.first_rows], trials.lengths)

    clock = before(ticks) + ticks
    within = (clock <= horizon) & (before(steps.terminated) == 0)
    last = within & ~(np.roll(within, -1) & ~trials.steps.ended)
    episodes = Episodes(steps._replace(truncated=last & ~steps.terminated).select(within))
    fell = steps.terminated[last]
    stopped = ~fell & (clock[trials.last_rows] < horizon - _slack(horizon))
    unseen = np.where(fell, clock[last], horizon) - episodes.lengths
    return Logged(episodes, unseen, stopped, int((~within).sum()))
