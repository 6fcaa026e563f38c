"""Train, resume and load."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from safeshift.api.problems import ProblemName, Source, inputs_of
from safeshift.api.rules import under_rules
from safeshift.control.controller import Deployed
from safeshift.core.errors import InputError, require_at_least, require_unused
from safeshift.core.protocols import Simulator
from safeshift.core.settings import restored
from safeshift.core.terms import COST
from safeshift.data.arrays import fingerprint
from safeshift.data.files import Patterns
from safeshift.methods.base import Method
from safeshift.methods.catalogue import configure, preset_of
from safeshift.methods.meta import catalogue as meta_catalogue
from safeshift.problems.assembly import Assembled
from safeshift.problems.definition import functions_of
from safeshift.problems.provenance import Provenance
from safeshift.problems.simulators import limited
from safeshift.runs.directory import INPUTS, LogsRecord, Run, RunRecord, read_checked, read_record
from safeshift.runs.machine import Device, computing_on, find, or_cpu
from safeshift.runs.meta import MetaRun, meta_train_into
from safeshift.runs.rules import recorded_rules
from safeshift.runs.training import OnProgress, train_into
from safeshift.runs.verdict import logged_result
from safeshift.runs.writer import RunWriter
from safeshift.sims.gym import SettableEnv
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.supplied import FunctionSimulator, Supplied


def train(
    problem: ProblemName,
    *,
    out: str | Path,
    gap: Mapping[str, float] | None = None,
    method: str = "auto",
    preset: str = "fast",
    logs: Patterns = (),
    start: str | Path | Run | None = None,
    budget: float | None = None,
    sensor_noise: float = 0.0,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    tensorboard: bool = False,
    device: Device = "cpu",
    on_progress: OnProgress | None = None,
) -> Run:
    """Train a controller for a built-in task, a problem.toml or a `define_problem`, into the new directory `out`.

    `logs` are files or globs, in place of those that the problem names. `start` is an earlier run to refine, whose
    logs are added. `settings` changes fields of the preset by dotted name, as in {"learner.steps": 100_000}.
    For a built-in task, `gap` makes the simulator wrong, as in {"gravity": 2}, and `sensor_noise` blurs its
    regenerated logs and what the controller sees in `evaluate`. If the controller is unsafe, or is no better than
    the logged one, the run's `objection` says why.
    """
    find(device)
    source, chosen = Source.of(problem, gap, budget, sensor_noise), preset_of(method, preset)
    require_unused(Path(out))
    require_at_least("seed", seed, 0)
    if tensorboard and find_spec("tensorboardX") is None:
        raise InputError("TensorBoard logging needs the package tensorboardX; install safeshift's extra `tensorboard`")
    if not chosen.uses_logs and (start is not None or (logs and source.definition is None)):
        raise InputError(
            f"method {method!r} does not use logs or an earlier run; leave them out or choose another method"
        )
    earlier, files = None if start is None else Run.open(start), source.files(logs)
    former = {} if earlier is None else read_checked(earlier.path / INPUTS, earlier.record.inputs_sha256)
    if earlier is not None:
        _require_same_robot(earlier, source)
    whole = source.assembled(files, f"method {method!r}" if chosen.uses_logs else None, former)
    _require_fit(method, chosen, whole)
    assembled = whole.to_learn_from(None if earlier is None else with_simulator(earlier, whole).controller)
    task, episodes = assembled.wired_task, assembled.recorded
    config = configure(method, preset, task.name, len(assembled.layout.names), settings or {}, task)
    own, definition = assembled.own, source.definition
    if own is not None and definition is not None and definition.file is not None:
        own = own.model_copy(
            update={"file": Path(os.path.relpath(definition.file.resolve(), Path(out).resolve())).as_posix()}
        )
    names, terms, counted = [file.name for file in files], task.terms, whole.episodes
    record = RunRecord(
        task=task.name,
        gaps=source.gaps,
        sensor_noise=sensor_noise,
        budget=terms.budgets[0].amount,
        budgets={} if terms.names == [COST] else {each.name: each.amount for each in terms.budgets},
        reliability=task.reliability,
        method=method,
        preset=preset,
        seed=seed,
        config=asdict(config),  # type: ignore[call-overload]
        logs=None
        if episodes is None
        else LogsRecord(files=names, episodes=len(episodes), sha256=fingerprint(episodes)),
        logged=logged_result(counted, terms, assembled.rows.measures(task)) if counted else None,
        layout=assembled.layout,
        problem=own,
        provenance=Provenance(keys={"task.budget": terms.budgets[0].amount}, stated_budget=source.stated_budget),
        notes=assembled.notes,
        tensorboard=tensorboard,
        device=device,
    )
    kept: dict[str, bytes] = {}
    if definition is not None:
        record.provenance, kept = recorded_rules(record, definition, assembled.problem)
    with computing_on(device), RunWriter.create(Path(out), record, inputs_of(assembled), kept) as writer:
        return with_simulator(train_into(writer, assembled, definition, config, on_progress), assembled)


def resume(
    run: str | Path,
    *,
    problem: ProblemName | None = None,
    device: Device | None = None,
    on_progress: OnProgress | None = None,
) -> Run | MetaRun:
    """Continue a stopped run of `train` or `meta_train` from its last checkpoint. A finished one is left as it is.

    `problem` is needed only if the run's was defined in Python. One that differs from it is refused. By default the
    `device` is the one that the run began on, or the CPU where there is no GPU.
    """
    path = Path(run)
    if read_record(path).controller_sha256 is None:
        with RunWriter.reopen(path) as writer, computing_on(device or or_cpu(writer.record.device)):
            record = writer.record
            if record.controller_sha256 is None and record.kind == "meta":
                inputs = read_checked(path / INPUTS, record.inputs_sha256)
                meta_method = restored(
                    meta_catalogue.configure(record.method, record.preset, record.task, {}), record.config
                )
                meta_train_into(writer, inputs["family"], meta_method, inputs["start"], on_progress)
            elif record.controller_sha256 is None and record.kind == "controller":
                method = restored(preset_of(record.method, record.preset), record.config)
                assembled, rules = under_rules(path, record, problem)
                differences = " ".join(rules.notes[:-1])
                if rules.origin == "given":
                    raise InputError(f"{path} was begun under other rules. {differences} Give those, or train anew")
                if rules.origin == "changed":  # the run's copy may have been mended
                    record.notes.append(f"Resumed under changed rules. {differences}")
                finished = train_into(writer, assembled, assembled.definition, method, on_progress)
                return with_simulator(finished, assembled)
    return open_any(path)


def load(run: str | Path, *, simulator: Any = None, distilled: bool = False) -> Deployed:
    """The whole deployed controller of a run. Loading executes no code from the run.

    A DASaR controller that steps a Python simulator needs that function or environment as `simulator`. With
    `distilled`, it is the one network that `export` writes, which needs none.
    """

    def supply(place: Supplied) -> Simulator:
        functions = {} if simulator is None else functions_of(simulator)
        if "make_env" in functions:
            return SettableEnv(place.state_size, place.actions, functions["make_env"], needs_cost=False)
        if "step" in functions:
            return FunctionSimulator(place.state_size, place.actions, functions["step"])
        raise InputError(
            f"the controller of {run} steps your Python simulator; pass that as `simulator`, or use distilled=True"
        )

    return Run.open(run).distilled if distilled else Run.open(run, supply).controller


def open_any(run: str | Path | Run | MetaRun) -> Run | MetaRun:
    if isinstance(run, Run | MetaRun):
        return run
    return MetaRun.open(run) if read_record(Path(run)).kind == "meta" else Run.open(run)


def with_simulator(run: Run, assembled: Assembled) -> Run:
    """The run, with the problem's simulator wherever a user's stood."""
    return Run.open(run, lambda place: limited(assembled.simulator, place.actions))


def _require_fit(name: str, method: Method, assembled: Assembled) -> None:
    task = assembled.task
    if method.needs_mjcf and not isinstance(assembled.simulator, MujocoSimulator):
        raise InputError(f"method {name!r} needs an MJCF model, which {task.name!r} does not have")
    if method.one_limit and (len(task.limits) > 1 or task.reliability is not None):
        what = f"has {', '.join(task.terms.names)}" if len(task.limits) > 1 else "asks for a reliability"
        raise InputError(
            f"method {name!r} keeps one limit's mean cost, but {task.name!r} {what}; use auto, ppo-lag or sac-lag"
        )


def _require_same_robot(earlier: Run, source: Source) -> None:
    if earlier.record.kind != "controller" or (earlier.record.problem is None) != (source.definition is None):
        raise InputError(f"{earlier.path} was not trained on this problem, so it cannot be refined on it")
    if source.definition is None and earlier.record.task != source.name:
        raise InputError(f"{earlier.path} was trained on {earlier.record.task!r}, not on {source.name!r}")
