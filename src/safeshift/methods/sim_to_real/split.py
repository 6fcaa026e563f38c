"""Dividing the logs into episodes to fit to, episodes to decide by, and episodes kept for the forecast."""

from dataclasses import dataclass

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.errors import InputError
from safeshift.core.protocols import Simulator
from safeshift.models.accuracy import leftover_noise
from safeshift.models.denoising import filtered

LEAST_EPISODES = 3
LEAST_NOISY_SHARE = 0.25
"""Of the state's entries. A stiff joint or two can ring in a way that looks like noise."""


@dataclass(frozen=True, eq=False)
class Split:
    fitting: Episodes
    checking: Episodes
    """These stop the fits, size the noise and settle every choice."""
    reserved: Episodes
    """Nothing sees these until the controller is final."""
    readings: "Split | None" = None
    """If sensor noise was filtered out of the first two parts: the split as it was logged."""

    @staticmethod
    def of(logs: Episodes | None, share: float, rng: np.random.Generator) -> "Split":
        """Holds out `share` of the episodes twice."""
        if logs is None or len(logs) < LEAST_EPISODES:
            raise InputError(f"this method needs logs of at least {LEAST_EPISODES} episodes, to hold two out")
        count = np.clip(round(share * len(logs)), 1, (len(logs) - 1) // 2)
        part = np.minimum(rng.permutation(len(logs)) // count, 2)
        return Split(logs.select(part == 2), logs.select(part == 1), logs.select(part == 0))

    @property
    def as_logged(self) -> "Split":
        return self.readings or self

    def denoised(self, simulator: Simulator) -> "Split":
        """With sensor noise filtered out, if it shows beside the simulator's own error. Otherwise itself."""
        raw = self.as_logged
        noise = leftover_noise(simulator, raw.fitting)
        if np.mean(noise.sensor > 0) < LEAST_NOISY_SHARE:
            return self
        return Split(
            filtered(raw.fitting, simulator, noise), filtered(raw.checking, simulator, noise), raw.reserved, raw
        )

    @property
    def usable(self) -> Episodes:
        return Episodes.join([self.fitting, self.checking])

    @property
    def checking_rows(self) -> np.ndarray:
        """A mask over the steps of `usable`."""
        return np.repeat([False, True], [len(self.fitting.steps.state), len(self.checking.steps.state)])
