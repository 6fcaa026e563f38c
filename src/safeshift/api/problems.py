"""Built-in and users' problems behind one door: setting one up for a new run, or again from a stored one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from safeshift.benchmarks.catalogue import BENCHMARKS, benchmark
from safeshift.benchmarks.datasets import record_logs
from safeshift.core.episodes import Episodes
from safeshift.core.errors import InputError, require_at_least
from safeshift.core.problem import Problem
from safeshift.core.seeds import generator
from safeshift.data.files import Patterns, find
from safeshift.data.logs import read_logs
from safeshift.data.scoring import as_episodes, within_horizon
from safeshift.problems.assembly import Assembled, assemble
from safeshift.problems.definition import Definition, read_problem, with_code
from safeshift.problems.simulators import limited, simulator_for
from safeshift.runs.directory import CODE, INPUTS, RunRecord, read_checked
from safeshift.sims.gym import as_trained
from safeshift.sims.layouts import layout_of
from safeshift.sims.supplied import Supplied

ProblemName = str | Path | Definition


@dataclass(frozen=True)
class Source:
    """Where a problem comes from: a definition, or else a built-in task's name."""

    name: str
    definition: Definition | None = None
    gaps: dict[str, float] = field(default_factory=dict)
    budget: float | None = None
    sensor_noise: float = 0.0

    @staticmethod
    def of(
        problem: ProblemName,
        gap: Mapping[str, float] | None = None,
        budget: float | None = None,
        sensor_noise: float = 0.0,
    ) -> "Source":
        if not isinstance(problem, Definition):
            path = Path(problem)
            if str(problem) in BENCHMARKS or not (path.suffix.lower() == ".toml" or path.exists()):
                return Source(
                    str(problem), None, dict(gap or benchmark(str(problem)).default_gaps), budget, sensor_noise
                )
            problem = read_problem(path / "problem.toml" if path.is_dir() else path)
        if gap or sensor_noise:
            raise InputError(
                f"a gap and sensor noise are for built-in tasks; {problem.origin} has its own simulator and logs"
            )
        if budget is not None:
            require_at_least("budget", budget, 0)
            task = problem.spec.task.model_copy(update={"budget": budget})
            problem = replace(problem, spec=problem.spec.model_copy(update={"task": task}))
        return Source(problem.name, problem)

    def files(self, logs: Patterns = ()) -> list[Path]:
        """`logs` take the place of those that a definition names."""
        if logs or self.definition is None:
            return find(logs)
        return find(self.definition.spec.logs.files or (), self.definition.folder)

    def assembled(
        self, files: list[Path], needs_logs: str | None, earlier: Mapping[str, Any] | None = None
    ) -> Assembled:
        """`needs_logs` names what does. `earlier` has the inputs of a former round."""
        earlier = earlier or {}
        if self.definition is not None:
            own = assemble(self.definition, files, earlier, needs_logs)
            if needs_logs and own.problem.logs is None:
                raise InputError(
                    f"{needs_logs} needs logs of the real system; {self.definition.origin} names none in logs.files"
                )
            return own
        source = benchmark(self.name)
        task, simulator = source.task(self.budget), source.simulator(self.gaps)
        layout, sensors = layout_of(simulator), source.sensors(self.sensor_noise, generator("log sensors", 0))
        parts, notes = [earlier["logs"]] if earlier.get("logs") else [], []
        if files:
            recorded = read_logs(files, layout, simulator.actions, simulator, task_name=task.name)
            parts, notes = [*parts, within_horizon(as_episodes(recorded, task)[0], task.horizon)], recorded.notes
        elif needs_logs and not parts:
            parts = [sensors.record(record_logs(task, source.real_system()), task)]
        return Assembled(
            Problem(task, simulator, Episodes.join(parts) if parts else None), layout, notes, limits=simulator.actions
        )


def inputs_of(assembled: Assembled) -> dict[str, Any]:
    """What `reopened` needs."""
    problem = assembled.problem
    wrapped = [] if assembled.own is None else list(assembled.own.wrapped.items())
    return {
        "simulator": problem.simulator,
        "logs": problem.logs,
        "earlier": problem.earlier,
        "starts": assembled.starts,
        "limits": assembled.limits,
        "wrapped": wrapped,
        "period": assembled.layout.period,
    }


def reopened(path: Path, record: RunRecord, problem: ProblemName | None = None) -> Assembled:
    """A run's problem as it was trained on. For a user's, this imports the run's copies of their code."""
    if record.problem is None:
        assembled = Source(record.task, None, record.gaps, record.budget, record.sensor_noise).assembled([], None)
        inputs = read_checked(path / INPUTS, record.inputs_sha256)
        return replace(
            assembled, problem=replace(assembled.problem, logs=inputs.get("logs"), earlier=inputs.get("earlier"))
        )
    own = record.problem
    if problem is not None and (given := Source.of(problem).definition) is not None:
        definition = replace(given, spec=own.spec)
    elif own.file is None:
        raise InputError(f"{path} was trained on a problem defined in Python; pass that as `problem`")
    else:
        definition = with_code(own.spec, record.task, path / own.file, path / CODE)

    def supply(place: Supplied) -> Any:
        return limited(
            as_trained(simulator_for(definition), place.state_size, definition.spec.task.horizon), place.actions
        )

    inputs = read_checked(path / INPUTS, record.inputs_sha256, supply)
    starts: np.ndarray | None = inputs["starts"]
    task, layout = own.task(definition, inputs["simulator"], starts), record.layout
    assert layout is not None
    return Assembled(
        Problem(task, inputs["simulator"], inputs["logs"], inputs["earlier"]), layout, [], starts, own, inputs["limits"]
    )
