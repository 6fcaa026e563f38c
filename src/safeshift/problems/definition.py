"""A problem as the user wrote it, in a file or in Python."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from safeshift.core.errors import InputError, blamed
from safeshift.data.files import Patterns, listed, user_path
from safeshift.data.logs import LogFormat
from safeshift.data.toml_file import LONGEST_HORIZON, validated, values_in
from safeshift.problems.code import MODULE_NAME, execute, guarded, importing_from
from safeshift.problems.rows import nothing
from safeshift.problems.spec import ProblemSpec, SimulatorSpec
from safeshift.problems.watching import Watch
from safeshift.sims.gym import copy_of

TASK_FUNCTIONS = ("reward", "cost", "terminated", "start")
SIMULATOR_FUNCTIONS = ("step", "make_env")
ROLES = ("task", "simulator")
NO_TASK = {"task": {"horizon": LONGEST_HORIZON, "budget": 0}, "limits": {}}
"""It stands in for a missing task, so that logs are read in one way only. No step earns or costs anything."""


@dataclass(frozen=True, eq=False)
class Definition:
    spec: ProblemSpec
    name: str
    file: Path | None
    """None if it was defined in Python."""
    functions: Mapping[str, Callable[..., Any]]
    """Those of the task, and `step` or `make_env` for a simulator that is code."""
    sources: Mapping[str, bytes] = field(default_factory=dict)
    """The user's Python files, by the paths that a run keeps them under."""
    watch: Watch = field(default_factory=Watch)
    """The files that its rules have read so far."""
    has_task: bool = True

    def require_task(self) -> Definition:
        if not self.has_task:
            raise InputError(
                f"{self.origin} has no task, which every command but `calibrate` needs; "
                "give it a [task] with a horizon, a reward and a budget or limits"
            )
        return self

    @property
    def folder(self) -> Path:
        return Path() if self.file is None else self.file.parent

    @property
    def origin(self) -> str:
        return "the problem" if self.file is None else str(self.file)


def read_problem(file: Path, needs_task: bool = True) -> Definition:
    """Unless it `needs_task`, a task with nothing to keep counts as none."""
    values = values_in(file)
    task = values.get("task")
    unfinished = isinstance(task, dict) and "budget" not in task and not values.get("limits")
    has_task = task is not None and (needs_task or not unfinished)
    spec = validated(ProblemSpec, values if has_task else values | NO_TASK, file)
    if not (spec.simulator.mjcf or spec.simulator.module or spec.simulator.gymnasium):
        raise InputError(f"{file}: simulator: give one of mjcf, module and gymnasium")
    definition = with_code(spec, spec.task.name or file.absolute().parent.name or file.stem, file)
    definition = definition if has_task else _without_task(definition)
    return definition.require_task() if needs_task else definition


def _without_task(definition: Definition) -> Definition:
    functions = {**definition.functions, **dict.fromkeys(("reward", "cost"), nothing)}
    return replace(definition, functions=functions, has_task=False)


def with_code(spec: ProblemSpec, name: str, file: Path, copies: Path | None = None) -> Definition:
    """Imports the modules that `spec` names, from beside `file` or from a run's `copies`.

    Copies find their data files beside the originals, unless those are gone.
    """
    functions: dict[str, Callable[..., Any]] = {}
    sources: dict[str, bytes] = {}
    watch = Watch()
    for role, module in zip(ROLES, (spec.task.module, spec.simulator.module), strict=True):
        original = file.parent / user_path(module or "none")
        path = original if copies is None else copies / role / original.name
        home, watched = original if original.exists() else path, None
        if module is not None and role == spec.scoring_role:
            watched = watch = Watch(tuple(Path(os.path.normpath(x.parent.absolute())) for x in (home, path)))
        found: dict[str, Callable[..., Any]] = {}
        with importing_from(path.parent, home.parent) as own:
            if module is not None:
                names, own[path.name] = execute(path, home, watched)
                found = _functions_in(path, names, role, spec)
            elif role == "simulator" and spec.simulator.gymnasium is not None:
                found = {"make_env": _maker_of(spec.simulator.gymnasium)}
        for source in own.values() if watched else ():
            watch.add_named(source)
        functions |= {key: guarded(each, key, watched) for key, each in found.items()}
        sources |= {f"{role}/{relative}": source for relative, source in own.items()}
    return Definition(spec, name, file, functions, sources, watch)


def define_problem(
    simulator: Any,
    *,
    horizon: int | None = None,
    budget: float | None = None,
    reward: Callable[..., Any] | None = None,
    cost: Callable[..., Any] | None = None,
    terminated: Callable[..., Any] | None = None,
    start: Callable[..., Any] | None = None,
    limits: Mapping[str, Mapping[str, Any]] | None = None,
    commands: Mapping[str, Mapping[str, Any]] | None = None,
    reads: Sequence[str] | None = None,
    logs: Patterns = (),
    **keys: Any,
) -> Definition:
    """A problem without a problem.toml. `keys` are any others of that file, such as control_period or columns.

    `simulator` is the path of an MJCF file, a batched step(state, action), or a Gymnasium environment. Each of
    `limits` has its `function` beside the keys of [limits]. With no horizon and no rules, it can only be calibrated.
    """
    sections: dict[str, Any] = {"simulator": {}, "task": {"horizon": horizon, "budget": budget}, "logs": {}}
    for section, entries in (("limits", limits or {}), ("commands", commands or {})):
        sections[section] = {
            name: {key: _plain(value) for key, value in entry.items() if key != "function"}
            for name, entry in entries.items()
        }
    sections["controller"] = None if reads is None else {"reads": reads}
    for key, value in (keys | {"files": listed(logs) or None}).items():
        section = (
            "logs" if key in LogFormat.model_fields else "simulator" if key in SimulatorSpec.model_fields else "task"
        )
        sections[section][key] = _plain(value)
    functions = dict(zip(TASK_FUNCTIONS, (reward, cost, terminated, start), strict=True))
    for name, limit in (limits or {}).items():
        if not callable(limit.get("function")):
            raise InputError(f"define_problem: the limit {name!r} has no function; give it one under that key")
        functions[name] = limit["function"]
    if isinstance(simulator, str | Path):
        sections["simulator"]["mjcf"] = str(simulator)
    else:
        functions |= functions_of(simulator)
    has_task = any(x is not None for x in (horizon, budget, limits, reward, cost, terminated))
    spec = validated(ProblemSpec, sections if has_task else sections | NO_TASK, "define_problem")
    watch = Watch()
    given = {
        key: guarded(each, key, None if key in SIMULATOR_FUNCTIONS else watch)
        for key, each in functions.items()
        if each is not None
    }
    definition = Definition(spec, spec.task.name or "problem", None, given, watch=watch)
    return definition if has_task else _without_task(definition)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def functions_of(simulator: Any) -> dict[str, Callable[..., Any]]:
    if hasattr(simulator, "reset"):
        return {"make_env": partial(copy_of, simulator)}
    if not callable(simulator):
        raise InputError(f"a simulator is an MJCF file, a function or an environment, not {type(simulator).__name__}")
    return {"step": simulator}


def _functions_in(path: Path, names: dict[str, Any], role: str, spec: ProblemSpec) -> dict[str, Callable[..., Any]]:
    keys = (*TASK_FUNCTIONS, *spec.limits) if role == "task" else SIMULATOR_FUNCTIONS
    found = {key: names[key] for key in keys if callable(names.get(key))}
    if role == "simulator" and len(found) != 1:
        raise InputError(f"{path} must define either step(state, action) or make_env()")
    for key in ("reward", *spec.budgets) if role == "task" else ():
        if key in spec.limits and key not in found:
            own = (name for name, each in names.items() if getattr(each, "__module__", None) == MODULE_NAME)
            raise InputError(f"the limit {key!r} has no function: {path} defines {', '.join(own) or 'none'}")
        if key not in found:
            raise InputError(f"{path} defines no function {key}(state, action, next_state)")
    return found


def _maker_of(name: str) -> Callable[[], Any]:
    with blamed(f"gymnasium.make({name!r})"):
        # The horizon is the time limit. The checker would refuse Safety-Gymnasium's step.
        env = gymnasium.make(name, disable_env_checker=True, max_episode_steps=-1)
    return partial(copy_of, env)
