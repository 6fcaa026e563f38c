"""Train, load and evaluate."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safeshift.api.meta import rule_of
from safeshift.benchmarks.catalogue import benchmark
from safeshift.benchmarks.datasets import record_logs
from safeshift.core.errors import InputError, lookup
from safeshift.core.problem import Problem
from safeshift.core.protocols import Controller
from safeshift.core.seeds import generator
from safeshift.core.sensors import Sensing
from safeshift.data import npz
from safeshift.data.logs import read_logs
from safeshift.methods.catalogue import configure
from safeshift.runs.directory import LogsRecord, Run, RunRecord, require_unused
from safeshift.runs.evaluation import Evaluation, System, measure
from safeshift.runs.training import OnProgress, train_into
from safeshift.sims.mujoco import MujocoSimulator


def train(
    problem: str,
    *,
    out: str | Path,
    gap: Mapping[str, float] | None = None,
    method: str = "auto",
    preset: str = "fast",
    logs: str | Path | Sequence[str | Path] = (),
    budget: float | None = None,
    sensor_noise: float = 0.0,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    on_progress: OnProgress | None = None,
) -> Run:
    """Train a controller for a built-in task, into the new directory `out`.

    `gap` makes the simulator wrong, as in {"gravity": 2}. `logs` are NPZ files or globs; without them
    the task's standard 100 episodes are regenerated. `sensor_noise` blurs those episodes, and what the
    controller sees in `evaluate`. `settings` changes fields of the preset by dotted name, as in
    {"learner.steps": 100_000}. If no safe controller was found, the run's `objection` says why.
    """
    source = benchmark(problem)
    gaps = dict(gap or source.default_gaps)
    task, simulator = source.task(budget), source.simulator(gaps)
    config = configure(method, preset, task.name, simulator.state_size, settings or {})
    if config.needs_mjcf and not isinstance(simulator, MujocoSimulator):
        raise InputError(f"method {method!r} needs an MJCF model, which {problem!r} does not have")
    sensors = source.sensors(sensor_noise, generator("log sensors", 0))
    require_unused(Path(out))
    files = npz.find([logs] if isinstance(logs, str | Path) else logs)
    episodes, logs_record = None, None
    if config.least_episodes:
        if files:
            episodes = read_logs(files, task, simulator)
        else:
            episodes = sensors.record(record_logs(task, source.real_system()), task)
        if len(episodes) < config.least_episodes:
            raise InputError(
                f"method {method!r} needs at least {config.least_episodes} episodes, so that some can be held out; "
                f"the logs hold {len(episodes)}"
            )
        names = [file.name for file in files]
        logs_record = LogsRecord(files=names, episodes=len(episodes), sha256=npz.fingerprint(episodes))
    elif files:
        raise InputError(f"method {method!r} does not use logs; leave them out or choose another method")
    record = RunRecord(
        task=task.name,
        gaps=gaps,
        sensor_noise=sensor_noise,
        budget=task.budget,
        method=method,
        preset=preset,
        seed=seed,
        config=asdict(config),  # type: ignore[call-overload]
        logs=logs_record,
    )
    return train_into(Path(out), Problem(task, simulator, episodes), config, record, on_progress)


def load(run: str | Path) -> Controller:
    """The whole deployed controller of a run. Loading executes no code from the run."""
    return Run.open(run).controller


def evaluate(run: str | Path | Run, *, episodes: int = 1000, seed: int = 0, on: System = "real") -> Evaluation:
    """Measure a run's stored controller on the real system, or in the simulator that it trained in."""
    run = run if isinstance(run, Run) else Run.open(run)
    if run.record.kind == "adapted":
        if on != "real":
            raise InputError(f"{run.path} was trained offline, so it has no simulator to be measured in")
        task, system, _ = rule_of(run)
        return measure(run.controller, task, system, on, episodes, seed)
    source = benchmark(run.record.task)
    systems = {"real": source.real_system(), "simulator": source.simulator(run.record.gaps)}
    controller = Sensing(run.controller, source.sensors(run.record.sensor_noise, generator("sensors", seed)))
    return measure(controller, source.task(run.record.budget), lookup("system", on, systems), on, episodes, seed)
