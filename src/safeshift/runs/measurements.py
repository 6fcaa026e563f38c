"""The measurements that were made of a run's controller, kept in its directory, and the one that stands."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError, field_validator

from safeshift.core.errors import InputError
from safeshift.core.writing import write_whole
from safeshift.runs.results import Evaluation, Verdict

FOLDER, RESTARTS = "measurements", "restarts.json"
Which = Literal["trained", "distilled"]


class Measurement(BaseModel):
    format_version: Literal[1, 2] = 2
    """Version 1 put no bound on early ends, and kept no trials."""
    command: str
    controller: Which
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    result: Evaluation
    rows_kept: int = 0
    """How much of trials the run held when they were assessed."""

    @field_validator("result", mode="before")
    @classmethod
    def _with_todays_names(cls, result: Any) -> Any:
        if isinstance(result, dict) and "failure_upper" in result:
            return result | {"early_termination_upper": result["failure_upper"]}
        return result

    @property
    def is_apart(self) -> bool:
        """Whether it judged by other rules than those of training."""
        return self.result.rules is not None and self.result.rules.origin != "trained"


class Restart(BaseModel):
    """It ends a campaign of trials, and begins the next."""

    format_version: Literal[1] = 1
    reason: str
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    earlier: dict[Which, Verdict]


def is_writable(run: Path) -> bool:
    """A run that may only be read can still be measured."""
    return os.access(run, os.W_OK)


def keep(run: Path, command: str, controller: Which, result: Evaluation, rows_kept: int = 0) -> Evaluation:
    if is_writable(run):
        measurement = Measurement(command=command, controller=controller, result=result, rows_kept=rows_kept)
        (run / FOLDER).mkdir(exist_ok=True)
        name = f"{measurement.time:%Y%m%d-%H%M%S-%f}.json"
        write_whole(run / FOLDER / name, measurement.model_dump_json(indent=2).encode())
    return result


def measurements_of(run: Path) -> list[Measurement]:
    """Oldest first."""
    return [_read(file, Measurement) for file in sorted((run / FOLDER).glob("*.json"))]


def restarts_of(run: Path) -> list[Restart]:
    return _read(run / RESTARTS, list[Restart]) if (run / RESTARTS).exists() else []


def keep_restart(run: Path, reason: str, controllers: Sequence[Which]) -> None:
    earlier = {which: each.result.verdict if (each := standing(run, which)) else "undecided" for which in controllers}
    restarts = [*restarts_of(run), Restart(reason=reason, earlier=earlier)]
    write_whole(run / RESTARTS, TypeAdapter(list[Restart]).dump_json(restarts, indent=2))


def _read(file: Path, kind: Any) -> Any:
    try:
        return TypeAdapter(kind).validate_json(file.read_bytes())
    except ValidationError as error:
        raise InputError(f"{file} is damaged: {error.errors()[0]['msg']}") from error


def of_campaign(run: Path, controller: Which, campaign: int) -> list[Measurement]:
    """Those on the real system after so many restarts."""
    real = (each for each in measurements_of(run) if each.result.measured_on == "real")
    return [each for each in real if each.controller == controller and each.result.restarts == campaign]


def standing(run: Path, controller: Which) -> Measurement | None:
    """The campaign's latest on the real system, by the rules of training. Only a restart undoes a violation."""
    measurements = of_campaign(run, controller, len(restarts_of(run)))
    if not (own := [each for each in measurements if not each.is_apart]):
        return None
    latest = [each for each in own if each.result.verdict == "violated"] or own
    judged = max(each.rows_kept for each in own)
    if latest[-1].result.verdict == "met" and any(each.rows_kept > judged for each in measurements):
        reason = "later trials have been judged only by other rules than those of training; assess again"
        return latest[-1].model_copy(update={"result": latest[-1].result.undecided(reason)})
    return latest[-1]
