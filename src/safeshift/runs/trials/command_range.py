"""Whether trials were commanded as the robot will be in use."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import binom

from safeshift.core.commands import Command
from safeshift.core.seeds import generator
from safeshift.core.signals import split

DRAWS = 3000
FAINT_SHARE, CHANCE = 0.25, 1e-4
"""A third of a range is missed if it has under this share of its due, and chance would so seldom leave it so."""


def missed_range(commands: Sequence[Command], values: np.ndarray, trials: int, horizon: int) -> str | None:
    """The first part of a declared range that the steps' `values` plainly miss, in words."""
    logged, rng = split(values, {each.name: each.size for each in commands}), generator("inspection", 0)
    for command in commands:
        drawn, count = command.draw(rng, DRAWS), trials * -(-horizon // (command.every or horizon))
        for entry in range(command.size):
            edges = np.unique(np.quantile(drawn[:, entry], [1 / 3, 2 / 3]))
            due, seen = (_shares(each[:, entry], edges, command, entry) for each in (drawn, logged[command.name]))
            for part in np.flatnonzero((seen < FAINT_SHARE * due) & (binom.cdf(seen * count, count, due) < CHANCE)):
                low, high = [command.low[entry], *edges, command.high[entry]][part : part + 2]
                name = command.name if command.size == 1 else f"entry {entry} of {command.name}"
                return f"the trials' commands miss the declared range: {name} is seldom from {low:.3g} to {high:.3g}"
    return None


def _shares(values: np.ndarray, edges: np.ndarray, command: Command, entry: int) -> np.ndarray:
    """Of the parts between the edges. A value outside the range is in none."""
    low, high = command.low[entry], command.high[entry]
    slack = 0.02 * (high - low) + 1e-3 * abs(high) + 1e-9  # for rounding in the logs
    inside = values[(low - slack <= values) & (values <= high + slack)]
    return np.bincount(np.searchsorted(edges + 1e-3 * slack, inside), minlength=len(edges) + 1) / max(len(values), 1)
