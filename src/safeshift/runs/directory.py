"""The run directory: a record, the metrics and the controller. It is self-contained and can be moved."""

import hashlib
import json
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from safeshift.core.errors import InputError
from safeshift.core.protocols import Controller
from safeshift.core.task import MAX_FAILURE_RATE
from safeshift.methods.controllers import CheckedController
from safeshift.runs import archive

FORMAT_VERSION = 1
RECORD, METRICS, CONTROLLER = "run.json", "metrics.jsonl", "controller.safetensors"


def _versions() -> dict[str, str]:
    packages = ("safeshift", "jax", "mujoco", "numpy")
    return {"python": platform.python_version(), **{name: version(name) for name in packages}}


class LogsRecord(BaseModel):
    files: list[str]
    """Empty if the logs were regenerated from the task's behaviour policies."""
    episodes: int
    sha256: str


class RunRecord(BaseModel):
    """The content of run.json. The last three fields are filled in when training ends."""

    format_version: int = FORMAT_VERSION
    kind: Literal["controller", "meta", "adapted"] = "controller"
    """A meta run holds a model to adapt, and its `task` is a family."""
    task: str
    gaps: dict[str, float]
    sensor_noise: float = 0.0
    budget: float
    method: str
    preset: str
    seed: int
    config: dict[str, Any]
    logs: LogsRecord | None
    versions: dict[str, str] = Field(default_factory=_versions)
    seconds: float | None = None
    evidence: dict[str, Any] | None = None
    controller_sha256: str | None = None


@dataclass(frozen=True)
class Run:
    """A finished run."""

    path: Path
    record: RunRecord
    controller: Controller

    @property
    def decisions(self) -> list[str]:
        """What the method chose, and why."""
        return (self.record.evidence or {}).get("decisions", [])

    @property
    def forecast(self) -> dict[str, Any] | None:
        """What the method expects of the real system. It is not a measurement."""
        return (self.record.evidence or {}).get("forecast")

    @property
    def objection(self) -> str | None:
        """Why training found no safe controller, or None if it found one. Only `evaluate` can confirm that."""
        if self.record.kind == "adapted":
            return (self.record.evidence or {}).get("objection")
        if self.record.evidence and not self.record.evidence["chosen"]["safe"]:
            return "no checkpoint kept the budget without falling, even in simulation"
        if self.forecast and self.forecast["cost_mean"] > self.record.budget:
            return "the forecast cost is over the budget"
        if self.forecast and self.forecast["early_termination_rate"] > MAX_FAILURE_RATE:
            return f"in the forecast, more than {MAX_FAILURE_RATE:.0%} of episodes end early"
        return None

    @staticmethod
    def open(path: str | Path) -> "Run":
        path = Path(path)
        record, controller = read_run(path)
        if record.kind == "meta":
            raise InputError(
                f"{path} is a meta run, which has a controller only once it is adapted to a rule; "
                "open the directory that `meta adapt` saves"
            )
        if not isinstance(controller, CheckedController):
            raise InputError(f"{path / CONTROLLER} does not hold a controller")
        return Run(path, record, controller)


def read_run(path: Path) -> tuple[RunRecord, Any]:
    """The record, and what training stored."""
    record = _read_record(path)
    if record.controller_sha256 is None:
        raise InputError(f"{path} has no controller: its training is still going, or was stopped")
    file = path / CONTROLLER
    if not file.is_file() or hashlib.sha256(file.read_bytes()).hexdigest() != record.controller_sha256:
        raise InputError(f"{file} is missing or damaged: it does not match the checksum in {RECORD}")
    return record, archive.read(file)


def require_unused(path: Path) -> None:
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} already exists and is never overwritten; choose another path or remove it")


class RunWriter:
    """Claims a new directory, and fills it as training goes."""

    def __init__(self, path: Path, record: RunRecord) -> None:
        require_unused(path)
        path.mkdir(parents=True, exist_ok=True)
        (path / METRICS).touch(exist_ok=False)  # of two processes that race here, one fails
        self._path, self._record = path, record
        self._write_record(record)

    def log(self, metrics: Mapping[str, Any]) -> None:
        with (self._path / METRICS).open("a", encoding="utf-8") as file:
            print(json.dumps(metrics), file=file)

    def finish(self, trained: object, evidence: dict[str, Any], seconds: float) -> None:
        content = archive.encode(trained)
        (self._path / CONTROLLER).write_bytes(content)
        outcome = {
            "seconds": seconds,
            "evidence": evidence,
            "controller_sha256": hashlib.sha256(content).hexdigest(),
        }
        self._write_record(self._record.model_copy(update=outcome))

    def _write_record(self, record: RunRecord) -> None:
        draft = self._path / f"{RECORD}.part"
        draft.write_text(record.model_dump_json(indent=2) + "\n", encoding="utf-8")
        draft.replace(self._path / RECORD)


def _read_record(path: Path) -> RunRecord:
    file = path / RECORD
    if not file.is_file():
        raise InputError(f"{path} is not a run directory: {file} does not exist")
    try:
        content = json.loads(file.read_bytes())
        stored_version = content["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} is damaged: it is not JSON with a format_version ({error})") from error
    if stored_version != FORMAT_VERSION:
        raise InputError(f"{file} has format_version {stored_version!r}; this safeshift reads {FORMAT_VERSION}")
    try:
        return RunRecord.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{file} is damaged: {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from error
