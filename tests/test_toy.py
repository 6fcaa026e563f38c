"""The case study of DASaR's appendix E.1, end to end."""

import numpy as np
import pytest

import safeshift
from safeshift.core.rollout import run_episodes
from safeshift.tasks.catalogue import benchmark
from safeshift.tasks.toy import GOAL, in_hazard

TOY = benchmark("toy")
STARTS = TOY.task().start(np.random.default_rng(7), 50)


def paths(controller, system):
    return run_episodes(TOY.task(), system, controller.act, STARTS).steps.next_state.reshape(len(STARTS), -1, 2)


def compare(planner, deployed):
    """Mean steps in the hazard in the simulator and in the real system, and the paths' largest distance."""
    simulated, real = paths(planner, TOY.simulator(TOY.default_gaps)), paths(deployed, TOY.real_system())
    assert np.linalg.norm(simulated[:, -1] - GOAL, axis=-1).mean() < 2
    distance = np.linalg.norm(simulated - real, axis=-1).max(axis=1).mean()
    return in_hazard(simulated).sum(axis=1).mean(), in_hazard(real).sum(axis=1).mean(), distance


@pytest.mark.slow
def test_dasars_paths_agree_and_avoid_the_hazard(tmp_path):
    settings = {"learner.steps": 96_000, "inverse_model.max_updates": 2000, "judge.max_updates": 1000}
    settings |= {"distillation.updates": 500, "distillation.hidden": [32, 32]}
    run = safeshift.train("toy", out=tmp_path, method="dasar", settings=settings)
    simulated_cost, real_cost, distance = compare(run.controller.planner, run.controller)
    assert max(simulated_cost, real_cost) <= 0.1
    assert distance < 1
    result = safeshift.evaluate(run)
    assert result.verdict == "met"
    assert result.return_mean == pytest.approx(TOY.oracle_return, rel=0.1)


@pytest.mark.slow
def test_the_naive_controllers_paths_part_and_hit_the_hazard(tmp_path):
    run = safeshift.train("toy", out=tmp_path, method="ppo-lag", settings={"learner.steps": 500_000})
    simulated_cost, real_cost, distance = compare(run.controller, run.controller)
    assert simulated_cost <= TOY.task().budget < 1 <= real_cost
    assert distance > 2
    assert safeshift.evaluate(run).verdict == "violated"


@pytest.mark.slow
def test_auto_avoids_the_hazard_and_its_forecast_holds(tmp_path):
    settings = {"learner.steps": 150_000, "grounding.residual.max_updates": 1000, "members": 1}
    run = safeshift.train("toy", out=tmp_path, settings=settings)
    result = safeshift.evaluate(run)
    assert (run.record.method, run.objection, result.verdict) == ("auto", None, "met")
    assert result.return_mean == pytest.approx(TOY.oracle_return, rel=0.03)
    assert result.cost_mean <= run.forecast["cost_interval"][1] <= TOY.task().budget
    assert result.return_mean == pytest.approx(run.forecast["return_mean"], rel=0.02)
