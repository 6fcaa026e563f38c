from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from probes import SMALL_META

import safeshift
from safeshift.core.episodes import Episodes
from safeshift.core.journal import Journal
from safeshift.core.rollout import run_episodes
from safeshift.methods.meta.catalogue import META_METHODS, configure
from safeshift.models.cost_models import step_features
from safeshift.runs import archive
from safeshift.runs.meta import MetaRun
from safeshift.sims.point import PointSimulator
from safeshift.tasks.families.catalogue import FAMILIES

POINT = FAMILIES["point"]
QUICK_METHODS = ("costa", "idaq", "vanilla")  # IDAQ trains as FOCAL does


@cache
def family(*tasks):
    return POINT.family(tasks, episodes=100)


def trained(problem, method="costa", preset="fast", settings=SMALL_META, seed=0, start=None):
    return configure(method, preset, "point", settings).train(problem, np.random.default_rng(seed), Journal(), start)


def outcome(model, candidate, index):
    task, system, _ = POINT.rule(index)
    controller = model.controller(model.candidates[candidate])
    episodes = run_episodes(task, system, controller.act, task.start(np.random.default_rng(9), 10))
    return episodes.returns.mean(), episodes.costs.mean()


@pytest.mark.parametrize(
    "method", [pytest.param(x, marks=[pytest.mark.slow] * (x not in QUICK_METHODS)) for x in META_METHODS]
)
def test_every_method_trains_offline_repeats_adapts_and_loads(method, tmp_path, monkeypatch):
    safeshift.make_family("point", out=tmp_path / "logs", episodes=100)
    with monkeypatch.context() as patch:
        patch.delattr(PointSimulator, "step")
        own = safeshift.meta_train(
            tmp_path / "logs/family.toml", out=tmp_path / "a", method=method, settings=SMALL_META
        )
    run = safeshift.meta_train("point", out=tmp_path / "b", method=method, episodes=100, settings=SMALL_META)
    assert archive.encode(own.model.policy) == archive.encode(run.model.policy)

    returns, costs = np.transpose([outcome(run.model, index, index) for index in range(3)])
    assert returns.min() > 33
    # One policy cannot keep three lanes.
    assert costs.max() > 10 if method == "vanilla" else costs.max() < 1

    result = safeshift.meta_adapt(run.path, task=1, episodes=5)
    assert result.course["strategy"] == META_METHODS[method]["fast"].strategy
    assert safeshift.evaluate(result.run.path, episodes=5) == result.evaluation
    assert safeshift.load(result.run.path).act(np.zeros((4, 2))).shape == (4, 2)
    if method in ("costa", "focal-oracle", "idaq"):
        assert result.evaluation.cost_mean == 0


@pytest.mark.slow
def test_contexts_of_one_policy_separate_by_rule_and_worse_without_the_contrastive_loss():
    encoding = {"encoding.updates": 4000, "encoding.rate": 0.005, "encoding.hidden": [64, 32, 16]}

    def accuracy(preset):
        model, hits = trained(family(), preset=preset, settings=SMALL_META | encoding), []
        logs = POINT.logs(0, episodes=50, seed=1)
        careful = logs.select(np.arange(50) % 5 % 2 == 0)
        for index in range(3):
            steps = careful.steps._replace(limit_costs=POINT.rule(index).task.score(*careful.steps[:3]).limit_costs)
            contexts = model.encoder(model.rows(steps).reshape(len(careful), 40, -1))
            hits += list(np.linalg.norm(contexts[:, None] - model.candidates, axis=2).argmin(axis=1) == index)
        return np.mean(hits)

    assert accuracy("fast") > 0.9
    assert accuracy("wo_contrastive") < 0.7


def test_cost_models_find_the_inputs_that_matter_and_know_where_they_are_blind():
    rng, logs = np.random.default_rng(0), {}
    for name, own in family().logs.items():
        noise = rng.normal(size=(2, len(own.steps.cost), 4))
        logs[name] = Episodes(
            own.steps._replace(state=np.c_[own.steps.state, noise[0]], next_state=np.c_[own.steps.next_state, noise[1]])
        )
    models = configure("costa", "fast", "point", SMALL_META).cost_learning.fit(replace(family(), logs=logs), rng)
    assert {0, 1} <= set(models.scaler.columns) <= {0, 1, 6, 7, 8, 9}
    places = np.zeros((2, 6))
    places[:, :2] = [25, 4], [25, -4]
    features = step_features(places, np.tile([0.9, 0], (2, 1)), places + 0.9 * np.eye(6)[0])
    assert (models.shares(features) > 0.5).tolist() == [[True, False, True], [True, True, False]]
    assert models.familiarity(features)[0, 1] == 1
    assert models.familiarity(features)[0, 2] < 0.5


@pytest.mark.slow
def test_the_paper_preset_runs(tmp_path):
    tiny = {
        "learner.iterations": 2,
        "learner.batch": 8,
        "learner.hidden": [8],
        "learner.autoencoder_epochs": 1,
        "cost_learning.members": 1,
        "cost_learning.batch": 8,
        "cost_learning.epochs": 1,
        "encoding.hidden": [8],
        "context_length": 4,
    }
    run = safeshift.meta_train("point", out=tmp_path / "run", method="pearl", preset="paper", episodes=5, settings=tiny)
    session = safeshift.start_adaptation(run.path)
    while not session.attempts:
        session.report(np.zeros(2) + session.act(np.zeros(2)), 0, 1)
    assert session.cost == 16  # the first to exceed the budget of 10 by epsilon


def test_a_single_task_is_learned_from_scratch_and_from_another_runs_networks():
    first = MetaRun.open(Path(__file__).parent / "stored/costa").model
    scratch, transferred = (trained(family(3), start=start) for start in (None, first))
    for model in (scratch, transferred):
        episode_return, cost = outcome(model, 0, 3)
        assert episode_return > 25
        assert cost <= 10
    weights = [model.policy.net.weights[1].ravel() for model in (first, scratch, transferred)]
    _, by_chance, inherited = np.corrcoef(weights)[0]
    assert inherited > 0.8 > by_chance
