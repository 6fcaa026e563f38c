"""Measure a run's controller by running it."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from safeshift.api.meta import rule_of
from safeshift.api.problems import ProblemName
from safeshift.api.rules import under_rules
from safeshift.api.runs import with_simulator
from safeshift.control.controller import policy_of
from safeshift.core.errors import InputError, lookup
from safeshift.core.protocols import Simulator
from safeshift.core.seeds import generator
from safeshift.problems.assembly import Assembled
from safeshift.runs.directory import Run
from safeshift.runs.evaluation import measure
from safeshift.runs.measurements import keep, restarts_of
from safeshift.runs.results import Evaluation, System
from safeshift.sims.gym import EpisodicEnv, Observing
from safeshift.sims.mjcf_file import read_mjcf, solver_notes
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.worlds import Disturbed
from safeshift.tasks.catalogue import benchmark

Place = Literal["real", "grounded", "simulator"]
PLACES = {
    "grounded": "Run in the simulator as the logs corrected it.",
    "simulator": "Run in the simulator as it was given.",
}


def evaluate(
    run: str | Path | Run,
    *,
    episodes: int = 1000,
    seed: int = 0,
    on: Place | None = None,
    mjcf: str | Path | None = None,
    distilled: bool = False,
    problem: ProblemName | None = None,
) -> Evaluation:
    """Run a stored controller, and keep the result with the run for `report`.

    By default that is on a built-in task's real system, and for your own problem in the grounded simulator, or
    the given one if the method grounds none. `mjcf` names another model to run it in. `problem` is needed only
    if the run's was defined in Python.
    """
    run, which = Run.open(run), "distilled" if distilled else "trained"
    restarts = len(restarts_of(run.path))
    if run.record.kind == "adapted":
        if on not in (None, "real") or mjcf is not None:
            raise InputError(f"{run.path} was trained offline, so it has no simulator to be measured in")
        task, system, _ = rule_of(run)
        controller = run.distilled if distilled else run.controller
        result = measure(controller, task, system, "real", episodes, seed)
        return keep(run.path, "evaluate", "trained", result.under(None, restarts))
    assembled, rules = under_rules(run.path, run.record, problem)
    run = with_simulator(run, assembled)
    system, measured_on, note = _system(run, assembled, on, mjcf, seed)
    controller = run.distilled if distilled else run.controller
    task = assembled.wired_task
    if run.record.problem is None:
        task = benchmark(run.record.task).sensors(run.record.sensor_noise, generator("sensors", seed)).fitted_to(task)
    if isinstance(system, EpisodicEnv):
        controller = Observing(policy_of(controller))
    if isinstance(system, Disturbed):
        task = run.extras["estimate"].fitted_to(task)
    result = measure(controller, task, system, measured_on, episodes, seed)
    return keep(run.path, "evaluate", which, replace(result, notes=note).under(rules, restarts, run.record.logged))  # type: ignore[arg-type]


def _system(
    run: Run, assembled: Assembled, on: Place | None, mjcf: str | Path | None, seed: int
) -> tuple[Simulator, System, tuple[str, ...]]:
    given = assembled.simulator
    if mjcf is not None:
        if on is not None or not isinstance(given, MujocoSimulator):
            raise InputError("another MJCF model takes the place of `on`, and needs a run that trained in one")
        other = replace(read_mjcf(Path(mjcf), given.control_period), limits=given.actions)
        if any(other.value(size) != given.value(size) for size in ("nq", "nv", "na", "nu")):
            raise InputError(f"{mjcf} has other joints or actuators than the model of {run.path}")
        if other.state_size != given.state_size:
            raise InputError(f"{mjcf} hides other state than the model of {run.path}; give both the same nsample")
        sensed = [
            name for name in (*assembled.task.needs, *assembled.wired_task.observer.reads) if name in given.sources
        ]
        if missing := [name for name in sensed if name not in other.sources]:
            raise InputError(f"{mjcf} has no sensor {missing[0]!r}, which the task or the controller needs")
        return other, "simulator", (f"Run in {Path(mjcf).name}.", *solver_notes(other))
    systems: dict[str, Simulator] = {} if run.record.problem else {"real": benchmark(run.record.task).real_system()}
    if on == "real" and not systems:
        raise InputError(f"safeshift cannot run the real system of {run.path}; log trials on it, and use `assess`")
    if (estimate := run.extras.get("estimate")) is not None:
        systems["grounded"] = estimate.disturbed(generator("disturbance", seed))
    systems["simulator"] = given
    place: str = str(on) if on else next(iter(systems))
    return (
        lookup("system", place, systems),
        "real" if place == "real" else "simulator",
        () if place == "real" else (PLACES[place],),
    )
