"""Actions that take effect late.

A simulator with `lag_weights` may be given, in place of one action for each row, those that were sent lately:
(rows, lags, actuators), newest first. One action alone counts as having been sent all along.
"""

import math

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import Simulator

PROMPT = np.ones(1)


def lag_weights_of(simulator: Simulator) -> np.ndarray:
    """The share of a period's mean action that the present one and each earlier one make up."""
    return getattr(simulator, "lag_weights", PROMPT)


def blend_weights(delay: float) -> np.ndarray:
    """The lag weights for a delay in control periods."""
    return np.maximum(1 - np.abs(np.arange(math.ceil(delay) + 1) - delay), 0)


def applied(simulator: Simulator, action: np.ndarray) -> np.ndarray:
    """(rows, actuators): what acts on average during the period."""
    if action.ndim == 2:
        return action
    weights = lag_weights_of(simulator)
    return weights @ action[:, : len(weights)]


def sent_lately(logs: Episodes, count: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """The last `count` actions at each of these steps. An episode's first action stands for all before it."""
    own = np.arange(len(logs.steps.action))[rows]
    return logs.steps.action[own[..., None] - np.minimum(np.arange(count), logs.clocks[own][..., None])]


def as_sent(simulator: Simulator, logs: Episodes) -> Episodes:
    """With as many actions at each step as the simulator takes."""
    count = len(lag_weights_of(simulator))
    return Episodes(logs.steps._replace(action=sent_lately(logs, count))) if count > 1 else logs


def as_logged(logs: Episodes) -> Episodes:
    """With one action at each step again."""
    action = logs.steps.action
    return logs if action.ndim == 2 else Episodes(logs.steps._replace(action=action[:, 0]))


def none_pending(simulator: Simulator, episodes: int) -> np.ndarray:
    """(episodes, lags, actuators): the actions that are on their way, newest first. NaN where none was sent."""
    return np.full((episodes, len(lag_weights_of(simulator)) - 1, simulator.actions.size), np.nan)


def passed_on(pending: np.ndarray, action: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the simulator is given when `action` is sent, and what is pending then."""
    if not pending.shape[1]:
        return action, pending
    sent = np.concatenate([action[:, None], np.where(np.isnan(pending), action[:, None], pending)], axis=1)
    return sent, sent[:, :-1]
