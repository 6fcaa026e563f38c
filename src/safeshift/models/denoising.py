"""Filtering sensor noise out of logs, before anything is fitted to them.

A model fitted to noisy states learns to undo the noise by pulling every state toward the logged ones. It
then looks steadier than the real system, and a policy will lean on that.
"""

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import Simulator
from safeshift.models.accuracy import Noise

SURPRISE = 3.0
"""A reading this many standard deviations from the estimate shows an event that the simulator missed."""


def kalman_gain(noise: Noise) -> np.ndarray:
    """The steady gain for a random walk, for each entry of the state. It is 1 for an exact sensor."""
    process, sensor = noise.process**2, noise.sensor**2
    predicted = (process + np.sqrt(process**2 + 4 * process * sensor)) / 2
    return np.divide(predicted, predicted + sensor, out=np.ones_like(sensor), where=sensor > 0)


def filtered(logs: Episodes, simulator: Simulator, noise: Noise) -> Episodes:
    """Each state as a blend of its reading and the simulator's prediction from the state before."""
    gain, steps = kalman_gain(noise), logs.steps
    state, next_state = steps.state.copy(), steps.next_state.copy()
    rows, limit = logs.first_rows, SURPRISE * noise.sensor
    while len(rows):
        predicted = simulator.step(state[rows], steps.action[rows]).next_state
        next_state[rows] += np.clip((1 - gain) * (predicted - next_state[rows]), -limit, limit)
        rows = rows[~steps.ended[rows]] + 1
        state[rows] = next_state[rows - 1]
    return Episodes(steps._replace(state=state, next_state=next_state))
