"""Which rules a stored run is judged by: those of its training, others that were given, or ones that changed."""

import json
import os
from pathlib import Path

import numpy as np

from safeshift.api.problems import ProblemName, original_of, reopened
from safeshift.core.errors import InputError
from safeshift.core.terms import COST
from safeshift.data.toml_file import read_toml
from safeshift.problems.assembly import Assembled
from safeshift.problems.definition import Definition
from safeshift.problems.fingerprint import SIGNALS, Fingerprint
from safeshift.problems.provenance import (
    Provenance,
    checksums_of,
    differing_files,
    differing_keys,
    kept_name,
    keys_of,
    reads_of,
    rule_files,
)
from safeshift.problems.spec import ProblemSpec
from safeshift.problems.watching import checksum, is_beside
from safeshift.runs.directory import CODE, PROBES, RECORD, RunRecord, read_checked
from safeshift.runs.results import Rules

COPYING_SECONDS = 2
"""Files that were copied together may differ by this much in their times."""


def under_rules(path: Path, record: RunRecord, problem: ProblemName | None = None) -> tuple[Assembled, Rules]:
    """The run's problem under the rules to judge it by, which are those of `problem` if one is given."""
    assembled = reopened(path, record, problem)
    if (definition := assembled.definition) is None:
        return assembled, _built_in(record, assembled)
    assert record.problem is not None
    spec, trained = record.problem.spec, record.provenance
    # The functions are called before files are compared, since they may read some.
    if trained is None or trained.probes_sha256 is None:
        signals = _rescored_otherwise(record, assembled)
        trained = _reconstructed(path, record, definition)
    else:
        signals = Fingerprint(**read_checked(path / PROBES, trained.probes_sha256)).differing(definition.functions)
    places = differing_files(rule_files(spec, trained.files), trained.reads, definition)
    keys = differing_keys(trained.keys, keys_of(definition.spec))
    if problem is None:
        name = f"the run's copy of {Path(spec.scoring_module).name}" if spec.scoring_module else "the environment"
        edited = [each for each, was in trained.files.items() if checksum(path / CODE / each) != was]
        places = [place for place in places if kept_name(spec, place) not in edited]
        differences = [f"In {RECORD}, {key}." for key in keys]
        differences += [f"The run's {CODE}/{each} was edited after training." for each in edited]
    else:
        name = "the problem defined in Python" if definition.file is None else str(definition.file)
        differences = [f"In {name}, {key}." for key in keys]
    differences += [f"The task's file {place} is not as it was in training." for place in places]
    if signals:
        cause = (
            "" if differences or problem else ": an environment variable, a package or a file that it uses has changed"
        )
        differences.append(f"The task's {' and '.join(signals)} gave other results in training{cause}.")
    if differences:
        notes = (*differences, f"Judged by {name} as it is now, and not by the rules of training.")
        digest = _digest_of(definition, assembled)
        return assembled, Rules(name=name, sha256=digest, origin="given" if problem else "changed", notes=notes)
    remarks = [] if problem else _folder_notes(path, record, trained)
    if record.provenance is None and trained.reads:
        remarks.append(f"The run has no checksum of {', '.join(trained.reads)}, which the task read as it is now.")
    files = sorted([*trained.files.values(), *trained.reads.values()])
    digest = _digest(trained.keys, files, trained.probes_sha256 or record.inputs_sha256)
    return assembled, Rules(name=name, sha256=digest, origin="trained", notes=tuple(remarks))


def _built_in(record: RunRecord, assembled: Assembled) -> Rules:
    keys, terms = {"task.budget": record.budget}, assembled.task.terms
    edits = differing_keys(keys if record.provenance is None else record.provenance.keys, keys)
    return Rules(
        name=f"the built-in task {record.task}",
        sha256=_digest(
            record.task, [float(terms.horizon), *terms.amounts, *terms.max_step_costs, float(terms.ending_is_success)]
        ),
        origin="changed" if edits else "trained",
        notes=tuple(f"In {RECORD}, {edit}." for edit in edits),
    )


def _folder_notes(path: Path, record: RunRecord, trained: Provenance) -> list[str]:
    """What the user's own folder now says otherwise. Nothing in it is executed, and what is gone says nothing."""
    assert record.problem is not None
    spec, file = record.problem.spec, original_of(path, record)
    shown, folder = Path if path.is_absolute() else os.path.relpath, spec.scoring_folder(file)
    notes = [
        f"{shown(os.path.normpath(folder / place))} has changed since training."
        for place, was in rule_files(spec, trained.files).items()
        if checksum(folder / place) not in ("", was)
    ]
    if file.is_file():
        try:
            now = trained.with_run_budget(read_toml(ProblemSpec, file))
        except InputError as error:
            notes.append(f"The problem has changed since training: {error}.")
        else:
            before, after = (
                keys_of(x) | {"task.module": x.task.module, "simulator.control_period": x.simulator.control_period}
                for x in (spec, now)
            )
            notes += [f"In {shown(file)}, {key}." for key in differing_keys(before, after)]
    if notes:
        notes.append(f"Judged by the rules of training; `--problem {shown(file)}` judges by the new ones.")
    return notes


def _rescored_otherwise(record: RunRecord, assembled: Assembled) -> list[str]:
    """A run with no probes still has its logs, as the task scored them in training."""
    assert record.problem is not None and assembled.own is not None
    before, now = record.problem.functions, assembled.own.functions
    names = [name for name in SIGNALS if (name in before) != (name in now)]
    if (logs := assembled.recorded) is None or assembled.task.terms.names != [COST]:
        return names
    steps, task = logs.steps, assembled.task
    # The log itself may have ended an episode.
    results = np.c_[steps.reward, steps.cost, np.where(steps.terminated, np.nan, 0)]
    functions = task.reward, task.limits[0].function, task.terminated
    common = {
        name: function
        for name, function in zip(SIGNALS, functions, strict=True)
        if name in before and name in now and function
    }
    logged = Fingerprint(np.hstack(steps[:3]), steps.state.shape[1], results, rows_at_once=len(results))
    return names + [name for name in logged.differing(common) if name in common]


def _reconstructed(path: Path, record: RunRecord, definition: Definition) -> Provenance:
    """For a run that has none. A file counts as unchanged unless it was written after the run's own files."""
    assert record.problem is not None
    spec, finished = record.problem.spec, max(file.stat().st_mtime for file in path.glob("*.safetensors"))

    def as_trained(*files: Path) -> str:
        older = (file for file in files if file.is_file() and file.stat().st_mtime <= finished + COPYING_SECONDS)
        return next(map(checksum, older), "unknown")

    copies = {file.relative_to(path / CODE).as_posix(): file for file in sorted((path / CODE).rglob("*.py"))}
    files = {name: as_trained(file) for name, file in copies.items()}
    for place in rule_files(spec, files):
        name = kept_name(spec, place)
        files[name] = as_trained(copies[name], spec.scoring_folder(original_of(path, record)) / place)
    reads = {place: as_trained(Path(*definition.watch.folders[:1], place)) for place in reads_of(definition)}
    return Provenance(keys=keys_of(spec.with_budget(record.budget)), files=files, reads=reads)


def _digest_of(definition: Definition, assembled: Assembled) -> str:
    fingerprint = Fingerprint.of(definition.functions, assembled.problem, len(assembled.layout.names))
    steady = fingerprint.results[:, ~np.isnan(fingerprint.results).any(axis=0)]
    behaviour = [f"{value:.5g}" for value in (*fingerprint.steps.sum(axis=1), *steady.ravel())]
    files = [now for place, now in checksums_of(definition).items() if is_beside(place)]
    return _digest(keys_of(definition.spec), sorted(files), behaviour)


def _digest(*parts: object) -> str:
    return checksum(json.dumps(parts, sort_keys=True).encode())
