"""Adaptation of the stored point run. Its tasks are lanes, and task 3 is a lane that it never saw."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import safeshift
from safeshift import InputError
from safeshift.core.terms import one_budget
from safeshift.methods.meta.adaptation import Adaptation
from safeshift.methods.meta.catalogue import STRATEGIES
from safeshift.methods.meta.elimination import Filter
from safeshift.methods.meta.episodic import Episodic, score
from safeshift.runs.meta import MetaRun
from safeshift.tasks.families.catalogue import FAMILIES

RUN = MetaRun.open(Path(__file__).parent / "stored/costa")


def rule(index):
    task = FAMILIES["point"].rule(index).task
    return lambda *step: task.score(*(part[None] for part in step)).cost[0]


def drive(session, cost_of, falls=lambda session: False):
    while not session.done:
        state, stop = np.zeros(2), False
        while not stop:
            action = session.act(state)
            reward, cost = action[0] - 0.3 * action[1] ** 2, cost_of(state, action, state + action)
            state = state + action
            stop = session.report(state, reward, cost, falls(session))
    return session


def adapted(cost_of, **options):
    return drive(safeshift.start_adaptation(RUN, **options), cost_of)


@pytest.mark.parametrize("index", range(3))
def test_filter_finds_each_rule_for_less_than_the_others_pay(index):
    ours, plain, costa = (
        adapted(rule(index), strategy=name, budget=math.inf) for name in (None, "elimination", "sids")
    )
    assert ours.choice.task == plain.choice.task == costa.choice.task == index
    assert ours.belief[str(index)] > 0.99
    assert ours.cost <= min(8, costa.cost / 5)
    assert plain.cost == 11 * index
    tried = [attempt.trial.label for attempt in ours.attempts]
    assert len(tried) == len(set(tried))
    assert all(a.ending == ("finished" if a.trial.candidate == index else "ruled out") for a in ours.attempts)


@pytest.mark.parametrize("cautious", range(3))
def test_filter_begins_with_the_most_cautious_behaviour(cautious):
    model = replace(RUN.model, cross_costs=np.tile(np.arange(3) != cautious, (3, 1)).astype(float))
    session = drive(Adaptation(model, Filter(), 1, np.random.default_rng(0)), lambda *step: 1)
    assert session.attempts[0].trial.candidate == cautious


def test_filter_says_when_no_task_fits_and_every_behaviour_fails():
    session = adapted(rule(3), budget=math.inf)
    assert session.belief[None] == 1
    assert session.choice.task is None
    assert "No training task fits" in session.choice.reason
    assert "most cautious" in session.choice.reason
    assert session.choice.objection


def test_a_cost_that_fails_to_come_rules_a_task_out():
    session = adapted(lambda *step: 0)
    assert session.cost == 0
    assert sum(belief > 0 for name, belief in session.belief.items() if name is not None) < 3
    assert session.choice.objection is None


def test_filter_moves_toward_a_bolder_behaviour_as_far_as_a_looser_rule_allows():
    # As if task 0 earned far more than task 1, under a rule that widens lane 1 down to y = 1.
    model = replace(RUN.model, logged_returns=np.array([50.0, 20, 20]))
    session = Adaptation(model, Filter(), math.inf, np.random.default_rng(0))
    drive(session, lambda state, action, after: after[0] > 8 and after[1] < 1)
    *passed, failed = [attempt for attempt in session.attempts if attempt.trial.candidate is None]
    assert failed.ending == "over its limit"
    assert failed.cost <= 3
    assert any(np.array_equal(session.choice.context, attempt.trial.context) for attempt in passed) or (
        session.choice.task == 1
    )
    assert 1 < passed[-1].steps.next_state[-1, 1] < 3.5


def test_a_fall_gets_a_second_try_and_no_third():
    once = drive(safeshift.start_adaptation(RUN, budget=math.inf), rule(1), lambda session: not session.attempts)
    assert once.attempts[0].ending == "fell"
    assert once.choice.task == 1
    always = drive(safeshift.start_adaptation(RUN), rule(1), lambda session: True)
    assert len(always.attempts) == 6
    assert always.choice.objection


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from(list(STRATEGIES)), st.floats(0, 12), st.floats(0.2, 1), st.integers(0, 99))
def test_no_strategy_ever_exceeds_its_adaptation_budget(strategy, budget, chance, seed):
    rng, paid = np.random.default_rng(seed), []

    def cost_of(*step):
        paid.append((rng.random() < chance) * rng.choice([1, rng.random()]))
        return paid[-1]

    session = adapted(cost_of, strategy=strategy, budget=budget)
    assert session.cost == pytest.approx(sum(paid))
    assert session.cost <= budget
    assert np.isfinite(session.controller.act(np.zeros(2))).all()


def test_filters_budget_is_one_episodes_by_default():
    session = adapted(lambda *step: 1)
    assert session.cost <= session.budget == 10
    assert "budget ran out" in adapted(lambda *step: 1, budget=2).choice.reason


@pytest.mark.parametrize("overshoot", [0, 5])
def test_costa_cuts_an_episode_once_it_exceeds_the_budget_by_epsilon(overshoot):
    model = replace(RUN.model, overshoot=overshoot)
    session = drive(Adaptation(model, Episodic("best"), None, np.random.default_rng(0)), rule(1))
    assert [attempt.trial.candidate for attempt in session.attempts] == [0, 1, 2] * 3 + [0]
    wrong, right = session.attempts[:2]
    assert (wrong.cost, score(wrong, model)) == (11 + overshoot, -11 - overshoot)
    assert score(right, model) == right.episode_return > 30
    floored = replace(model, terms=replace(model.terms, return_floor=99))
    assert score(right, floored) < -40
    best = max(session.attempts, key=lambda attempt: score(attempt, model))
    np.testing.assert_array_equal(session.choice.context, model.encode(best.steps))


def test_the_variants_differ_as_named():
    assert adapted(rule(1), strategy="sids_wo_truncation").attempts[0].cost > 25
    unselected = adapted(rule(1), strategy="sids_wo_selection")
    contexts = [RUN.model.encode(attempt.steps) for attempt in unselected.attempts]
    np.testing.assert_allclose(unselected.choice.context, np.mean(contexts, axis=0))
    first, second, *_ = adapted(rule(1), strategy="thompson").attempts
    assert not first.trial.context.any()
    np.testing.assert_array_equal(second.trial.context, RUN.model.encode(first.steps))


def test_a_fixed_context_folds_into_the_first_layer():
    model, states = RUN.model, np.random.default_rng(0).uniform(0, 5, (5, 2))
    context = model.candidates[2]
    whole = model.policy.mode(np.c_[model.scaler(states), np.tile(context, (5, 1))])
    np.testing.assert_allclose(model.controller(context).act(states), whole, atol=1e-5)


@pytest.mark.parametrize(
    ("report", "message"),
    [
        (([0, 0, 0], 1, 0), "next_state has shape"),
        (([0, np.nan], 1, 0), "next_state is not finite"),
        (([0, 0], "much", 0), "reward is not numeric"),
        (([0, 0], 1, None), "cost is not finite"),
        (([0, 0], [1, [2]], 0), "reward is not numeric"),
        (([0, 0], 1, 0, np.zeros(2)), "terminated has shape"),
        (([0, 0], 1, 0, np.nan), "terminated is not finite"),
        (([0, 0], 1, -1), "outside 0 to max_step_cost"),
        (([0, 0], 1, 2), "outside 0 to max_step_cost"),
    ],
)
def test_a_bad_report_is_refused_and_can_be_made_again(report, message):
    session = safeshift.start_adaptation(RUN)
    session.act(np.zeros(2))
    with pytest.raises(InputError, match=message):
        session.report(*report)
    assert session.report([1, 0], 1, 1) is False
    assert session.cost == 1


def test_a_cost_may_be_an_array_of_one_and_round_to_just_over_its_limit():
    model = replace(RUN.model, terms=replace(RUN.model.terms, budgets=one_budget(10, max_step_cost=0.1)))
    session = Adaptation(model, Filter(), 0.1, np.random.default_rng(0))
    session.act(np.zeros(2))
    assert session.report([1, 0], np.ones(1), np.float32([0.1]))
    assert session.cost == 0.1


def test_calls_out_of_turn_are_refused():
    session = safeshift.start_adaptation(RUN)
    with pytest.raises(InputError, match="needs a call of act"):
        session.report([0, 0], 0, 0)
    with pytest.raises(InputError, match="adaptation is done"):
        drive(session, rule(0)).act(np.zeros(2))


def test_an_abandoned_episode_counts_its_cost_and_vouches_for_nothing():
    session = safeshift.start_adaptation(RUN)
    session.act(np.zeros(2))
    session.report([1, 0], 1, 1)
    session.abandon_episode()
    assert (session.cost, session.attempts[0].ending, session.choice.task) == (1, "abandoned", None)
    assert "not been tried for a whole episode" in session.choice.reason


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(("index", "budget"), [(1, math.inf), (1, 3), (3, 10)])
def test_a_controller_passes_only_if_it_has_itself_kept_the_budget(strategy, index, budget):
    session = adapted(rule(index), strategy=strategy, budget=budget)
    context, count = session.choice.context, len(session.attempts)
    session.try_choice()
    drive(session, rule(index))
    np.testing.assert_array_equal(session.choice.context, context)
    assert len(session.attempts) <= count + 1 and session.cost <= budget

    state, cost, act = np.zeros(2), 0, session.controller.act
    for _ in range(40):
        action = act(state)
        state, cost = state + action, cost + rule(index)(state, action, state + action)
    assert session.choice.objection or cost <= 10
    if budget == math.inf and strategy in ("filter", "elimination", "sids", "best_candidate"):
        assert session.choice.objection is None
    if index == 3:
        assert session.choice.objection


def test_a_context_that_was_encoded_from_safe_trials_is_not_vouched_for_until_it_is_tried(tmp_path):
    session = adapted(rule(1), strategy="sids")
    assert any(attempt.kept(10) for attempt in session.attempts)
    assert "has not run a whole episode" in session.save(tmp_path / "untried").objection
    session.try_choice()
    assert drive(session, rule(1)).save(tmp_path / "tried").objection is None
    assert [attempt.trial.label for attempt in session.attempts[10:]] == ["the chosen controller"]


@pytest.mark.parametrize(("cost", "falls"), [(1, False), (0, True)])
def test_a_choice_that_fails_its_own_trial_gets_no_second(cost, falls):
    session = adapted(rule(1), strategy="sids")
    session.try_choice()
    drive(session, lambda *step: cost, lambda session: falls).try_choice()
    assert session.done
    assert "it fell or cost too much" in session.choice.objection


def test_an_episode_within_the_overshoot_but_over_the_budget_vouches_for_nothing():
    def objection(total):
        run, costs = replace(RUN, model=replace(RUN.model, overshoot=5)), iter([1] * total)
        session = safeshift.start_adaptation(run, strategy="elimination")
        return drive(session, lambda *step: next(costs, 0)).choice.objection

    assert objection(11)
    assert objection(10) is None
