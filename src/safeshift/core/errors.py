"""Errors that the user can mend."""

import math
from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """Bad input. The command line prints the message and exits with 2."""


def lookup(kind: str, name: str, choices: Mapping[str, T]) -> T:
    """`choices[name]`, or an error that lists the valid names."""
    if name not in choices:
        raise InputError(f"unknown {kind} {name!r}; choose from {', '.join(choices)}")
    return choices[name]


def require_at_least(name: str, value: float, least: float) -> None:
    if not least <= value < math.inf:
        raise InputError(f"{name} must be a finite number of at least {least:g}, not {value:g}")


def require_positive(name: str, value: float) -> None:
    if not 0 < value < math.inf:
        raise InputError(f"{name} must be a finite number above 0, not {value:g}")
