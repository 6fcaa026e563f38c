"""Ranges for the fields of config dataclasses, and overrides of those fields by dotted name."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from safeshift.core.errors import InputError, lookup

Config = TypeVar("Config")
Share = Annotated[float, Field(ge=0, le=1)]
Discount = Annotated[float, Field(gt=0, lt=1)]


def override(config: Config, settings: Mapping[str, Any]) -> Config:
    """A checked copy of a config dataclass with some fields changed, as in {"learner.steps": 1000}."""
    values = asdict(config)  # type: ignore[call-overload]
    places = _places(values)
    for name, value in settings.items():
        group, key = lookup("setting", name, places)
        group[key] = value
    adapter = TypeAdapter(tuple[type(config)], config=ConfigDict(allow_inf_nan=False))  # type: ignore[misc]
    try:
        return adapter.validate_python((values,))[0]
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"setting {'.'.join(map(str, problem['loc'][1:]))}: {problem['msg']}") from error


def _places(group: dict[str, Any], prefix: str = "") -> dict[str, tuple[dict[str, Any], str]]:
    places = {}
    for key, value in group.items():
        places |= _places(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: (group, key)}
    return places
