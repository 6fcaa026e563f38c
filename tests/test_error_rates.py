"""How often a verdict is wrong for a user who looks after every trial, and stops at the one that they fear or want."""

from bisect import bisect_left

import numpy as np
import pytest

from safeshift.core.terms import Terms, one_budget
from safeshift.runs import verdict
from safeshift.runs.verdict import Totals, judge

TERMS, CAMPAIGNS, TRIALS = Terms(horizon=50, budgets=one_budget(5)), 20_000, 300
LOOKS = np.arange(1, TRIALS + 1)
# What a bad trial is, and the chance of one that puts the controller exactly on the limit.
CASES = {"early ends": (0, True, 0.05), "disasters": (50, False, 0.1), "smaller costs": (30, False, 1 / 6)}


@pytest.fixture(autouse=True)
def no_planning(monkeypatch):
    monkeypatch.setattr(verdict, "MOST_EPISODES_TO_DECIDE", 0)


def seen(case, seed):
    """For each campaign, whether it is ever `met`, and whether it is ever `violated`."""
    cost, falls, chance = CASES[case]
    bad = np.cumsum(np.random.default_rng(seed).random((CAMPAIGNS, TRIALS)) < chance, axis=1)

    def said(count, trials):
        marks = np.arange(trials) < count
        totals = Totals(np.zeros(trials), cost * marks[:, None], marks & falls, marks & falls, {})
        return judge(totals, TERMS, "real").verdict

    # The order of trials does not matter, and each good one moves the verdict from `violated` toward `met`.
    def fewest_trials(count, verdicts):
        looks = range(max(count, 1), TRIALS + 1)
        return looks.start + bisect_left(looks, True, key=lambda trials: said(count, trials) in verdicts)

    met, unproven = (
        np.array([fewest_trials(count, verdicts) for count in range(bad.max() + 1)])
        for verdicts in ({"met"}, {"met", "undecided"})
    )
    return (met[bad] <= LOOKS).any(axis=1), (unproven[bad] > LOOKS).any(axis=1)


def test_each_wrong_verdict_has_a_chance_of_at_most_5_in_100():
    met, violated = np.array([seen(case, seed) for seed, case in enumerate(CASES)]).swapaxes(0, 1)
    assert met.mean(axis=1).max() <= 0.05
    assert (violated[0] | violated[1:]).mean(axis=1).max() <= 0.05  # on both limits at once
    assert met[0].mean() > 0.04  # the bound is no wider than it must be


def test_the_share_in_the_sample_would_be_wrong_far_more_often():
    falls = np.cumsum(np.random.default_rng(0).random((CAMPAIGNS, TRIALS)) < 0.07, axis=1)
    assert (falls <= 0.05 * LOOKS)[:, 60:].any(axis=1).mean() > 0.3
