"""Reading a TOML file into checked sections."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from safeshift.core.errors import InputError, read_text


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Words = Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(_as_list), Field(min_length=1)]
Numbers = Annotated[list[Annotated[float, Field(strict=True)]], BeforeValidator(_as_list)]
LONGEST_HORIZON = 100_000
Horizon = Annotated[int, Field(ge=1, le=LONGEST_HORIZON, strict=True)]
Budget = Annotated[float, Field(ge=0, strict=True)]
Positive = Annotated[float, Field(gt=0, strict=True)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, frozen=True)


def validated[Content: Section](kind: type[Content], values: dict[str, Any], origin: object) -> Content:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        # A misspelt key also makes the right one missing, and is the more useful of the two to name.
        problem = max(error.errors(), key=lambda problem: problem["type"] == "extra_forbidden")
        message = (
            "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"].removeprefix("Value error, ")
        )
        raise InputError(": ".join(filter(None, [str(origin), ".".join(map(str, problem["loc"])), message]))) from error


def values_in(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not TOML: {error}") from error


def read_toml[Content: Section](kind: type[Content], path: Path) -> Content:
    return validated(kind, values_in(path), path)
