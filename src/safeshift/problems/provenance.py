"""What a run records of its rules, and how other rules differ from those.

A file's place is its path from the task's module, or its absolute path if it lies far from that.
"""

import posixpath
from collections.abc import Mapping
from pathlib import Path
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
    reads: dict[str, str] = {}
    """Those of the other files that the task read, by their places. Any may hold secrets, so a run copies none."""
    probes_sha256: str | None = None

    def with_run_budget(self, spec: ProblemSpec) -> ProblemSpec:
        """Repeats what `train --budget` did to this problem."""
        return spec.with_budget(self.keys[_budget_key(spec)]) if self._was_replaced(spec) else spec

    def _was_replaced(self, spec: ProblemSpec) -> bool:
        return spec.budget == self.stated_budget and _budget_key(spec) in self.keys


def _budget_key(spec: ProblemSpec) -> str:
    return "task.budget" if spec.has_cost else f"limits.{next(iter(spec.limits))}.budget"


def keys_of(spec: ProblemSpec) -> dict[str, Any]:
    keys = {f"task.{key}": getattr(spec.task, key) for key in TERMS}
    keys |= {} if spec.task.reliability is None else {"task.reliability": spec.task.reliability}
    for section in ("limits", "commands"):
        for name, entry in getattr(spec, section).items():
            stated = entry.model_dump(mode="json", exclude_none=True, exclude={"margin"})
            keys |= {f"{section}.{name}.{key}": value for key, value in stated.items()}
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


def reads_of(definition: Definition) -> dict[str, str]:
    """The checksums of the files that the rules have read, but for the modules that a run keeps, by their places."""
    reads = {definition.watch.place(file): read.sha256 for file, read in definition.watch.read.items()}
    return {place: x for place, x in reads.items() if kept_name(definition.spec, place) not in definition.sources}


def checksums_of(definition: Definition) -> dict[str, str]:
    """Of the modules that the rules were executed from and the files that they have read, by their places."""
    sources = {name: checksum(source) for name, source in definition.sources.items()}
    reads = {definition.watch.place(file): read.sha256 for file, read in definition.watch.read.items()}
    return rule_files(definition.spec, sources) | reads


def differing_files(modules: Mapping[str, str], reads: Mapping[str, str], definition: Definition) -> list[str]:
    """The places where `definition` finds something else than training did. A file that only moved is the same."""
    trained, found, folder = {**modules, **reads}, checksums_of(definition), definition.watch.folders[:1]
    names, contents = {Path(place).name for place in trained}, {(Path(place).name, x) for place, x in found.items()}

    def differs(place: str, now: str) -> bool:
        if place in trained:
            return now != trained[place]
        # What a library reads elsewhere goes unseen in a process that has already imported it.
        counts = (bool(modules) and is_beside(place)) or Path(place).name in names
        return counts and now not in trained.values()

    # A file that it has not read so far may be read at a later step, or be one that its search no longer finds.
    unread = {
        place: checksum(Path(*folder, place))
        for place, was in reads.items()
        if (folder or Path(place).is_absolute()) and (Path(place).name, was) not in contents
    }
    return [place for place, now in (unread | found).items() if differs(place, now)]
