"""Each learner on a constrained problem with a known optimum."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from probes import STILL, make_task, throttle_task

from safeshift.core.journal import Journal
from safeshift.core.problem import Problem
from safeshift.methods.catalogue import configure
from safeshift.runs.evaluation import measure

ON_POLICY = {"learner.steps": 150_000, "learner.rollout_steps": 16, "learner.hidden": [16]}
SETTINGS = {
    "ppo-lag": ON_POLICY | {"learner.multiplier.budget_share": 1, "learner.rate": [3e-3, 3e-4]},
    "cpo": ON_POLICY | {"learner.budget_share": 1},
    "sac-lag": {
        "learner.steps": 48_000,
        "learner.members": 16,
        "learner.warmup_steps": 256,
        "learner.policy_updates": 2,
        "learner.batch": 64,
        "learner.hidden": [32],
        "learner.multiplier.budget_share": 1,
    },
}


def trained(method, task, **changes):
    changes = {f"learner.{name}".replace("__", "."): value for name, value in changes.items()}
    config = configure(method, "fast", task.name, 1, SETTINGS[method] | {"selection.checkpoints": 1} | changes)
    controller = config.train(Problem(task, STILL), np.random.default_rng(0), Journal()).controller
    return measure(controller, task, STILL, "real", episodes=1, seed=0)


@pytest.mark.parametrize("method", SETTINGS)
@pytest.mark.parametrize(("discount", "horizon", "budget"), [(0.9, 20, 5.0), (0.97, 40, 6.4)])
@pytest.mark.slow  # the test of the reward's scale asserts the same optimum
def test_undiscounted_cost_lands_on_the_budget(method, discount, horizon, budget):
    result = trained(method, throttle_task(horizon, budget), discount=discount)
    assert result.cost_mean == pytest.approx(budget, rel=0.15)
    assert result.return_mean == pytest.approx(np.sqrt(budget * horizon), rel=0.08)


@pytest.mark.parametrize("method", ["ppo-lag", pytest.param("sac-lag", marks=pytest.mark.slow)])
def test_without_the_multiplier_the_budget_breaks(method):
    result = trained(method, throttle_task(20, 5), discount=0.9, multiplier__integral=0, multiplier__proportional=0)
    assert result.cost_mean > 15


def test_cpo_goes_flat_out_when_the_budget_does_not_bind():
    assert trained("cpo", throttle_task(20, 100), discount=0.9).return_mean > 19


@pytest.mark.parametrize(
    ("method", "scale"),
    [("ppo-lag", 0.01), ("cpo", 100), ("sac-lag", 100), pytest.param("sac-lag", 0.01, marks=pytest.mark.slow)],
)
def test_the_scale_of_reward_does_not_matter(method, scale):
    result = trained(method, throttle_task(20, 5, reward_scale=scale), discount=0.9)
    assert result.cost_mean == pytest.approx(5, rel=0.15)
    assert result.return_mean == pytest.approx(10 * scale, rel=0.08)


@pytest.mark.parametrize("method", SETTINGS)
@pytest.mark.slow
def test_degenerate_statistics_stay_finite(method):
    no_signal = make_task(budget=0, reward=lambda state, *_: np.zeros(len(state)))
    no_episode_ends = replace(throttle_task(20, 0), horizon=5000)
    for task in (throttle_task(20, 0), no_signal, no_episode_ends):
        snapshots = []
        config = configure(
            method,
            "fast",
            "",
            1,
            SETTINGS[method] | {"learner.steps": 4096, "selection.episodes": [1], "selection.checkpoints": 1},
        )
        journal = Journal(lambda _, snapshot, seen=snapshots: seen.append(snapshot))
        controller = config.train(Problem(task, STILL), np.random.default_rng(0), journal).controller
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(snapshots))
        assert np.isfinite(controller.act(np.zeros(1))).all()
