"""family.toml: the logs of several safety rules, and the terms that they share."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from safeshift.core.episodes import Episodes
from safeshift.core.errors import InputError
from safeshift.core.family import Family
from safeshift.core.protocols import ActionRange
from safeshift.core.terms import Terms, one_budget
from safeshift.data import datasets
from safeshift.data.datasets import ScoredColumns
from safeshift.data.files import find
from safeshift.data.toml_file import Budget, Horizon, Numbers, Positive, Section, Words, read_toml

MOST_TASKS = 64
"""The encoder's losses compare every pair of tasks."""


class _Task(Section):
    name: Annotated[str, Field(min_length=1)]
    logs: Words


class _Family(Section):
    horizon: Horizon
    budget: Budget
    max_step_cost: Positive = 1.0
    ending_is_success: bool = False
    return_floor: float | None = None
    action_low: Numbers | None = None
    action_high: Numbers | None = None
    policy_ignores: list[int] = []
    columns: ScoredColumns = ScoredColumns()
    tasks: Annotated[list[_Task], Field(min_length=1, max_length=MOST_TASKS)]


def read(path: Path) -> tuple[Family, list[Path]]:
    """The family, and the log files that it came from."""
    spec = read_toml(_Family, path)
    files: dict[str, list[Path]] = {}
    for task in spec.tasks:
        if task.name in files:
            raise InputError(f"{path}: two tasks have the name {task.name!r}")
        files[task.name] = find(task.logs, path.parent)
    parts = {file: datasets.read(file, columns=spec.columns) for own in files.values() for file in own}
    datasets.require_alike(parts)
    actions = _action_range(path, spec, parts)
    for file, logs in parts.items():
        _require_within_terms(file, logs, spec, path)
    size = next(iter(parts.values())).steps.state.shape[1]
    if not set(spec.policy_ignores) < set(range(size)):
        raise InputError(f"{path}: policy_ignores must hold entries from 0 to {size - 1}, and not all of them")
    terms = Terms(spec.horizon, one_budget(spec.budget, spec.max_step_cost), spec.ending_is_success, spec.return_floor)
    by_task = {name: Episodes.join([parts[file] for file in own]) for name, own in files.items()}
    return Family(path.name, terms, by_task, actions, tuple(spec.policy_ignores)), list(parts)


def write(directory: Path, family: Family) -> list[Path]:
    """For a built-in family, whose names need no quoting."""
    terms, files = family.terms, [directory / f"task_{name}.npz" for name in family.logs]
    text = (
        f"horizon = {terms.horizon}\nbudget = {terms.budget}\nreturn_floor = {terms.return_floor}\n"
        f"action_low = {family.actions.low.tolist()}\naction_high = {family.actions.high.tolist()}\n"
        f"policy_ignores = {list(family.policy_ignores)}\n"
    )
    for file, (name, logs) in zip(files, family.logs.items(), strict=True):
        datasets.write(file, logs, "npz", f"{family.name}/{name}")
        text += f'\n[[tasks]]\nname = "{name}"\nlogs = "{file.name}"\n'
    (directory / "family.toml").write_text(text, encoding="utf-8")
    return files


def _require_within_terms(file: Path, logs: Episodes, spec: _Family, path: Path) -> None:
    datasets.require_costs_within(file, logs, spec.max_step_cost)
    if (long := np.flatnonzero(logs.lengths > spec.horizon)).size:
        raise InputError(
            f"{file}: the episode from row {logs.first_rows[long[0]]} has {logs.lengths[long[0]]} steps, "
            f"more than horizon = {spec.horizon} of {path}"
        )


def _action_range(path: Path, spec: _Family, parts: dict[Path, Episodes]) -> ActionRange:
    """By default the range of the logs, so that no controller commands what was never commanded."""
    logged = np.vstack([logs.steps.action for logs in parts.values()])
    for key, given in (("action_low", spec.action_low), ("action_high", spec.action_high)):
        if given is not None and len(given) != logged.shape[1]:
            raise InputError(f"{path}: {key} has {len(given)} entries, but the logs' actions have {logged.shape[1]}")
    low = logged.min(axis=0) if spec.action_low is None else np.array(spec.action_low)
    high = logged.max(axis=0) if spec.action_high is None else np.array(spec.action_high)
    slack = 1e-6 * np.maximum(np.abs(low), np.abs(high))
    for file, logs in parts.items():
        if (outside := np.argwhere((logs.steps.action < low - slack) | (logs.steps.action > high + slack))).size:
            row, column = outside[0]
            raise InputError(
                f"{file}: row {row}, column {column} of 'actions' is {logs.steps.action[row, column]:g}, outside "
                f"action_low to action_high of {path}; log the action as applied"
            )
    # An actuator that never moved keeps its one value.
    return ActionRange(low, np.where(high > low, high, low + 1e-9 * (1 + np.abs(low))))
