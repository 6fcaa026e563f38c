"""A budget holds at each value of a commanded threshold, and not only on average over them."""

from types import SimpleNamespace

import numpy as np
from probes import STILL, make_task

from safeshift.core.commands import Command
from safeshift.core.fleet import Fleet
from safeshift.core.limits import Threshold
from safeshift.core.rollout import tally_of
from safeshift.core.stretches import stretches_of
from safeshift.learners.multiplier import MultiplierRule
from safeshift.learners.ppo_lagrangian import PPOLagrangian, priced
from safeshift.methods.selection import Selection

TOP = Command("top", np.zeros(1), np.ones(1))


def push(*, action):
    return action


def task_with(*limits):
    return make_task(limits=limits, commands=(TOP,), horizon=4, reward=lambda *, action: action[:, 0])


COMMANDED = task_with(Threshold("push", push, 2, at_most="top"))


def test_stretches_count_from_the_tightest_end():
    ends = {"upper": {"at_most": "top"}, "lower": {"at_least": "top"}, "fixed": {"at_most": 0.5}}
    task = task_with(*(Threshold(name, push, 2, **end) for name, end in ends.items()))
    found = stretches_of(task, np.array([[0], [0.3], [0.6], [1]]))
    assert found.T.tolist() == [[0, 1, 2, 3], [3, 2, 1, 0], [0, 0, 0, 0]]


def test_a_fleet_tells_the_cost_of_each_stretch():
    fleet = Fleet(COMMANDED, STILL, 64, np.random.default_rng(0))
    for _ in range(16):
        fleet.commit(fleet.propose(np.full((64, 1), 0.25)))
    assert fleet.recent(by_stretch=True).costs.tolist() == [[4], [0], [0], [0]]
    assert 0 < fleet.recent().costs[0] < 2


def test_each_step_pays_the_multipliers_of_its_own_stretches():
    multipliers, stretches = np.array([[1.0, 10], [2, 20]]), np.array([[[0, 1], [1, 0]]])
    assert priced(np.array([[1.0, 1], [3, 1]]), multipliers, stretches).tolist() == [21, 16]


def test_a_multiplier_rises_for_a_stretch_that_is_over_budget_though_the_mean_is_not():
    """The policy stays near an action of 0, which only the lowest quarter of the thresholds forbids."""
    task = make_task(limits=COMMANDED.limits, commands=(Command("top", -np.ones(1), np.full(1, 3)),), horizon=4)
    rule = MultiplierRule(budget_share=1, proportional=0)
    learner = PPOLagrangian(2048, rollout_steps=16, hidden=(4,), rate=(1e-9, 1e-9), log_std=(-5, -5), multiplier=rule)
    *_, last = learner.train(task, STILL, np.random.default_rng(0))
    assert last.outcome.costs[0] < 2
    assert last.multipliers[0] > 5


def test_a_checkpoint_that_breaks_the_budget_in_one_stretch_is_not_chosen():
    timid, bold = (SimpleNamespace(act=lambda seen, x=x: np.full((len(seen), 1), x)) for x in (0, 0.25))
    rng = np.random.default_rng(0)
    assert tally_of(COMMANDED, STILL, bold.act, COMMANDED.start(rng, 100)).costs.mean() < 2
    assert Selection(episodes=(100,)).choose([0, 1], [timid, bold], COMMANDED, STILL, rng)[0] == 0
