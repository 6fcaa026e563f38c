"""Dividing the logs into episodes to fit to, episodes to decide by, and episodes kept for the forecast."""

from dataclasses import dataclass, replace

import numpy as np

from safeshift.core.delay import delayed_in
from safeshift.core.episodes import Episodes
from safeshift.core.hidden import visible
from safeshift.core.protocols import Simulator
from safeshift.models.accuracy import leftover_noise
from safeshift.models.denoising import filtered

LEAST_NOISY_SHARE = 0.25
"""Of the state's entries. A stiff joint or two can ring in a way that looks like noise."""


@dataclass(frozen=True, eq=False)
class Split:
    fitting: Episodes
    checking: Episodes
    """These stop the fits, size the noise and settle every choice."""
    reserved: Episodes
    """Nothing sees these until the controller is final."""
    examples: Episodes | None = None
    """If the parts are only stretches of a few episodes: those episodes, for a policy to imitate."""
    readings: Split | None = None
    """If sensor noise was filtered out of the first two parts: the split as it was logged."""
    delay: float = 0.0
    """If commands act late, the three parts hold them as they were applied, and `examples` as they were sent."""

    @staticmethod
    def of(logs: Episodes | None, share: float, rng: np.random.Generator) -> Split:
        """Holds out `share` of the episodes twice."""
        assert logs is not None
        units = logs.to_hold_out()
        count = np.clip(round(share * len(units)), 1, (len(units) - 1) // 2)
        part = np.minimum(rng.permutation(len(units)) // count, 2)
        fitting, checking, reserved = (units.select(part == each) for each in (2, 1, 0))
        return Split(fitting, checking, reserved, None if units is logs else logs)

    @property
    def as_logged(self) -> Split:
        return self.readings or self

    def delayed(self, simulator: Simulator, delay: float) -> Split:
        if not delay:
            return self
        parts = self.fitting, self.checking, self.reserved
        fitting, checking, reserved = (delayed_in(simulator, part, delay) for part in parts)
        return Split(fitting, checking, reserved, self.to_imitate, delay=delay)

    def denoised(self, simulator: Simulator) -> Split:
        """With sensor noise filtered out, if it shows beside the simulator's own error. Otherwise itself."""
        raw = self.as_logged
        noise = leftover_noise(simulator, raw.fitting)
        if np.mean(noise.sensor[visible(simulator)] > 0) < LEAST_NOISY_SHARE:
            return self
        fitting, checking = (filtered(part, simulator, noise) for part in (raw.fitting, raw.checking))
        return replace(raw, fitting=fitting, checking=checking, readings=raw)

    @property
    def usable(self) -> Episodes:
        return Episodes.join([self.fitting, self.checking])

    @property
    def to_imitate(self) -> Episodes:
        return self.examples or self.usable

    @property
    def checking_rows(self) -> np.ndarray:
        """A mask over the steps of `usable`."""
        return np.repeat([False, True], [len(self.fitting.steps.state), len(self.checking.steps.state)])
