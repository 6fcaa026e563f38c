"""What to run, and the small file that each run leaves."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from safeshift.core.errors import InputError

FORMAT_VERSION = 1
SUFFIX = ".record.json"


class Job(BaseModel):
    """One run. Suites that need the same one share its record."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["sim_to_real", "meta", "transfer"] = "sim_to_real"
    problem: str
    gap: str | None = None
    level: float | None = None
    method: str
    preset: str = "fast"
    seed: int
    variant: str = ""
    """The name of an ablation, or what a sweep varies."""
    changes: dict[str, Any] = {}
    """The settings that make the variant."""
    logged_episodes: int | None = None
    settings: dict[str, Any] = {}
    """The user's own."""
    episodes: int = 400
    """To measure the result on."""

    @property
    def label(self) -> str:
        """Runs with different labels are never averaged together."""
        settings = [f"{name}={json.dumps(value)}" for name, value in sorted(self.settings.items())]
        return " ".join([self.method, *[self.preset] * (self.preset != "fast"), *settings])

    @property
    def name(self) -> str:
        words = [
            self.problem,
            self.gap,
            f"{self.level:g}" if self.level else "",
            self.method,
            self.variant,
            str(self.seed),
        ]
        digest = hashlib.sha256(json.dumps(self.model_dump(exclude_defaults=True), sort_keys=True).encode())
        return re.sub(r"[^\w.-]", "-", "_".join(filter(None, words)))[:120] + f"_{digest.hexdigest()[:8]}"


class Record(BaseModel):
    format_version: int = FORMAT_VERSION
    job: Job
    figures: dict[str, Any] | None = None
    """The same for the same job, wherever it ran on like hardware. None if it failed."""
    error: str | None = None
    seconds: float | None = None
    """Of training."""
    origin: dict[str, Any] = {}
    """The commit, the versions, the processor and the device."""

    def __getitem__(self, name: str) -> Any:
        return (self.figures or {})[name]


def path_of(job: Job, folder: Path) -> Path:
    return folder / f"{job.name}{SUFFIX}"


def read_records(folder: Path) -> list[Record]:
    return [_read(file) for file in sorted(folder.glob(f"*{SUFFIX}"))]


def _read(file: Path) -> Record:
    try:
        content = json.loads(file.read_bytes())
        if (stored := content["format_version"]) == FORMAT_VERSION:
            return Record.model_validate(content)
    except (ValueError, KeyError, TypeError) as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise InputError(f"{file} is damaged ({cause}); remove it, and `bench` runs it again") from error
    raise InputError(f"{file} has format_version {stored!r}; this safeshift reads {FORMAT_VERSION}")
