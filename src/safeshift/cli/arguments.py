"""What the commands' flags have in common."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import tyro

from safeshift.core.errors import InputError

# Both `--gap a=1 b=2` and `--gap a=1 --gap b=2`: a repeated flag must not silently drop the first.
Words = tyro.conf.UseAppendAction[tuple[tuple[str, ...], ...]]
Files = Annotated[Words, tyro.conf.arg(metavar="FILE ...", help_behavior_hint="")]
Gaps = Annotated[Words, tyro.conf.arg(metavar="NAME=LEVEL ...", help_behavior_hint="")]
Settings = Annotated[Words, tyro.conf.arg(metavar="NAME=VALUE ...", help_behavior_hint="")]
RunPath = Annotated[Path, tyro.conf.arg(metavar="RUN")]
EarlierRun = Annotated[Path | None, tyro.conf.arg(name="from", metavar="RUN")]
ProblemName = Annotated[str, tyro.conf.arg(metavar="PROBLEM")]


class UnsafeError(Exception):
    """The command ran to its end, and its controller is not one to deploy."""


def gaps_of(words: tuple[tuple[str, ...], ...]) -> dict[str, float]:
    return {name: _level(name, text) for name, text in _assignments("--gap", words)}


def settings_of(words: tuple[tuple[str, ...], ...]) -> dict[str, Any]:
    return {name: _value(text) for name, text in _assignments("--set", words)}


def _assignments(flag: str, words: tuple[tuple[str, ...], ...]) -> Iterator[tuple[str, str]]:
    seen = []
    for word in sum(words, ()):
        name, equals, text = word.partition("=")
        if not equals:
            raise InputError(f"{flag} takes NAME=VALUE, not {word!r}")
        if name in seen:
            raise InputError(f"{flag} gives {name!r} twice")
        seen.append(name)
        yield name, text


def _level(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"the level of gap {name!r} must be a number, not {text!r}") from None


def _value(text: str) -> Any:
    """JSON, or else a bare word such as `sampled`."""
    try:
        return json.loads(text)
    except ValueError:
        return text
