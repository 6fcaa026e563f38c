"""Measure a run's controller: by running it, or from logs of real trials."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from safeshift.api.meta import rule_of
from safeshift.api.problems import ProblemName, reopened
from safeshift.api.runs import with_simulator
from safeshift.benchmarks.catalogue import benchmark
from safeshift.core.episodes import Episodes
from safeshift.core.errors import InputError, lookup
from safeshift.core.protocols import Controller, Simulator
from safeshift.core.seeds import generator
from safeshift.core.sensors import Sensing
from safeshift.core.task import Task
from safeshift.core.terms import Terms
from safeshift.data import datasets
from safeshift.data.files import Patterns, find
from safeshift.data.logs import read_logs
from safeshift.data.resampling import Recorded
from safeshift.data.scoring import Logged, as_trials, scored
from safeshift.problems.assembly import Assembled
from safeshift.runs.assessment import assess_trials
from safeshift.runs.directory import Run
from safeshift.runs.evaluation import Evaluation, System, measure
from safeshift.runs.measurements import Which, keep
from safeshift.sims.gym import EpisodicEnv, Observing
from safeshift.sims.mjcf_file import read_mjcf
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.worlds import Disturbed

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
    if run.record.kind == "adapted":
        if on not in (None, "real") or mjcf is not None:
            raise InputError(f"{run.path} was trained offline, so it has no simulator to be measured in")
        task, system, _ = rule_of(run)
        controller = run.distilled if distilled else run.controller
        return keep(run.path, "evaluate", "trained", measure(controller, task, system, "real", episodes, seed))
    assembled = reopened(run.path, run.record, problem)
    run = with_simulator(run, assembled)
    system, measured_on, note = _system(run, assembled, on, mjcf, seed)
    controller = run.distilled if distilled else run.controller
    if run.record.problem is None:
        sensors = benchmark(run.record.task).sensors(run.record.sensor_noise, generator("sensors", seed))
        controller = Sensing(controller, sensors)
    if isinstance(system, EpisodicEnv):
        controller = Observing(controller)
    task = assembled.problem.task
    if isinstance(system, Disturbed):
        task = replace(task, delay=run.extras["estimate"].delay)
    result = measure(controller, task, system, measured_on, episodes, seed)
    return keep(run.path, "evaluate", which, replace(result, notes=note))  # type: ignore[arg-type]


def assess(
    run: str | Path | Run, *, logs: Patterns, trust_logs: bool = False, problem: ProblemName | None = None
) -> Evaluation:
    """The verdict from logs of the controller's trials on the real system. It is kept with the run for `report`.

    `met` needs the logged actions to be the controller's, and copies of a trial count once, unless `trust_logs`.
    """
    run, files = Run.open(run), find(logs)
    if not files:
        raise InputError("give the logs of at least one trial")
    assembled = None if run.record.kind == "adapted" else reopened(run.path, run.record, problem)
    run = run if assembled is None else with_simulator(run, assembled)
    controllers: dict[Which, Controller] = {"trained": run.controller}
    if run.extras.get("distilled") is not None:
        controllers["distilled"] = run.distilled
    own = None if assembled is None else assembled.own
    rules: Task | Terms | None
    # An environment scores only its own steps, so what the user's functions leave out must be in the files.
    if assembled is None or (own is not None and not {"reward", "cost"} <= set(own.functions)):
        if (rules := run.extras.get("terms") if assembled is None else assembled.problem.task.terms) is None:
            raise InputError(f"{run.path} does not record its horizon; adapt again to assess it")
        logged, notes = _scored_trials(files, rules), []
    else:
        rules, form, name = assembled.problem.task, own.spec.logs if own else None, None if own else run.record.task
        # Only a simulator that can be set can say whether a jump was a reset.
        simulator = None if isinstance(assembled.problem.simulator, EpisodicEnv) else assembled.problem.simulator
        recorded = read_logs(files, assembled.layout, assembled.limits, simulator, form, name)
        if own is not None:
            # These logs may wrap an angle that the training logs never took that far.
            widened = own.model_copy(update={"wrapped": recorded.wrapped | own.wrapped})
            if widened != own:
                rules = reopened(run.path, run.record.model_copy(update={"problem": widened}), problem).problem.task
            rules = rules if "terminated" in own.functions else replace(rules, terminated=None)
        logged, notes = as_trials(recorded, scored(recorded.stretches.steps, rules), rules.horizon), recorded.notes
    servos = None if assembled is None else assembled.problem.simulator.actions.servos
    which, result = assess_trials(logged, rules, controllers, servos, notes, trust_logs)
    return result if which is None else keep(run.path, "assess", which, result)


def _scored_trials(files: list[Path], terms: Terms) -> Logged:
    parts = {file: datasets.read(file) for file in files}
    datasets.require_alike(parts)
    for file, part in parts.items():
        datasets.require_costs_within(file, part, terms.max_step_cost)
    episodes = Episodes.join(list(parts.values()))
    recorded = Recorded(episodes, np.ones(len(episodes), bool), np.zeros(len(episodes), int), {}, [])
    return as_trials(recorded, episodes.steps, terms.horizon)


def _system(
    run: Run, assembled: Assembled, on: Place | None, mjcf: str | Path | None, seed: int
) -> tuple[Simulator, System, tuple[str, ...]]:
    given = assembled.problem.simulator
    if mjcf is not None:
        if on is not None or not isinstance(given, MujocoSimulator):
            raise InputError("another MJCF model takes the place of `on`, and needs a run that trained in one")
        other = replace(read_mjcf(Path(mjcf), given.control_period), limits=given.actions)
        if (other.state_size, other.model.nu) != (given.state_size, given.model.nu):
            raise InputError(f"{mjcf} has other joints or actuators than the model of {run.path}")
        return other, "simulator", (f"Run in {Path(mjcf).name}.",)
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
