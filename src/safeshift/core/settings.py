"""Ranges for the fields of config dataclasses, and overrides of those fields by dotted name."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, fields, is_dataclass
from types import GenericAlias
from typing import Annotated, Any

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from safeshift.core.errors import InputError, lookup

Share = Annotated[float, Field(ge=0, le=1)]
Discount = Annotated[float, Field(gt=0, lt=1)]


def override[Config](config: Config, settings: Mapping[str, Any]) -> Config:
    """A checked copy of a config dataclass with some fields changed, as in {"learner.steps": 1000}.

    A class may have `unused_settings`, from each name or group that does nothing for it to the reason. Those get a
    warning and not an error, since programs give one set of settings to several methods.
    """
    config = _changed(config, settings)
    for unused, reason in _unused(config).items():
        for name in settings:
            if f"{name}.".startswith(f"{unused}."):
                logging.getLogger(__name__).warning("safeshift: warning: setting %s has no effect: %s", name, reason)
    return config


def restored[Config](config: Config, values: dict[str, Any]) -> Config:
    """A config of the same classes, with all the nested values that a run recorded. An earlier release had others."""
    known = _places(asdict(config))  # type: ignore[call-overload]
    return _changed(config, {name: group[key] for name, (group, key) in _places(values).items() if name in known})


def _changed[Config](config: Config, settings: Mapping[str, Any]) -> Config:
    values = asdict(config)  # type: ignore[call-overload]
    places = _places(values)
    for name, value in settings.items():
        group, key = lookup("setting", name, places)
        group[key] = value
    return _validated(config, values)


def _unused(config: Any, prefix: str = "") -> dict[str, str]:
    unused = {prefix + name: reason for name, reason in getattr(config, "unused_settings", {}).items()}
    for field in fields(config):
        if is_dataclass(part := getattr(config, field.name)):
            unused |= _unused(part, f"{prefix}{field.name}.")
    return unused


def _validated[Config](config: Config, values: dict[str, Any], prefix: str = "") -> Config:
    """Each part keeps its class, though its field may allow several."""
    parts = {key: part for key in values if is_dataclass(part := getattr(config, key))}
    values = values | {key: _validated(part, values[key], f"{prefix}{key}.") for key, part in parts.items()}
    # Inside a tuple, because pydantic takes a config for a container but not for a bare dataclass.
    wrapped: Any = GenericAlias(tuple, (type(config),))
    adapter = TypeAdapter(wrapped, config=ConfigDict(allow_inf_nan=False))
    try:
        return adapter.validate_python((values,))[0]
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"setting {prefix}{'.'.join(map(str, problem['loc'][1:]))}: {problem['msg']}") from error


def _places(group: dict[str, Any], prefix: str = "") -> dict[str, tuple[dict[str, Any], str]]:
    places: dict[str, tuple[dict[str, Any], str]] = {}
    for key, value in group.items():
        places |= _places(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: (group, key)}
    return places
