"""Actions that take effect late. A delay is in control periods, and a part of one blends two actions."""

import math

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.hidden import with_actions
from safeshift.core.protocols import Simulator


def lag_weights(delay: float) -> np.ndarray:
    """Of the present action and of each earlier one in what is applied."""
    return np.maximum(1 - np.abs(np.arange(math.ceil(delay) + 1) - delay), 0)


def as_applied(logs: Episodes, delay: float) -> Episodes:
    """With the actions that moved the system in place of those that were sent. The first stands for all before it."""
    rows, clocks, weights = np.arange(len(logs.steps.action)), logs.clocks, lag_weights(delay)
    sent = [logs.steps.action[rows - np.minimum(lag, clocks)] for lag in range(len(weights))]
    return Episodes(logs.steps._replace(action=np.tensordot(weights, sent, 1)))


def delayed_in(simulator: Simulator, logs: Episodes, delay: float) -> Episodes:
    """`as_applied`, with the hidden entries to match, for a delay beyond the model's own."""
    return with_actions(simulator, logs, as_applied(logs, delay).steps.action) if delay else logs


def none_pending(delay: float, episodes: int, action_size: int) -> np.ndarray:
    """(episodes, lags, action_size): the actions that are on their way, newest first. NaN where none was sent."""
    return np.full((episodes, math.ceil(delay), action_size), np.nan)


def passed_on(pending: np.ndarray, action: np.ndarray, delay: float) -> tuple[np.ndarray, np.ndarray]:
    """What is applied when `action` is sent, and what is pending then."""
    if not delay:
        return action, pending
    sent = np.concatenate([action[:, None], np.where(np.isnan(pending), action[:, None], pending)], axis=1)
    return lag_weights(delay) @ sent, sent[:, :-1]
