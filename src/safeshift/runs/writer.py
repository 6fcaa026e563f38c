"""Filling a run directory. One process at a time holds it."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from safeshift.core.errors import InputError, require_unused
from safeshift.core.writing import write_whole
from safeshift.problems.provenance import Provenance
from safeshift.runs import archive
from safeshift.runs.directory import (
    CODE,
    CONTROLLER,
    EXTRAS,
    INPUTS,
    METRICS,
    RECORD,
    RunRecord,
    read_record,
)

CHECKPOINT, LOCK = "checkpoint.safetensors", "lock"


@dataclass
class RunWriter:
    path: Path
    record: RunRecord

    @staticmethod
    @contextmanager
    def create(
        path: Path,
        record: RunRecord,
        inputs: Mapping[str, Any] | None = None,
        files: Mapping[str, bytes] | None = None,
    ) -> Iterator[RunWriter]:
        """`inputs` and `files`, such as the user's code, are all that `resume` needs beside the record."""
        require_unused(path)
        path.mkdir(parents=True, exist_ok=True)
        (path / METRICS).touch(exist_ok=False)  # of two processes that race here, one fails
        with _locked(path):
            writer = RunWriter(path, record)
            try:
                writer._write(files or {})
                writer._amend(
                    inputs_sha256=None if inputs is None else write_whole(path / INPUTS, archive.encode(inputs))
                )
            except BaseException:
                shutil.rmtree(path)  # it could be neither resumed nor used again
                raise
            with _kept(path):
                yield writer

    @staticmethod
    @contextmanager
    def reopen(path: Path) -> Iterator[RunWriter]:
        with _locked(path):
            writer = RunWriter(path, read_record(path))
            with _kept(path):
                yield writer

    def keep_rules(self, provenance: Provenance, files: Mapping[str, bytes]) -> None:
        self._write(files)
        self._amend(provenance=provenance)

    def finish(
        self,
        trained: object,
        evidence: dict[str, Any],
        extras: dict[str, Any],
        seconds: float,
        keep_inputs: bool = True,
    ) -> None:
        self._amend(
            seconds=seconds,
            evidence=evidence,
            inputs_sha256=self.record.inputs_sha256 if keep_inputs else None,
            extras_sha256=write_whole(self.path / EXTRAS, archive.encode(extras)),
            controller_sha256=write_whole(self.path / CONTROLLER, archive.encode(trained)),
        )
        for name in (CHECKPOINT, f"{CHECKPOINT}.part", *[INPUTS] * (not keep_inputs)):
            (self.path / name).unlink(missing_ok=True)

    def _write(self, files: Mapping[str, bytes]) -> None:
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            write_whole(self.path / name, content)

    def _amend(self, **fields: Any) -> None:
        self.record = self.record.model_copy(update=fields)
        write_whole(self.path / RECORD, f"{self.record.model_dump_json(indent=2)}\n".encode())


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The system drops the lock of a process that dies, so none is ever stale."""
    try:
        held = FileLock(path / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{path} is being trained by another process") from None
    with held:
        yield


@contextmanager
def _kept(path: Path) -> Iterator[None]:
    """The user's code may fail only once training reaches some state, and a mended original would not be read."""
    try:
        yield
    except InputError as error:
        if not (path / CODE).is_dir() or CHECKPOINT in str(error):
            raise
        raise InputError(
            f"{error}. The unfinished run is kept: "
            f"mend its copy of your code in {path / CODE} and `resume` it, or remove it"
        ) from error
