"""How noisy logged readings are, with no model of the motion."""

import numpy as np

from safeshift.core.episodes import Episodes

REACH = 2
"""Rows on either side of one that it is predicted from."""
MOST_ROWS = 8000
QUARTILE = 0.3186
"""Of the size of a standard normal. Impacts are no noise, and the lower quartile does not see them."""
ROWS_PER_INPUT = 5
RIDGE = 1e-9


def reading_noise(readings: np.ndarray, logs: Episodes) -> np.ndarray:
    """For each column, the standard deviation of what the actions and all readings before and after do not predict.

    White noise cannot be predicted, so this is never much under it. `readings` has a row for each step of `logs`.
    """
    left = np.repeat(logs.lengths, logs.lengths) - logs.clocks
    rows = np.flatnonzero((logs.clocks >= REACH) & (left > REACH))
    rows = rows[:: 1 + len(rows) // MOST_ROWS]
    spread = readings.std(axis=0)
    values = np.hstack([readings, logs.steps.action])
    values = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12)
    # A controller's actions answer the noise itself, so only earlier ones may help.
    inputs = [values[rows + shift, : None if shift < 0 else len(spread)] for shift in range(-REACH, REACH + 1) if shift]
    design, wanted = np.hstack([*inputs, np.ones((len(rows), 1))]), values[rows, : len(spread)]
    if len(rows) < ROWS_PER_INPUT * design.shape[1]:
        design = np.stack([values[rows + shift, : len(spread)] for shift in (-1, 1)])
        errors = (wanted - design.mean(axis=0)) / np.sqrt(1.5)
    else:
        gram = design.T @ design + RIDGE * len(rows) * np.eye(design.shape[1])
        errors = wanted - design @ np.linalg.solve(gram, design.T @ wanted)
    return spread * np.quantile(np.abs(errors), 0.25, axis=0) / QUARTILE if len(rows) else 0 * spread
