"""A budget must hold at each value of a commanded threshold, so its range is cut into stretches that are kept apart."""

from collections.abc import Mapping

import numpy as np

from safeshift.core.commands import Command
from safeshift.core.limits import Limit, Threshold
from safeshift.core.signals import Signals, split
from safeshift.core.task import Task

STRETCHES = 4


def stretches_of(task: Task, commands: np.ndarray) -> np.ndarray:
    """(rows, limits): the stretch that each threshold is in, from 0 for the tightest. A fixed one is always in 0."""
    ranges = {each.name: each for each in task.commands}
    values = split(commands, {name: each.size for name, each in ranges.items()})
    looseness = [np.broadcast_to(_looseness(limit, ranges, values), len(commands)) for limit in task.limits]
    return np.clip(STRETCHES * np.transpose(looseness), 0, STRETCHES - 1).astype(int)


def _looseness(limit: Limit, ranges: Mapping[str, Command], values: Signals) -> np.ndarray | float:
    """From 0 to 1, as a mean over the commanded entries."""
    if not (isinstance(limit, Threshold) and limit.commands):
        return 0.0
    shares = []
    for end, upper in ((limit.at_most, True), (limit.at_least, False)):
        if isinstance(end, str):
            low, high = ranges[end].low, ranges[end].high
            shares.append((values[end] - low if upper else high - values[end]) / np.where(high > low, high - low, 1))
    return np.hstack(shares).mean(axis=1)


def means_by_stretch(values: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    """(STRETCHES, limits), from two arrays (episodes, limits). A stretch with no episode gets the mean of all."""
    inside = stretches == np.arange(STRETCHES)[:, None, None]
    inside |= ~inside.any(axis=1, keepdims=True)
    return (inside * values).sum(axis=1) / inside.sum(axis=1)
