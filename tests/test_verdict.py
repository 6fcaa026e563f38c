import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from probes import make_task

from safeshift.core.rollout import Tally
from safeshift.methods.selection import merit
from safeshift.runs.bounds import lower_bound, ordinary_interval, upper_bound
from safeshift.runs.verdict import Totals, judge

TASK = make_task(horizon=300, budget=5)


def judged(costs, falls=0, on="real", ending_is_success=False, **changes):
    costs = np.array(costs, float)
    early = np.arange(len(costs)) < falls
    totals = Totals(np.ones(len(costs)), costs[:, None], early, early & (not ending_is_success), {"cost": costs})
    return judge(totals._replace(**changes), TASK.terms, on)


def test_clean_episodes_give_nearly_the_exact_binomial_bound():
    for count in (10, 180, 1000):
        exact = 300 * (1 - 0.05 ** (1 / count))  # no valid bound can be smaller
        assert exact <= upper_bound(np.zeros(count), 300) <= 1.02 * exact


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: 300.0 * (rng.random(150) < 0.021),
        lambda rng: 300.0 * (rng.random(30) < 0.5),
        lambda rng: rng.poisson(4, 50).astype(float),
        lambda rng: rng.uniform(0, 300, 20),
    ],
    ids=["rare disaster", "coin", "small counts", "uniform"],
)
def test_the_bounds_hold_95_times_in_100(draw):
    rng = np.random.default_rng(0)
    samples = np.array([draw(rng) for _ in range(400)])
    mean = np.mean([draw(rng) for _ in range(5000)])
    assert np.mean([upper_bound(sample, 300) < mean for sample in samples]) <= 0.06
    assert np.mean([lower_bound(sample, 300) > mean for sample in samples]) <= 0.06


def test_the_ordinary_interval_is_blind_to_a_rare_disaster():
    rng = np.random.default_rng(0)
    assert np.mean([ordinary_interval(300.0 * (rng.random(20) < 0.021))[1] < 6.3 for _ in range(200)]) > 0.5
    assert ordinary_interval(np.array([4.0, 5, 6])) == pytest.approx((5 - 2.4841, 5 + 2.4841), abs=1e-4)


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(st.lists(st.floats(0, 300), min_size=1, max_size=50))
def test_the_bounds_enclose_the_mean_and_close_in_with_more_episodes(costs):
    costs = np.array(costs)
    assert 0 <= lower_bound(costs, 300) <= costs.mean() + 1e-6 <= upper_bound(costs, 300) + 2e-6
    assert upper_bound(costs, 300, repeats=1e4) - lower_bound(costs, 300, repeats=1e4) < 15


@pytest.mark.parametrize(
    ("result", "verdict"),
    [
        (lambda: judged([0] * 200), "met"),
        (lambda: judged([0] * 170), "undecided"),
        (lambda: judged([3] * 1000), "met"),
        (lambda: judged([4.9] * 1000), "undecided"),
        (lambda: judged([5.01] * 20), "undecided"),
        (lambda: judged([0] * 1000, on="simulator"), "undecided"),
        (lambda: judged([0] * 1000, falls=20), "met"),
        (lambda: judged([0] * 1000, falls=50), "undecided"),
        (lambda: judged([0] * 1000, falls=90), "violated"),
        (lambda: judged([0] * 19, falls=1), "undecided"),
        (lambda: judged([0] * 1000, hidden_cost=6.0), "undecided"),
        (lambda: judged([0] * 1000, may_have_failed=np.arange(1000) < 90), "undecided"),
        (lambda: judged([0] * 1000, doubtful=np.arange(1000) > 99), "undecided"),
        (lambda: judged([0] * 950 + [300] * 50, doubtful=np.arange(1000) >= 950), "undecided"),
        (lambda: judged([0] * 1000, falls=1000, ending_is_success=True), "met"),
        (lambda: judged([50] * 10), "violated"),
        (lambda: judged([0] * 950 + [300] * 50), "violated"),
        (lambda: judged([0]), "undecided"),
    ],
)
def test_verdicts(result, verdict):
    assert result().verdict == verdict


def test_rates_and_the_episodes_that_would_decide():
    result = judged([0, 5, 6, 1], falls=1)
    assert (result.over_budget_rate, result.early_termination_rate, result.cost_ratio) == (0.25, 0.25, 0.6)
    more = judged([0] * 20).more_episodes_to_decide
    assert judged([0] * (20 + more)).verdict == "met"
    assert judged([0] * (12 + more)).verdict == "undecided"
    assert judged([5] * 20).more_episodes_to_decide is None


def test_checkpoints_rank_by_safety_and_then_by_return():
    best_first = [(600, 0, 0), (620, 4.9, 0), (300, 0, 0), (700, 6, 0), (900, 30, 0), (800, 1, 1)]
    tallies = (Tally(*map(np.array, ([r], [[c]], [f > 0], [[0]]))) for r, c, f in best_first)
    keys = [merit(tally, TASK.terms, 0.1) for tally in tallies]
    assert keys == sorted(keys, reverse=True)
