"""The rules that a verdict judges by, and what a run keeps of those that it was trained under."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from safeshift.core.problem import Problem
from safeshift.problems.definition import Definition
from safeshift.problems.fingerprint import Fingerprint
from safeshift.problems.provenance import Provenance, differing_files, files_read, keys_of, rule_files
from safeshift.problems.watching import checksum
from safeshift.runs import archive
from safeshift.runs.directory import CODE, PROBES, RunRecord, read_checked


@dataclass(frozen=True)
class Rules:
    name: str
    """In words, for the verdict."""
    sha256: str
    """Identifies the rules that are applied, wherever the run and the problem lie."""
    origin: Literal["trained", "given", "changed"]
    """Those of training; other ones that the user gave; or the run's own, which are no longer as they were."""
    notes: tuple[str, ...] = ()
    """Each file or key that differs, and which rules were used."""


def edited_since_training(path: Path, record: RunRecord) -> list[str]:
    """The kept files that differ from their checksums, by their paths from the run. It executes none of them."""
    files = {} if record.provenance is None else record.provenance.files
    return [f"{CODE}/{name}" for name, trained in files.items() if checksum(path / CODE / name) != trained]


def recorded_rules(record: RunRecord, definition: Definition, problem: Problem) -> tuple[Provenance, dict[str, bytes]]:
    """The provenance of the rules as they have been executed, and the files for the run to keep."""
    assert record.layout is not None
    earlier = record.provenance or Provenance(keys={})
    probes = archive.encode(Fingerprint.of(definition.functions, problem, len(record.layout.names))._asdict())
    kept, unkept = files_read(definition, record.logs.files if record.logs else ())  # the probes may read more
    provenance = Provenance(
        keys=keys_of(definition.spec),
        stated_budget=earlier.stated_budget,
        files=earlier.files | {name: checksum(content) for name, content in kept.items()},
        unkept=earlier.unkept | unkept,
        needs_working_folder=earlier.needs_working_folder or definition.watch.needs_working_folder,
        probes_sha256=checksum(probes),
    )
    return provenance, {f"{CODE}/{name}": content for name, content in kept.items()} | {PROBES: probes}


def departures(
    path: Path, record: RunRecord, trained: Provenance, definition: Definition
) -> tuple[list[str], list[str]]:
    """The functions of `definition` that give other results than in training, and the files that differ."""
    assert record.problem is not None
    signals = []
    if trained.probes_sha256 is not None:  # first, so that files are read
        signals = Fingerprint(**read_checked(path / PROBES, trained.probes_sha256)).differing(definition.functions)
    return signals, differing_files(rule_files(record.problem.spec, trained.files), trained.unkept, definition)
