"""What a method came to believe about the real system."""

from dataclasses import dataclass

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import Simulator
from safeshift.sims.worlds import Disturbed


@dataclass(frozen=True, eq=False)
class Estimate:
    simulator: Simulator
    """The given one, as the logs have corrected it."""
    noise: np.ndarray
    """The standard deviation of what it misses in a step, for each entry of the state."""
    held_out: Episodes
    """Logs that it was not fitted to, with the actions as they were applied."""
    delay: float = 0.0
    """Of the commands, in control periods."""

    def disturbed(self, rng: np.random.Generator) -> Simulator:
        return Disturbed(self.simulator, self.noise, rng)
