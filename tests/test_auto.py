"""What `auto` decides, and that it does more than imitate."""

import numpy as np
import pytest
from probes import TINY_AUTO, make_task

from safeshift.core.episodes import Episodes
from safeshift.core.journal import Journal
from safeshift.core.problem import Problem
from safeshift.core.rollout import run_episodes
from safeshift.core.views import View
from safeshift.identify.split import Split
from safeshift.methods.catalogue import configure
from safeshift.runs import archive
from safeshift.runs.objections import objection_to
from safeshift.sims.point import PointSimulator
from safeshift.sims.worlds import Disturbed

REAL, SLOW = PointSimulator(np.ones(1)), PointSimulator(np.full(1, 0.5))
# Paid by speed, with a limit of 0.6. The best return is 12, and the logs earn about 4.
TASK = make_task(
    reward=lambda state, action, next_state: (next_state - state)[:, 0],
    cost=lambda state, action, next_state: (next_state - state)[:, 0] > 0.6,
    budget=1,
    dynamics_view=View((0,)),
)
LEARNING = {"learner.steps": 160_000, "selection.checkpoints": 6, "selection.episodes": [8]}


def timid_logs():
    rng = np.random.default_rng(0)
    return run_episodes(TASK, REAL, lambda state: rng.normal(0.2, 0.3, state.shape).clip(-1, 1), TASK.start(rng, 60))


def train(method, simulator, settings, logs=None):
    config = configure(method, "fast", "", 1, settings)
    return config.train(Problem(TASK, simulator, logs or timid_logs()), np.random.default_rng(0), Journal())


def real_figures(trained):
    episodes = run_episodes(TASK, REAL, trained.controller.act, np.zeros((1, 1)))
    return episodes.returns[0], episodes.costs[0]


@pytest.mark.parametrize(
    ("simulator", "decision"),
    [(REAL, "Learned no correction"), (SLOW, "Learned the simulator's error")],
)
def test_auto_goes_far_past_the_logs_within_budget(simulator, decision):
    trained = train("auto", simulator, TINY_AUTO | LEARNING | {"grounding.residual.max_updates": 1500})
    episode_return, cost = real_figures(trained)
    assert episode_return > 1.8 * timid_logs().returns.mean()
    assert cost <= TASK.budget
    assert any(sentence.startswith(decision) for sentence in trained.evidence["decisions"])


def test_without_the_correction_the_budget_breaks_and_imitation_stays_slow():
    assert real_figures(train("calibrated", SLOW, LEARNING))[1] > 5 * TASK.budget
    assert real_figures(train("cloned", SLOW, {"cloning.updates": 250, "judge.max_updates": 250}))[0] < 7


@pytest.mark.slow
def test_a_tight_trust_region_holds_the_policy_near_the_logs():
    settings = {name: value for name, value in TINY_AUTO.items() if not name.startswith("calibration")} | LEARNING
    loose, tight = (real_figures(train("grounded", REAL, settings | {"trust_weight": w}))[0] for w in (0, 10))
    assert tight < loose - 2


def test_a_model_that_does_not_explain_the_logs_gives_no_forecast_and_an_objection():
    rng = np.random.default_rng(1)
    gale = Disturbed(REAL, np.ones(1), rng)
    logs = run_episodes(TASK, gale, lambda state: rng.normal(0, 0.3, state.shape), TASK.start(rng, 60))
    evidence = train("auto", REAL, TINY_AUTO, logs).evidence
    assert "forecast" not in evidence
    assert "does not explain the logs" in objection_to(evidence | {"chosen": {"safe": True}}, {"cost": 1})


def test_the_reserved_episodes_change_the_forecast_and_never_the_controller():
    logs = timid_logs()
    reserved = Split.of(logs, 0.1, np.random.default_rng(0)).reserved(logs)
    rows = np.repeat(np.isin(logs.returns, reserved.returns), logs.lengths)[:, None]
    jolts = rows * np.random.default_rng(1).normal(0, 0.3, rows.shape)
    jolted = Episodes(logs.steps._replace(next_state=logs.steps.next_state + jolts))
    usual, other = (train("auto", SLOW, TINY_AUTO, each) for each in (logs, jolted))
    assert archive.encode(usual.controller) == archive.encode(other.controller)
    assert other.evidence["forecast"]["cost_mean"] > usual.evidence["forecast"]["cost_mean"] + 1
