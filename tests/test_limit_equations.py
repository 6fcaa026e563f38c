"""What steers a learner under several limits, against numbers worked out by hand."""

import numpy as np
import pytest
from probes import STILL, make_task, throttle

from safeshift.core.commands import Command
from safeshift.core.fleet import Fleet, Outcome
from safeshift.core.journal import Journal
from safeshift.core.limits import Cost, Threshold, pressure
from safeshift.core.problem import Problem
from safeshift.core.protocols import ActionRange
from safeshift.core.rollout import moves_of, tally_of
from safeshift.core.signals import Inputs
from safeshift.learners.multiplier import Multiplier, MultiplierRule, steering_costs
from safeshift.learners.on_policy import Rollout, advantages
from safeshift.methods.catalogue import configure
from safeshift.sims.supplied import FunctionSimulator


def value(*, action):
    return action


def test_pressure_rises_from_one_ramp_before_the_threshold_and_goes_on_at_that_slope_up_to_20():
    excess = np.array([[-2, -1], [-0.5, -1], [0, -1], [1, -1], [0, 0], [1e6, 0]])
    np.testing.assert_allclose(pressure(excess), [0, 0.25, 1, 3, 2 * 2**0.5 - 1, 20])


def test_a_margin_moves_both_thresholds_inward_in_training_only():
    task = make_task(limits=(Threshold("band", value, 1, at_most=1.0, at_least="floor", margin=0.2, ramp=0.4),))
    action = np.array([[0.5], [0.9], [1.0], [0.1], [-0.1]])
    inputs = Inputs(action, action, action, {"action": action, "floor": np.zeros((5, 1))})
    assert task.limits[0].charge(inputs).cost.tolist() == [0, 0, 0, 0, 1]
    charge = task.with_margins().limits[0].charge(inputs)
    assert charge.cost.tolist() == [0, 1, 1, 1, 1]
    np.testing.assert_allclose(charge.pressure[:2], [0.25**2, 1 + 2 * 0.25])


@pytest.mark.parametrize(
    ("action", "budget", "near_misses"),
    [(-0.5, 0, 0), (0.45, 0, 2 * 0.9**16), (0.45, 2, (2 * 0.9**16 / 3) ** 3), (0.6, 2, (2 / 3) ** 3), (0.6, 1, 1)],
)
def test_an_episode_counts_as_a_near_miss_in_part_and_over_budget_in_full(action, budget, near_misses):
    task = make_task(limits=(Threshold("push", value, budget, at_most=0.5, ramp=0.5),), horizon=2, reliability=0.9)
    fleet = Fleet(task, STILL, 4, np.random.default_rng(0))
    for _ in range(6):
        fleet.commit(fleet.propose(np.full((4, 1), action)))
    assert fleet.recent().near_misses == pytest.approx([near_misses])


def test_a_reliability_is_steered_by_near_misses_and_falls_toward_a_tenth_of_what_it_allows():
    task = make_task(limits=tuple(Threshold(name, value, 2, at_most=0.0) for name in "ab"), reliability=0.9)
    costs = steering_costs(Outcome(0, np.array([9, 9]), 20, 0.002, np.array([0.028, 0.003])), task)
    rule = MultiplierRule(proportional=0.1, integral=2, compounding=0)
    moved = rule.update(Multiplier.at(np.ones(2)), costs, task, 0.1, 0.5)
    np.testing.assert_allclose(moved.value, [1 + 2 * (0.2 + 0.1), 1 - 0.5 * (0.2 + 0.1)])


@pytest.mark.parametrize(("fraction", "error"), [(0, 0), (0.25, 1), (0.5, 3), (0.9, 3)])
def test_easing_lowers_the_aim_geometrically_from_the_opening_cost(fraction, error):
    """From 20, by way of 10, to 5. The second limit opened under its aim, which then stays."""
    task = make_task(limits=tuple(Threshold(name, value, 5, at_most=0.0) for name in "ab"))
    rule = MultiplierRule(1, proportional=0, integral=1, compounding=0, allowance_share=0.5, easing=True)
    before = Multiplier(np.ones(2), np.ones(2), np.array([20.0, 1]))
    np.testing.assert_allclose(rule.update(before, np.array([20.0, 4]), task, 1, fraction).value, [1 + error, 0.8])


@pytest.mark.parametrize(("terminated", "expected"), [(False, [0, 0, 2]), (True, [-0.25, -1, 2])])
def test_a_new_command_is_kept_out_of_advantages(terminated, expected):
    """The surprises are 0, 49 and 2. The second is a new command's, unless the episode fell there."""
    marks, ended = np.array([[False], [True], [False]]), np.array([[False], [terminated], [False]])
    rollout = Rollout(None, None, None, np.ones((3, 1, 1)), ended, ended, marks)
    values, following = (np.reshape(x, (3, 1, 1)) for x in ([2.0, 2, 100], [2.0, 100, 202]))
    np.testing.assert_allclose(advantages(rollout, values, following, 0.5, 0.5).ravel(), expected)


def test_a_step_has_the_command_of_its_start_and_the_action_before():
    command, actions = Command("goal", np.zeros(1), np.ones(1), every=2), iter(np.arange(1, 6).reshape(5, 1, 1) / 10)
    task = make_task(commands=(command,), horizon=5)
    moves = [move for _, move in moves_of(task, STILL, lambda seen: next(actions), np.zeros((1, 1)))]
    goals = [move.readings["goal"].item() for move in moves]
    assert goals[0] == goals[1] != goals[2] == goals[3] != goals[4]
    assert [move.readings["last_action"].item() for move in moves] == [0.1, 0.1, 0.2, 0.3, 0.4]
    assert not any(move.step.ended for move in moves[:-1])


ON_POLICY = {"learner.steps": 150_000, "learner.rollout_steps": 16, "learner.rate": [3e-3, 3e-4]}
OFF_POLICY = {"learner.steps": 48_000, "learner.members": 16, "learner.warmup_steps": 256}
OFF_POLICY |= {"learner.policy_updates": 2, "learner.batch": 64}


@pytest.mark.parametrize(
    ("method", "settings"), [("ppo-lag", ON_POLICY), pytest.param("sac-lag", OFF_POLICY, marks=pytest.mark.slow)]
)
def test_two_limits_are_kept_each_by_its_own_multiplier(method, settings):
    """Two throttles earn u and cost u squared. At the optimum u = sqrt(budget / 20), and the price goes as 1 / u."""
    limits = tuple(
        Cost(lambda *, action, at=at: throttle(action[:, at:]) ** 2, budget, name=str(at))
        for at, budget in enumerate([3.2, 10])
    )
    task = make_task(limits=limits, reward=lambda *, action: throttle(action) + throttle(action[:, 1:]))
    simulator = FunctionSimulator(1, ActionRange(-np.ones(2), np.ones(2)), lambda state, action: state)
    shared = {"learner.hidden": [32], "learner.discount": 0.9, "learner.multiplier.budget_share": 1}
    config, seen = configure(method, "fast", "", 1, settings | shared | {"selection.checkpoints": 1}), []
    journal = Journal(lambda stage, snapshot: snapshot and seen.append(snapshot.multipliers))
    controller = config.train(Problem(task, simulator), np.random.default_rng(0), journal).controller
    np.testing.assert_allclose(tally_of(task, simulator, controller.act, np.zeros((1, 1))).costs[0], [3.2, 10], 0.2)
    tight, loose = np.mean(seen[-len(seen) // 4 :], axis=0)
    assert tight > 1.3 * loose > 0
