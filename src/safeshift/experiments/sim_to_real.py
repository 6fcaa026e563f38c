"""One run of a method in a wrong simulator, and what is then measured on the real system."""

import time
from dataclasses import asdict
from typing import Any

import numpy as np

from safeshift.core.journal import Journal
from safeshift.core.problem import Problem
from safeshift.core.protocols import Controller, Simulator
from safeshift.core.rollout import run_episodes
from safeshift.core.seeds import generator
from safeshift.core.terms import COST
from safeshift.experiments.methods import method_of
from safeshift.experiments.records import Job
from safeshift.methods.base import Trained
from safeshift.methods.controllers import InverseController
from safeshift.nets.scaling import Scaler
from safeshift.runs.evaluation import measure
from safeshift.runs.objections import objection_to
from safeshift.runs.report.charts import flattened
from safeshift.tasks.catalogue import benchmark
from safeshift.tasks.datasets import record_logs

CURVE_POINTS, CURVE_EPISODES = 10, 10
MAP_EPISODES, MAP_STATES = 5, 150


def run(job: Job) -> tuple[dict[str, Any], float]:
    """The figures, and the seconds of training. The controller is the one that `train` gives for this seed."""
    source, method = benchmark(job.problem), method_of(job)
    task, system = source.task(), source.real_system()
    simulator = source.simulator({job.gap: job.level} if job.gap and job.level else {})
    started = time.perf_counter()
    logs = record_logs(task, system, job.logged_episodes or 100)
    problem = Problem(task, simulator, logs if getattr(method, "uses_logs", True) else None)
    result = method.train(problem, generator("training", job.seed), Journal())
    seconds = time.perf_counter() - started

    trained = result if isinstance(result, Trained) else Trained(result, {})
    # Scores are on the scale of the whole logs, however few of them the method saw.
    returns = (record_logs(task, system) if job.logged_episodes else logs).returns
    figures: dict[str, Any] = {
        "real": asdict(measure(trained.controller, task, system, "real", job.episodes, job.seed)),
        "oracle_return": source.oracle_return,
        "logged_returns": [float(returns.min()), float(returns.max())],
        "objection": objection_to(trained.evidence, {COST: task.budget}),
        **{key: trained.evidence[key] for key in ("chosen", "forecast", "decisions") if key in trained.evidence},
    }
    rng = generator("inspection", job.seed)
    if job.problem == "toy" or ((job.problem, job.gap, job.level) == ("ant", "gravity", 2) and not job.variant):
        figures["states"] = _states(trained.controller, problem, system, rng)
    if (job.problem, job.level) == ("ant", 2) and job.method == "dasar":
        kept = trained.candidates[:: -max(len(trained.candidates) // CURVE_POINTS, 1)][::-1]
        figures["curve"] = [_point(steps, controller, problem, system, rng) for steps, controller in kept]
    return figures, seconds


def _planner(controller: Controller) -> Controller:
    """The part that acts in the simulator."""
    return controller.planner if isinstance(controller, InverseController) else controller


def _states(controller: Controller, problem: Problem, system: Simulator, rng: np.random.Generator) -> dict[str, Any]:
    """Where it goes in the simulator and on the real system: paths in a plane, or else a t-SNE."""
    task, starts = problem.task, problem.task.start(rng, MAP_EPISODES)
    simulated = run_episodes(task, problem.simulator, _planner(controller).act, starts).steps.next_state
    real = run_episodes(task, system, controller.act, starts).steps.next_state
    if real.shape[1] > 2:
        both = np.vstack([rng.choice(each, MAP_STATES, len(each) < MAP_STATES) for each in (simulated, real)])
        simulated, real = np.split(flattened(Scaler.fit(both)(both)).astype(float), 2)
    return {"simulator": simulated.round(1).tolist(), "real": real.round(1).tolist()}


def _point(
    steps: int, controller: Controller, problem: Problem, system: Simulator, rng: np.random.Generator
) -> dict[str, float]:
    """A checkpoint on the real system, after the choice among them was made."""
    assert isinstance(controller, InverseController)
    episodes = run_episodes(problem.task, system, controller.act, problem.task.start(rng, CURVE_EPISODES))
    state = episodes.steps.state
    planned = controller.planner.act(state)
    _, spread = controller.inverse(state, planned, problem.simulator.step(state, planned).next_state)
    means = {"return": episodes.returns.mean(), "cost": episodes.costs.mean(), "uncertainty": spread.mean()}
    return {"steps": steps} | {name: round(float(value), 5) for name, value in means.items()}
