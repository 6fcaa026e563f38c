"""What a run records of its rules, and how other rules differ from those.

A file's place is its path from the task's module, or its absolute path if it lies far from that.
"""

import posixpath
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import BaseModel

from safeshift.problems.definition import ROLES, Definition
from safeshift.problems.spec import ProblemSpec
from safeshift.problems.watching import checksum, is_beside

TERMS = ("horizon", "budget", "max_step_cost", "ending_is_success")


class Provenance(BaseModel):
    """It is taken when training starts and again when it ends, since a task may read a file at any step."""

    keys: dict[str, Any]
    """Those of problem.toml that a verdict depends on."""
    stated_budget: float | None = None
    """The problem's own, which `train --budget` may have replaced."""
    files: dict[str, str] = {}
    """The checksums of the files under code/."""
    unkept: dict[str, str] = {}
    """Those of the other files that the task read, by their places."""
    needs_working_folder: bool = False
    probes_sha256: str | None = None

    def with_run_budget(self, spec: ProblemSpec) -> ProblemSpec:
        """Repeats what `train --budget` did to this problem."""
        return spec.with_budget(self.keys["task.budget"]) if spec.task.budget == self.stated_budget else spec


def keys_of(spec: ProblemSpec) -> dict[str, Any]:
    keys = {f"task.{key}": getattr(spec.task, key) for key in TERMS}
    for key, value in spec.logs.model_dump(mode="json", exclude_defaults=True, exclude={"files"}).items():
        keys |= (
            {f"logs.{key}.{name}": x for name, x in value.items()}
            if isinstance(value, dict)
            else {f"logs.{key}": value}
        )
    return keys


def differing_keys(trained: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return [
        f"{key} is {now.get(key, 'not set')}, and was {trained.get(key, 'not set')} in training"
        for key in {**trained, **now}
        if trained.get(key) != now.get(key)
    ]


def kept_name(spec: ProblemSpec, place: str) -> str:
    """The path under code/ of the file at this place."""
    return posixpath.normpath(posixpath.join(spec.scoring_role, place))


def rule_files(spec: ProblemSpec, files: Mapping[str, str]) -> dict[str, str]:
    """Those under code/ that the rules are made of, by their places."""
    others = tuple(f"{role}/" for role in ROLES if role != spec.scoring_role)
    return {posixpath.relpath(name, spec.scoring_role): x for name, x in files.items() if not name.startswith(others)}


def files_read(definition: Definition, logs: Collection[str]) -> tuple[dict[str, bytes], dict[str, str]]:
    """The files for a run to keep, by their paths under code/, and the checksums of the others, by their places."""
    kept, unkept = {}, {}
    for file, read in definition.watch.read.items():
        place = definition.watch.place(file)
        name = kept_name(definition.spec, place)
        parts = PurePosixPath(name).parts
        fits = not Path(place).is_absolute() and not (place.startswith("../") and parts[0] in ROLES)
        # A hidden file, such as .env, may hold secrets, and runs are passed on.
        if read.content is None or not fits or file.name in logs or any(part.startswith(".") for part in parts):
            unkept[place] = read.sha256
        else:
            kept[name] = read.content
    return kept | dict(definition.sources), unkept


def checksums_of(definition: Definition) -> dict[str, str]:
    """Of the modules that the rules were executed from and the files that they have read, by their places."""
    sources = {name: checksum(source) for name, source in definition.sources.items()}
    reads = {definition.watch.place(file): read.sha256 for file, read in definition.watch.read.items()}
    return rule_files(definition.spec, sources) | reads


def differing_files(kept: Mapping[str, str], unkept: Mapping[str, str], definition: Definition) -> list[str]:
    """The places where `definition` finds something else than training did. A file that only moved is the same."""
    trained, watch = {**kept, **unkept}, definition.watch
    # A file that it has not read so far may be read at a later step.
    unread = {place: checksum(Path(*watch.folders[:1], place)) or was for place, was in unkept.items()}
    if watch.folders:
        unread |= {place: checksum(watch.data_folder / place) for place in kept if not place.endswith(".py")}
    names = {PurePosixPath(place).name for place in trained}

    def differs(place: str, now: str) -> bool:
        if place in trained:
            return now != trained[place]
        # What a library reads elsewhere goes unseen in a process that has already imported it.
        counts = (bool(kept) and is_beside(place)) or PurePosixPath(place).name in names
        return counts and now not in trained.values()

    return [place for place, now in (unread | checksums_of(definition)).items() if differs(place, now)]
