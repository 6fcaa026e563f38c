"""Built-in and users' problems behind one door: setting one up for a new run, or again from a stored one."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from safeshift.core.commands import Command
from safeshift.core.episodes import Episodes
from safeshift.core.errors import InputError, require_at_least
from safeshift.core.seeds import generator
from safeshift.data.files import Patterns, find
from safeshift.data.logs import read_logs
from safeshift.data.scoring import as_episodes, within_horizon
from safeshift.problems.assembly import Assembled, assemble
from safeshift.problems.conventions.reading import ConventionError
from safeshift.problems.definition import Definition, read_problem, with_code
from safeshift.problems.simulators import layout_for, limited, simulator_for
from safeshift.problems.wiring import Wiring
from safeshift.runs.directory import CODE, INPUTS, RunRecord, read_checked
from safeshift.sims.gym import as_trained
from safeshift.sims.supplied import Supplied
from safeshift.tasks.catalogue import BENCHMARKS, benchmark

RULE_SECTIONS = ("task", "limits", "commands", "logs")

ProblemName = str | Path | Definition


@dataclass(frozen=True)
class Source:
    """Where a problem comes from: a definition, or else a built-in task's name."""

    name: str
    definition: Definition | None = None
    gaps: dict[str, float] = field(default_factory=dict)
    budget: float | None = None
    sensor_noise: float = 0.0
    stated_budget: float | None = None
    """A definition's own, before `budget` took its place."""

    @staticmethod
    def of(
        problem: ProblemName,
        gap: Mapping[str, float] | None = None,
        budget: float | None = None,
        sensor_noise: float = 0.0,
        needs_task: bool = True,
    ) -> Source:
        if not isinstance(problem, Definition):
            path = Path(problem)
            if str(problem) in BENCHMARKS or not (path.suffix.lower() == ".toml" or path.exists()):
                return Source(
                    str(problem), None, dict(gap or benchmark(str(problem)).default_gaps), budget, sensor_noise
                )
            problem = read_problem(path / "problem.toml" if path.is_dir() else path, needs_task)
        if needs_task:
            problem.require_task()
        if gap or sensor_noise:
            raise InputError(
                f"a gap and sensor noise are for built-in tasks; {problem.origin} has its own simulator and logs"
            )
        stated = problem.spec.budget
        if budget is not None:
            if not problem.spec.has_cost:
                _require_one_limit(list(problem.spec.budgets))
            require_at_least("budget", budget, 0)
            problem = replace(problem, spec=problem.spec.with_budget(float(budget)))
        return Source(problem.name, problem, stated_budget=stated)

    def files(self, logs: Patterns = ()) -> list[Path]:
        """`logs` take the place of those that a definition names."""
        if logs or self.definition is None:
            return find(logs)
        return find(self.definition.spec.logs.files or (), self.definition.folder)

    def files_and_held_out(self, logs: Patterns, held_out: Patterns) -> tuple[list[Path], list[Path]]:
        """No held-out file is among the first."""
        given, apart = self.files(logs), find(held_out)
        resolved = {file.resolve() for file in apart}
        files = [file for file in given if file.resolve() not in resolved]
        if given and not files:
            raise InputError("all of the logs are held out, so none is left to fit to")
        return files, apart

    def assembled(
        self, files: list[Path], needs_logs: str | None, earlier: Mapping[str, Any] | None = None
    ) -> Assembled:
        """`needs_logs` names what does. `earlier` has the inputs of a former round."""
        earlier = earlier or {}
        if self.definition is not None:
            own = assemble(self.definition, files, earlier, needs_logs)
            if needs_logs and own.recorded is None:
                raise InputError(
                    f"{needs_logs} needs logs of the real system; {self.definition.origin} names none in logs.files"
                )
            return own
        source = benchmark(self.name)
        if self.budget is not None:
            _require_one_limit(source.task().terms.names)
        task, simulator = source.task(self.budget), source.simulator(self.gaps)
        rows, sensors = source.rows(simulator), source.sensors(self.sensor_noise, generator("log sensors", 0))
        parts, notes = [earlier["logs"]] if earlier.get("logs") else [], []
        logged, scoring = None, rows.task(task)
        if files:
            recorded = read_logs(files, rows.layout, simulator.actions, rows.model(simulator), task_name=task.name)
            logged = as_episodes(recorded, scoring)
            parts, notes = [*parts, within_horizon(logged.unbroken, task.horizon)], recorded.notes
        elif needs_logs and not parts:
            parts = [sensors.record(source.logs(task), scoring)]
        logs = Episodes.join(parts) if parts else None
        return Assembled(task, rows, logs, notes, source.reads, limits=simulator.actions, logged=logged)

    def assembled_as_meant(self, files: list[Path], needs_logs: str) -> tuple[Source, Assembled]:
        """For `check`, which warns of a wrong convention and goes on with the source that has it mended."""
        source, warnings = self, []
        try:
            assembled = self.assembled(files, needs_logs)
        except ConventionError as error:
            assert self.definition is not None
            spec = self.definition.spec.model_copy(update={"logs": error.mended})
            source = replace(self, definition=replace(self.definition, spec=spec))
            try:
                assembled = source.assembled(files, needs_logs)
            except InputError:  # it would be about keys that the user has not written
                raise error from None
            warnings = [str(error)]
        notes = [note for note in assembled.notes if note not in assembled.warnings]
        return source, replace(assembled, notes=notes, warnings=[*warnings, *assembled.warnings])


def _require_one_limit(names: list[str]) -> None:
    if len(names) > 1:
        raise InputError(f"one budget cannot stand for those of {', '.join(names)}; change them in the problem")


def inputs_of(assembled: Assembled) -> dict[str, Any]:
    """What `reopened` needs."""
    wrapped = [] if assembled.own is None else list(assembled.own.wrapped.items())
    return {
        "simulator": assembled.simulator,
        "logs": assembled.recorded,
        "earlier": assembled.earlier,
        "starts": assembled.starts,
        "limits": assembled.limits,
        "wrapped": wrapped,
        "period": assembled.layout.period,
        "logged_period": None if assembled.own is None else assembled.own.logged_period,
        "sensors": assembled.rows.sensors,
        "commands": assembled.rows.commands,
        "wiring": assembled.wiring,
    }


def reopened(path: Path, record: RunRecord, problem: ProblemName | None = None) -> Assembled:
    """A run's problem as it was trained on, or with the rules of `problem`. This executes the user's code."""
    if record.problem is None:
        if problem not in (None, record.task):
            raise InputError(f"{path} was trained on the built-in task {record.task!r}, which takes no other problem")
        budget = None if record.budgets else record.budget
        assembled = Source(record.task, None, record.gaps, budget, record.sensor_noise).assembled([], None)
        inputs = read_checked(path / INPUTS, record.inputs_sha256)
        return replace(
            assembled, recorded=inputs.get("logs"), earlier=inputs.get("earlier"), wiring=inputs.get("wiring")
        )
    own, layout = record.problem, record.layout
    assert layout is not None
    if problem is None:
        definition = _kept_definition(path, record)
    else:
        definition = _given_definition(path, record, problem)
        spec = own.spec.model_copy(update={key: getattr(definition.spec, key) for key in RULE_SECTIONS})
        own = own.model_copy(update={"spec": spec, "functions": sorted(definition.functions)})

    def supply(place: Supplied) -> Any:
        return limited(
            as_trained(simulator_for(definition), place.state_size, definition.spec.task.horizon), place.actions
        )

    inputs = read_checked(path / INPUTS, record.inputs_sha256, supply)
    starts: np.ndarray | None = inputs["starts"]
    rows, wiring = own.rows(inputs["simulator"], layout), inputs.get("wiring") or Wiring()
    if problem is not None:
        wiring = replace(wiring, commands=_restated(path, definition, wiring.commands))
    task = own.task(definition, rows, starts, wiring.commands)
    stored = Assembled(task, rows, inputs["logs"], [], (), starts, own, inputs["limits"], definition=definition)
    return replace(stored, wiring=wiring, earlier=inputs["earlier"])


def _restated(path: Path, definition: Definition, trained: tuple[Command, ...]) -> tuple[Command, ...]:
    """The run's commands, with the ranges that other rules declare."""
    stated = definition.spec.commands
    if stated.keys() != {x.name for x in trained} or any(len(stated[x.name].low or x.low) != x.size for x in trained):
        valid = ", ".join(f"{each.name} ({each.size})" for each in trained) or "none"
        raise InputError(f"{definition.origin} has other commands than {path}, whose controller takes {valid}")
    return tuple(
        Command(each.name, np.array(spec.low), np.array(spec.high), spec.every) if spec.low else each
        for each, spec in ((each, stated[each.name]) for each in trained)
    )


def original_of(path: Path, record: RunRecord) -> Path:
    """Where the run's problem.toml lies, unless one of the two has moved."""
    if record.problem is None or record.problem.file is None:
        raise InputError(f"{path} was trained on a problem defined in Python; pass that as `problem`")
    return Path(os.path.normpath(path.resolve() / record.problem.file))


def _kept_definition(path: Path, record: RunRecord) -> Definition:
    assert record.problem is not None
    file = original_of(path, record)
    try:
        return with_code(record.problem.spec, record.task, file, (path / CODE).resolve())
    except InputError as error:
        if not isinstance(error.__cause__, FileNotFoundError):
            raise
        raise InputError(
            f"{error}. A run keeps no data files: put that one back, or name the problem with --problem"
        ) from error


def _given_definition(path: Path, record: RunRecord, problem: ProblemName) -> Definition:
    assert record.problem is not None
    if (given := Source.of(problem).definition) is None:
        raise InputError(f"{path} was trained on a problem of your own, not on the built-in task {str(problem)!r}")
    _require_same_system(path, record, given)
    # Such a run must be given its problem again, so giving it does not ask for another budget.
    if record.problem.file is None and record.provenance is not None:
        given = replace(given, spec=record.provenance.with_run_budget(given.spec))
    return replace(given, name=record.task)


def _require_same_system(path: Path, record: RunRecord, given: Definition) -> None:
    layout, period = record.layout, given.spec.simulator.control_period
    assert layout is not None
    try:
        other = layout_for(given, simulator_for(given))
    except InputError:
        if given.spec.simulator.mjcf is None:
            raise
        other = replace(layout, period=period)  # the run has its own copy of the model, so the file may be gone
    sizes = [(len(each.names), len(each.actuators)) for each in (other, layout)]
    if sizes[0] != sizes[1]:
        raise InputError(
            f"{given.origin} has {sizes[0][0]} entries of state and {sizes[0][1]} of action, "
            f"but {path} was trained with {sizes[1][0]} and {sizes[1][1]}"
        )
    if not np.isclose(other.period or 0, layout.period or 0):
        raise InputError(
            f"{given.origin} has a control_period of {period}, but {path} was trained with {layout.period}"
        )
