"""Which training task's rule the observed costs fit."""

from dataclasses import dataclass

import numpy as np
from scipy.special import rel_entr

from safeshift.core.episodes import Transitions
from safeshift.models.cost_models import CostModels, cost_share, step_features

SUREST = 0.98
"""No model is believed further than this, so one step's surprise is at most 3.9."""
ALLOWANCE = 1.2
"""The surprise forgiven at each step. Neighbouring steps err together, so to add up every small surprise would
in time rule out the true task too."""
RULED_OUT = 10.0
"""Four flat contradictions in a row reach this."""


def surprise(share: np.ndarray, predicted_share: np.ndarray, familiarity: np.ndarray) -> np.ndarray:
    """For a cost of 0 or 1, its negative log-likelihood. Away from its logs, a model predicts no more than a coin."""
    predicted = np.clip(0.5 + familiarity * (predicted_share - 0.5), 1 - SUREST, SUREST)
    return rel_entr(share, predicted) + rel_entr(1 - share, 1 - predicted)


@dataclass(frozen=True, eq=False)
class Belief:
    """A cumulative-sum test of each task. An expected cost that fails to come counts like an unexpected one."""

    doubt: np.ndarray
    worst_doubt: np.ndarray

    @staticmethod
    def open_minded(tasks: int) -> Belief:
        return Belief(np.zeros(tasks), np.zeros(tasks))

    def after(self, step: Transitions, models: CostModels) -> Belief:
        """After one step, given as a batch of one."""
        features = step_features(step.state, step.action, step.next_state)
        observed = cost_share(step.cost, models.unit)
        surprises = surprise(observed, models.shares(features)[0], models.familiarity(features)[0])
        doubt = np.maximum(self.doubt + surprises - ALLOWANCE, 0)
        return Belief(doubt, np.maximum(self.worst_doubt, doubt))

    @property
    def alive(self) -> np.ndarray:
        return self.worst_doubt < RULED_OUT

    @property
    def probabilities(self) -> np.ndarray:
        """Of each task, and last of none of them."""
        weights = np.r_[np.exp(-self.worst_doubt) * self.alive, np.exp(-RULED_OUT)]
        return weights / weights.sum()
