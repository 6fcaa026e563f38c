"""Dividing the logs into episodes to fit to, episodes to decide by, and episodes kept for the forecast."""

from dataclasses import dataclass

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.errors import InputError

LEAST_EPISODES = 3


@dataclass(frozen=True, eq=False)
class Split:
    fitting: Episodes
    checking: Episodes
    """These stop the fits, size the noise and settle every choice."""
    reserved: Episodes
    """Nothing sees these until the controller is final."""

    @staticmethod
    def of(logs: Episodes | None, share: float, rng: np.random.Generator) -> "Split":
        """Holds out `share` of the episodes twice."""
        if logs is None or len(logs) < LEAST_EPISODES:
            raise InputError(f"this method needs logs of at least {LEAST_EPISODES} episodes, to hold two out")
        count = np.clip(round(share * len(logs)), 1, (len(logs) - 1) // 2)
        part = np.minimum(rng.permutation(len(logs)) // count, 2)
        return Split(logs.select(part == 2), logs.select(part == 1), logs.select(part == 0))

    @property
    def usable(self) -> Episodes:
        return Episodes.join([self.fitting, self.checking])

    @property
    def checking_rows(self) -> np.ndarray:
        """A mask over the steps of `usable`."""
        return np.repeat([False, True], [len(self.fitting.steps.state), len(self.checking.steps.state)])
