"""The states that the robot passed through, from its readings and a model.

A model fitted to noisy states learns to undo the noise by pulling every state toward the logged ones. It then looks
steadier than the real system, and a policy will lean on that. So the noise is filtered out first.
"""

from typing import NamedTuple

import numpy as np

from safeshift.core.delay import as_sent
from safeshift.core.episodes import Episodes
from safeshift.core.protocols import Simulator
from safeshift.identify.replay import Measurements, with_estimated_states
from safeshift.models.accuracy import Noise, drift, leftover_noise

LEAST_NOISY_SHARE, ENOUGH_NOISY = 0.25, 6
"""Of the measured entries. A stiff joint or two can ring in a way that looks like noise."""
SURPRISE = 3.0
"""A reading this many standard deviations from the estimate shows an event that the simulator missed."""


def kalman_gain(noise: Noise) -> np.ndarray:
    """The steady gain for a random walk, for each entry of the state. It is 1 for an exact sensor."""
    process, sensor = noise.process**2, noise.sensor**2
    predicted = (process + np.sqrt(process**2 + 4 * process * sensor)) / 2
    return np.divide(predicted, predicted + sensor, out=np.ones_like(sensor), where=sensor > 0)


class States(NamedTuple):
    """Each holds the logs, with as many of the latest actions at each step as the simulator takes."""

    as_read: Episodes
    """What is measured is as it was logged, and the rest follows by the physics. Models are judged on these."""
    filtered: Episodes
    """Models are fitted to these."""
    measured: np.ndarray
    sensor_noise: np.ndarray
    """Both are for each entry of the state."""

    @staticmethod
    def of(simulator: Simulator, measurements: Measurements, logs: Episodes) -> States:
        measured = measurements.measured
        as_read = logs if measurements.settle(simulator) else with_estimated_states(simulator, measurements, logs, 1.0)
        noise = Noise(*(x[: len(measured)] * measured for x in leftover_noise(simulator, as_sent(simulator, as_read))))
        if np.count_nonzero(noise.sensor) < min(LEAST_NOISY_SHARE * measured.sum(), ENOUGH_NOISY):
            filtered, sensor = as_read, 0 * noise.sensor
        else:
            sensor = noise.sensor
            filtered = with_estimated_states(simulator, measurements, logs, kalman_gain(noise), SURPRISE * sensor)
        return States(as_sent(simulator, as_read), as_sent(simulator, filtered), measured, sensor)

    @property
    def noisy(self) -> bool:
        return bool(self.sensor_noise.any())

    def drift(self, simulator: Simulator, part: Episodes, beyond_noise: bool = False) -> float:
        """On a `part` of `as_read`."""
        return drift(simulator, part, self.measured, beyond_noise * self.sensor_noise)
