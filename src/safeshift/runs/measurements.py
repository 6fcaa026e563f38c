"""The measurements that were made of a run's controller, kept in its directory."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from safeshift.core.errors import InputError
from safeshift.core.writing import write_whole
from safeshift.runs.evaluation import Evaluation

FOLDER = "measurements"
Which = Literal["trained", "distilled"]


class Measurement(BaseModel):
    format_version: Literal[1] = 1
    command: str
    controller: Which
    time: datetime
    result: Evaluation


def keep(run: Path, command: str, controller: Which, result: Evaluation) -> Evaluation:
    """A run that may only be read can still be measured."""
    if os.access(run, os.W_OK):
        measurement = Measurement(command=command, controller=controller, time=datetime.now(UTC), result=result)
        (run / FOLDER).mkdir(exist_ok=True)
        name = f"{measurement.time:%Y%m%d-%H%M%S-%f}.json"
        write_whole(run / FOLDER / name, measurement.model_dump_json(indent=2).encode())
    return result


def measurements_of(run: Path) -> list[Measurement]:
    """Oldest first."""
    found = []
    for file in sorted((run / FOLDER).glob("*.json")):
        try:
            found.append(Measurement.model_validate_json(file.read_bytes()))
        except ValidationError as error:
            raise InputError(f"{file} is damaged: {error.errors()[0]['msg']}") from error
    return found


def deciding(measurements: list[Measurement], controller: Which) -> Measurement | None:
    """The latest on the real system, except that an undecided one does not undo a violation."""
    real = [each for each in measurements if each.controller == controller and each.result.measured_on == "real"]
    decided = [each for each in real if each.result.verdict != "undecided"]
    return decided[-1] if decided and decided[-1].result.verdict == "violated" else next(reversed(real), None)
