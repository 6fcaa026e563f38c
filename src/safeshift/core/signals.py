"""Named arrays (batch, size), and the functions that ask for them by their keyword-only parameters."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

Signals = Mapping[str, np.ndarray]
TaskFunction = Callable[..., Any]
"""It gets (state, action, next_state) if it has positional parameters, and each signal that it names."""

ACTION_SIGNALS = ("action", "last_action")
WHOLE_STATE = "state"


class Needs(NamedTuple):
    step: bool
    signals: tuple[str, ...]


@lru_cache(maxsize=128)
def needs_of(function: TaskFunction) -> Needs:
    parameters = inspect.signature(function).parameters.values()
    return Needs(
        step=any(each.kind < each.KEYWORD_ONLY for each in parameters),
        signals=tuple(
            each.name for each in parameters if each.kind == each.KEYWORD_ONLY and each.default is each.empty
        ),
    )


class Inputs(NamedTuple):
    """All that a task's functions may ask of a batch of steps."""

    state: np.ndarray
    action: np.ndarray
    next_state: np.ndarray
    signals: Signals

    def passed_to(self, function: TaskFunction) -> Any:
        needs = needs_of(function)
        return function(*self[: 3 if needs.step else 0], **{name: self.signals[name] for name in needs.signals})


def signal_name(text: str) -> str:
    """Each character that Python does not allow at its place in a name becomes `_`."""
    return re.sub(r"\W|^\d", "_", text)


def split(rows: np.ndarray, sizes: Mapping[str, int]) -> dict[str, np.ndarray]:
    """Signals that lie side by side."""
    signals, first = {}, 0
    for name, size in sizes.items():
        signals[name], first = rows[..., first : first + size], first + size
    return signals


def with_noise(signals: Signals, noise: Signals, rng: np.random.Generator) -> Signals:
    """`noise` has a standard deviation for each entry of some of the signals."""
    return {
        name: values + noise[name] * rng.standard_normal(values.shape) if name in noise else values
        for name, values in signals.items()
    }
