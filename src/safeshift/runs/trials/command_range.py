"""Whether trials were commanded as the robot will be in use."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy.stats import binom

from safeshift.core.commands import Command
from safeshift.core.seeds import generator
from safeshift.core.signals import split

DRAWS = 3000
FAINT_SHARE, CHANCE = 0.25, 1e-4
"""A part of a range is missed if it has under this share of its due, and chance would so seldom leave it so."""
TAILS = (1 / 4, 1 / 6, 1 / 10)
"""The shares of a range at each end that are looked at too, since that is where limits are broken."""


def missed_range(commands: Sequence[Command], values: np.ndarray, trials: int, horizon: int) -> str | None:
    """The first part of a declared range that the steps' `values` plainly miss, in words."""
    logged, rng = split(values, {each.name: each.size for each in commands}), generator("inspection", 0)
    for command in commands:
        drawn, count = command.draw(rng, DRAWS), trials * -(-horizon // (command.every or horizon))
        for entry in range(command.size):
            parts = zip(*(_parts(command, entry, drawn, x) for x in (drawn, logged[command.name])), strict=True)
            for (words, due), (_, seen) in parts:
                if seen < FAINT_SHARE * due and binom.cdf(seen * count, count, due) < CHANCE:
                    name = command.name if command.size == 1 else f"entry {entry} of {command.name}"
                    return f"the trials' commands miss the declared range: {name} is seldom {words}"
    return None


def _parts(command: Command, entry: int, drawn: np.ndarray, values: np.ndarray) -> Iterator[tuple[str, float]]:
    """Each part of the range in words, and its share of `values`. A value outside the range is in none."""
    low, high, values = command.low[entry], command.high[entry], values[:, entry]
    slack = 0.02 * (high - low or abs(high)) + 1e-9  # for rounding in the logs
    inside = values[(low - slack <= values) & (values <= high + slack)]

    def shares(edges: np.ndarray) -> np.ndarray:
        places = np.searchsorted(edges + slack / 2, inside)
        return np.bincount(places, minlength=len(edges) + 1) / max(len(values), 1)

    edges = np.unique(np.quantile(drawn[:, entry], [1 / 3, 2 / 3]))
    for (first, last), share in zip(pairwise([low, *edges, high]), shares(edges), strict=True):
        yield f"from {first:.3g} to {last:.3g}", share
    # A few logged values say little of where their own ends lie.
    for tail in TAILS if command.choices is None and low < high else ():
        first, last = edges = low + (high - low) * np.array([tail, 1 - tail])
        under, _, over = shares(edges)
        yield f"under {first:.3g}", under
        yield f"over {last:.3g}", over
        yield f"outside {first:.3g} to {last:.3g}", under + over
