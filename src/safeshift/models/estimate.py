"""What a method came to believe about the real system."""

from dataclasses import dataclass, field, replace

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import Simulator
from safeshift.core.signals import Signals
from safeshift.core.task import Task
from safeshift.sims.worlds import Disturbed


@dataclass(frozen=True, eq=False)
class Estimate:
    simulator: Simulator
    """The given one, as the logs have corrected it."""
    noise: np.ndarray
    """The standard deviation of what it misses in a step, for each entry of the state."""
    held_out: Episodes
    """Logs that it was not fitted to, with the actions that it takes."""
    sensor_lag: Signals = field(default_factory=dict)

    def fitted_to(self, task: Task) -> Task:
        return replace(task, sensor_lag=self.sensor_lag)

    def disturbed(self, rng: np.random.Generator) -> Simulator:
        return Disturbed(self.simulator, self.noise, rng)
