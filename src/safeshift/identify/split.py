"""Dividing the logs into steps to fit to, steps to decide by, and steps kept for the forecast."""

from dataclasses import dataclass

import numpy as np

from safeshift.core.episodes import Episodes

RESERVED, CHECKING, FITTING = range(3)


@dataclass(frozen=True, eq=False)
class Split:
    """It divides the logs that it was made for, or those with other states and actions."""

    parts: np.ndarray
    """For each step."""
    whole_episodes: bool
    """If the episodes are too few to spare, stretches of them are held out."""

    @staticmethod
    def of(logs: Episodes, share: float, rng: np.random.Generator) -> Split:
        """Holds out `share` of the episodes twice."""
        units = logs.to_hold_out()
        count = np.clip(round(share * len(units)), 1, (len(units) - 1) // 2)
        return Split(np.minimum(rng.permutation(len(units)) // count, FITTING).repeat(units.lengths), units is logs)

    def fitting(self, logs: Episodes) -> Episodes:
        return _stretches(logs, self.parts == FITTING)

    def checking(self, logs: Episodes) -> Episodes:
        """These stop the fits, size the noise and settle every choice."""
        return _stretches(logs, self.parts == CHECKING)

    def reserved(self, logs: Episodes) -> Episodes:
        """No model is fitted to these, and no choice rests on them."""
        return _stretches(logs, self.parts == RESERVED)

    def usable(self, logs: Episodes) -> Episodes:
        return _stretches(logs, self.parts != RESERVED)

    def to_imitate(self, logs: Episodes) -> Episodes:
        return self.usable(logs) if self.whole_episodes else logs

    @property
    def checking_rows(self) -> np.ndarray:
        """A mask over the `usable` steps."""
        return self.parts[self.parts != RESERVED] == CHECKING


def _stretches(logs: Episodes, kept: np.ndarray) -> Episodes:
    cut = ~np.roll(kept, -1) & ~logs.steps.terminated
    return Episodes(logs.steps._replace(truncated=logs.steps.truncated | cut).select(kept))
