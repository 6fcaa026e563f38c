"""The run directory: a record, the metrics and the controller. It is self-contained and can be moved."""

import hashlib
import json
import platform
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from safeshift.control.controller import Deployed, OnboardController
from safeshift.core.errors import InputError
from safeshift.core.layout import Layout
from safeshift.core.protocols import Controller, Simulator
from safeshift.core.terms import COST
from safeshift.methods.controllers import CheckedController
from safeshift.models.coverage import Coverage
from safeshift.problems.assembly import OwnProblem
from safeshift.problems.provenance import Provenance
from safeshift.runs import archive
from safeshift.runs.objections import objection_to
from safeshift.runs.results import LoggedResult
from safeshift.sims.supplied import Supplied

FORMAT_VERSION = 2
"""Version 1 had one budget, and controllers of the whole state."""
RECORD, METRICS, CONTROLLER = "run.json", "metrics.jsonl", "controller.safetensors"
INPUTS, EXTRAS, CODE = "inputs.safetensors", "extras.safetensors", "code"
PROBES = "probes.safetensors"

Supply = Callable[[Supplied], Simulator]


def _versions() -> dict[str, str]:
    packages = ("safeshift", "jax", "mujoco", "numpy")
    return {"python": platform.python_version(), **{name: version(name) for name in packages}}


class LogsRecord(BaseModel):
    files: list[str]
    """Empty if the logs were regenerated from the task's behaviour policies."""
    episodes: int
    sha256: str


class RunRecord(BaseModel):
    """The content of run.json. The last four fields are filled in when training ends."""

    format_version: int = FORMAT_VERSION
    kind: Literal["controller", "meta", "adapted"] = "controller"
    """A meta run holds a model to adapt, and its `task` is a family."""
    task: str
    gaps: dict[str, float]
    sensor_noise: float = 0.0
    budget: float
    """That of the first limit."""
    budgets: dict[str, float] = {}
    """By limit. It is empty where there is only `cost`."""
    reliability: float | None = None
    method: str
    preset: str
    seed: int
    config: dict[str, Any]
    logs: LogsRecord | None
    logged: LoggedResult | None = None
    layout: Layout | None = None
    problem: OwnProblem | None = None
    """None for a built-in task."""
    provenance: Provenance | None = None
    """None for a meta run, and for one from a release that did not record it."""
    notes: list[str] = []
    """What was decided in reading the problem."""
    tensorboard: bool = False
    device: Literal["cpu", "gpu"] = "cpu"
    inputs_sha256: str | None = None
    versions: dict[str, str] = Field(default_factory=_versions)
    seconds: float | None = None
    evidence: dict[str, Any] | None = None
    extras_sha256: str | None = None
    controller_sha256: str | None = None

    @property
    def all_budgets(self) -> dict[str, float]:
        return self.budgets or {COST: self.budget}


@dataclass(frozen=True)
class Run:
    """A finished run."""

    path: Path
    record: RunRecord
    controller: Deployed
    supply: Supply | None = None

    @cached_property
    def extras(self) -> dict[str, Any]:
        """What `evaluate`, `export` and `report` need beside the controller."""
        return read_checked(self.path / EXTRAS, self.record.extras_sha256, self.supply)

    @property
    def coverage(self) -> Coverage | None:
        return self.extras.get("coverage")

    @property
    def distilled(self) -> Controller:
        if (student := self.extras.get("distilled")) is None:
            raise InputError(f"{self.path} has no distilled controller; only DASaR's needs one")
        return student

    @property
    def estimates(self) -> dict[str, float]:
        """Each limit's mean cost as training expects it."""
        evidence = self.record.evidence or {}
        known = (evidence.get(key, {}).get("costs") for key in ("forecast", "chosen"))
        return next(filter(None, known), evidence.get("cost_parts", {}).get("simulated", {}))

    @property
    def decisions(self) -> list[str]:
        """What the method chose, and why."""
        return self.record.notes + (self.record.evidence or {}).get("decisions", [])

    @property
    def forecast(self) -> dict[str, Any] | None:
        """What the method expects of the real system. It is not a measurement."""
        return (self.record.evidence or {}).get("forecast")

    @property
    def objection(self) -> str | None:
        """Why the controller is unsafe, or no better than the logged one. None is no verdict."""
        if self.record.kind == "adapted":
            return (self.record.evidence or {}).get("objection")
        record = self.record
        return objection_to(record.evidence or {}, record.all_budgets, record.reliability, record.logged)

    @staticmethod
    def open(run: str | Path | Run, supply: Supply | None = None) -> Run:
        if isinstance(run, Run) and supply is None:
            return run
        path = run.path if isinstance(run, Run) else Path(run)
        record, controller = read_run(path, supply)
        if record.kind == "meta":
            raise InputError(
                f"{path} is a meta run, which has a controller only once it is adapted to a rule; "
                "open the directory that `meta adapt` saves"
            )
        if not isinstance(controller, CheckedController | OnboardController):
            raise InputError(f"{path / CONTROLLER} does not hold a controller")
        return Run(path, record, controller, supply)


def read_run(path: Path, supply: Supply | None = None) -> tuple[RunRecord, Any]:
    """The record, and what training stored."""
    record = read_record(path)
    if record.controller_sha256 is None:
        raise InputError(
            f"{path} has no controller: its training is still going, or was stopped; `resume` continues it"
        )
    return record, read_checked(path / CONTROLLER, record.controller_sha256, supply)


def read_checked(file: Path, checksum: str | None, supply: Supply | None = None) -> Any:
    """With no checksum, the run has no such file, and it reads as empty."""
    if checksum is None:
        return {}
    if not file.is_file() or hashlib.sha256(file.read_bytes()).hexdigest() != checksum:
        raise InputError(f"{file} is missing or damaged: it does not match the checksum in {RECORD}")
    return archive.read(file, supply)


def read_record(path: Path) -> RunRecord:
    file = path / RECORD
    if not file.is_file():
        raise InputError(f"{path} is not a run directory: {file} does not exist")
    try:
        content = json.loads(file.read_bytes())
        stored_version = content["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} is damaged: it is not JSON with a format_version ({error})") from error
    if stored_version not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{file} has format_version {stored_version!r}; this safeshift reads 1 to {FORMAT_VERSION}")
    try:
        return RunRecord.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{file} is damaged: {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from error
