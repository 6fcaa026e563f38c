"""Confidence bounds on the mean of a bounded quantity, whatever its distribution."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit

RISK = 0.05
# Staking everything is best when costs are small, as a safe controller's are. The other stakes keep
# the bound converging when some episodes cost the most that they can.
STAKES = np.array([1, 0.9, 0.7, 0.5, 0.25, 0.1, 0.03, 0.01])
STAKE_WEIGHTS = np.array([0.93] + [0.01] * 7)


def upper_bound(values: np.ndarray, largest: float, repeats: float = 1.0, risk: float = RISK) -> float:
    """A one-sided bound on the mean of independent values in [0, largest], however often it is looked at.

    Bet against "the mean is at least m": each value multiplies the wealth by
    1 - stake + stake * (largest - value) / (largest - m). If the claim is true the expected wealth stays
    at most 1, so by Ville's inequality it ever reaches 1 / risk with probability at most `risk`. The bound is
    the least m that is rejected. `repeats` asks what it would be if each value had been seen that often.
    """
    headroom = np.maximum(1 - values / largest, 0)

    def evidence(mean: float) -> float:
        factors = 1 - STAKES[:, None] + STAKES[:, None] * headroom / (1 - mean)
        with np.errstate(divide="ignore"):
            return np.logaddexp.reduce(repeats * np.log(factors).sum(axis=1) + np.log(STAKE_WEIGHTS * risk))

    highest = 1 - 1e-12
    return largest if evidence(highest) <= 0 else largest * brentq(evidence, 0, highest, xtol=1e-14)


def lower_bound(values: np.ndarray, largest: float, repeats: float = 1.0, risk: float = RISK) -> float:
    return largest - upper_bound(largest - values, largest, repeats, risk)


def ordinary_interval(values: np.ndarray) -> tuple[float, float] | None:
    """Student's two-sided 95% interval. It is blind to failures too rare to be in the sample."""
    if len(values) < 2:
        return None
    margin = stdtrit(len(values) - 1, 1 - RISK / 2) * values.std(ddof=1) / np.sqrt(len(values))
    return max(float(values.mean() - margin), 0.0), float(values.mean() + margin)
