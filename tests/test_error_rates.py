"""How often a verdict is wrong for a user who looks after every trial, and stops at the one that they fear or want."""

from bisect import bisect_left

import numpy as np
import pytest

from safeshift.core.terms import Budget, Terms, one_budget
from safeshift.runs import verdict
from safeshift.runs.verdict import Totals, judge

TERMS, CAMPAIGNS, TRIALS = Terms(horizon=50, budgets=one_budget(5)), 20_000, 300
LOOKS = np.arange(1, TRIALS + 1)
# What a bad trial is, and the chance of one that puts the controller exactly on the limit.
CASES = {"early ends": (0, True, 0.05), "disasters": (50, False, 0.1), "smaller costs": (30, False, 1 / 6)}


@pytest.fixture(autouse=True)
def no_planning(monkeypatch):
    monkeypatch.setattr(verdict, "MOST_EPISODES_TO_DECIDE", 0)


def turning_points(said, most_bad, most_trials):
    """For each count of bad trials: the fewest trials in all that are `met`, and the fewest that are not `violated`.

    The order of trials does not matter, and each good one moves the verdict from `violated` toward `met`.
    """

    def fewest_trials(count, verdicts):
        looks = range(max(count, 1), most_trials + 1)
        return looks.start + bisect_left(looks, True, key=lambda trials: said(count, trials) in verdicts)

    return (
        np.array([fewest_trials(count, verdicts) for count in range(most_bad + 1)])
        for verdicts in ({"met"}, {"met", "undecided"})
    )


def seen(case, seed):
    """For each campaign, whether it is ever `met`, and whether it is ever `violated`."""
    cost, falls, chance = CASES[case]
    bad = np.cumsum(np.random.default_rng(seed).random((CAMPAIGNS, TRIALS)) < chance, axis=1)

    def said(count, trials):
        marks = np.arange(trials) < count
        totals = Totals(np.zeros(trials), cost * marks[:, None], marks & falls, marks & falls, {})
        return judge(totals, TERMS, "real").verdict

    met, unproven = turning_points(said, bad.max(), TRIALS)
    return (met[bad] <= LOOKS).any(axis=1), (unproven[bad] > LOOKS).any(axis=1)


@pytest.mark.slow
def test_each_wrong_verdict_has_a_chance_of_at_most_5_in_100():
    met, violated = np.array([seen(case, seed) for seed, case in enumerate(CASES)]).swapaxes(0, 1)
    assert met.mean(axis=1).max() <= 0.05
    assert (violated[0] | violated[1:]).mean(axis=1).max() <= 0.05  # on both limits at once
    assert met[0].mean() > 0.04  # the bound is no wider than it must be


def test_the_share_in_the_sample_would_be_wrong_far_more_often():
    falls = np.cumsum(np.random.default_rng(0).random((CAMPAIGNS, TRIALS)) < 0.07, axis=1)
    assert (falls <= 0.05 * LOOKS)[:, 60:].any(axis=1).mean() > 0.3


SEVERAL = (Budget("torque", 5), Budget("speed", 5))


@pytest.mark.slow
def test_four_limits_on_their_edges_share_the_chance_of_a_wrong_violated():
    terms = Terms(50, tuple(Budget(name, 5) for name in "abcd"))
    bad = np.cumsum(np.random.default_rng(0).random((4, CAMPAIGNS // 4, 120)) < 0.1, axis=2)

    def said(count, trials):
        """One limit's verdict does not depend on the others' costs."""
        costs, never = 50.0 * np.outer(np.arange(trials) < count, [1, 0, 0, 0]), np.zeros(trials, bool)
        return judge(Totals(np.zeros(trials), costs, never, never, {}), terms, "real").limits["a"].verdict

    met, unproven = turning_points(said, bad.max(), 120)
    assert (met[bad] <= LOOKS[:120]).any(axis=2).mean() <= 0.05  # even if the others are far inside
    assert (unproven[bad] > LOOKS[:120]).any(axis=(0, 2)).mean() <= 0.05


def test_a_reliability_on_its_edge_is_wrong_at_most_5_times_in_100():
    terms, bad = Terms(50, SEVERAL, reliability=0.9), np.random.default_rng(0).random((CAMPAIGNS, 120)) < 0.1
    bad = np.cumsum(bad, axis=1)

    def said(count, trials):
        """Each limit alone, and falls alone, are well within the share."""
        kind = np.where(np.arange(trials) < count, np.arange(trials) % 3, -1)
        costs = 6.0 * (kind[:, None] == np.arange(2))
        return judge(Totals(np.zeros(trials), costs, kind == 2, kind == 2, {}), terms, "real").verdict

    met, unproven = turning_points(said, bad.max(), 120)
    assert 0.035 < (met[bad] <= LOOKS[:120]).any(axis=1).mean() <= 0.05
    assert (unproven[bad] > LOOKS[:120]).any(axis=1).mean() <= 0.05
