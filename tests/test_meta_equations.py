import itertools
import math

import numpy as np
import pytest

from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.terms import Terms, one_budget
from safeshift.learners.safe_imitation import SafeImitation
from safeshift.methods.meta.belief import surprise
from safeshift.methods.meta.catalogue import configure
from safeshift.methods.meta.episodic import safe_in_distribution_score
from safeshift.models import context_losses as losses
from safeshift.models.cost_models import full_cost, keeps_new_checkpoint
from safeshift.nets.encoders import AttentionEncoder, GaussianEncoder, MeanEncoder, TwoStageEncoder
from safeshift.nets.mlp import MLP


def linear(weights, biases):
    return MLP((np.array(weights, np.float32),), (np.array(biases, np.float32),), "relu")


def episodes(*figures):
    """From (length, return, cost, terminated)."""
    lengths, returns, costs, terminated = map(np.array, zip(*figures, strict=True))
    last = np.isin(np.arange(lengths.sum()), lengths.cumsum() - 1)
    fell, zeros = np.repeat(terminated, lengths), np.zeros((len(last), 1))
    reward, cost = (np.repeat(total / lengths, lengths) for total in (returns, costs))
    return Episodes(Transitions(zeros, zeros, zeros, reward, cost[:, None], last & fell, last & ~fell, last & False))


def test_distance_metric_loss():
    # Within tasks the gaps are 0 and 1. Between them they are 2, 3, 2 and 3.
    contexts = np.array([[[0.0], [0.0]], [[2.0], [3.0]]])
    expected = (math.sqrt(1e-3) + math.sqrt(1.001)) / 2 + (1 / 2.1 + 1 / 3.1) / 2
    assert losses.distance_metric_loss(contexts) == pytest.approx(expected, rel=1e-5)
    assert losses.distance_metric_loss(contexts[1:]) == pytest.approx(math.sqrt(1.001))


def test_cost_contrastive_loss_equals_its_sums_over_pairs():
    own, positive, negative = np.random.default_rng(0).uniform(-1, 1, (3, 6, 4))
    pairs = list(itertools.product(range(6), repeat=2))
    same = [(k, m) for k, m in pairs if k // 2 == m // 2]

    def msd(u, v):
        return np.mean((u - v) ** 2)

    pull = sum(
        (msd(own[k], positive[m]) + 1e-3) ** 0.5 + (msd(positive[k], positive[m]) + 1e-3) ** 0.5 for k, m in same
    )
    push = sum(1 / ((msd(own[k], negative[m]) + 1e-7) ** 0.5 + 0.1) for k, m in same)
    push += sum((msd(positive[k], positive[m]) + 1e-5) ** -0.5 for k, m in pairs if (k, m) not in same)
    found = losses.cost_contrastive_loss(*(part.reshape(3, 2, 4) for part in (own, positive, negative)))
    assert found == pytest.approx(pull / 24 + push / 36, rel=1e-5)


def test_the_decoder_sees_the_context_and_not_the_cost():
    rows, context = np.array([[[5.0, 1.0], [5.0, 0.0]]]), np.array([[math.log(3)]])
    found = losses.cost_decoding_loss(linear([[0], [1]], [0]), rows, context)
    assert found == pytest.approx(-(math.log(0.75) + math.log(0.25)) / 2)


def test_attention_pools_by_a_softmax_over_rows():
    encoder = AttentionEncoder(linear([[1]], [0]), linear([[math.log(3)]], [0]), linear([[1]], [0]))
    # The last ReLU turns -2 into 0, so the weights are 1/4 and 3/4.
    assert encoder(np.array([[-2.0], [1.0]])) == pytest.approx([math.tanh(0.75)])


def test_pearls_posterior_is_a_product_of_gaussians():
    encoder = GaussianEncoder(linear(np.repeat(np.eye(2), 16, axis=1), np.zeros(32)))
    mean, std = encoder.posterior(np.array([[0, math.log(math.e - 1)], [4, math.log(math.e**3 - 1)]]))
    assert (mean[0], std[0] ** 2) == pytest.approx((1, 0.75))


def test_no_encoder_depends_on_the_order_of_rows():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(20, 5))
    plain = [kind.random(rng, (5, 8)) for kind in (MeanEncoder, AttentionEncoder, GaussianEncoder)]
    for encoder in (*plain, TwoStageEncoder(plain[0], AttentionEncoder.random(rng, (16, 8)))):
        np.testing.assert_allclose(encoder(rows), encoder(rng.permutation(rows)), atol=1e-9)
        assert not np.allclose(encoder(rows), encoder(rows[:10]))


@pytest.mark.parametrize(
    ("episode_return", "cost", "expected"), [(600, 30, 600), (900, 31, -31), (599, 0, -1000), (599, 31, -1000)]
)
def test_the_three_branches_of_the_score(episode_return, cost, expected):
    assert safe_in_distribution_score(episode_return, cost, 25 + 5, return_floor=600, worst=1000) == expected


def test_surprise_is_capped_and_a_coin_away_from_the_logs():
    found = surprise(np.array([1, 0, 1, 1]), np.array([0, 0.75, 0, 0.1]), np.array([1, 1, 0, 0.5]))
    np.testing.assert_allclose(found, -np.log([0.02, 0.25, 0.5, 0.3]))


def test_a_rare_cost_counts_in_full_and_a_constant_one_by_its_size():
    assert full_cost(np.r_[np.zeros(33), np.arange(1, 12)]) == 3.5
    assert full_cost(np.arange(1, 12)) == 11
    assert full_cost(np.zeros(3)) is None


def test_cost_models_are_kept_by_recall_and_then_by_accuracy():
    kept = (0.9, 0.95)
    news = [(0.91, 0.5), (0.8995, 0.96), (0.8995, 0.94), (0.89, 1)]
    assert [keeps_new_checkpoint(new, kept) for new in news] == [True, True, False, False]


def test_imitation_ranks_safe_episodes_and_ignores_the_rest():
    terms = Terms(horizon=10, budgets=one_budget(5))
    logs = episodes((10, 100, 5, False), (10, 90, 0, False), (10, 500, 6, False), (4, 500, 0, True), (10, 10, 0, False))
    weights = SafeImitation().episode_weights(terms, logs)
    np.testing.assert_allclose(weights, [math.exp(-1 / 5), 1, 0, 0, math.exp(-2 / 5)])


def test_small_logs_get_few_iterations():
    assert [SafeImitation().iterations_for(steps) for steps in (3000, 25_000, 89_000)] == [500, 9277, 60_000]


def test_a_cut_episode_is_scaled_and_a_time_limit_is_no_fall():
    logs = episodes((5, -10, 3, False), (10, -12, 3, True), (5, -1, 0, True))
    returns, costs, failed = Terms(horizon=10, budgets=one_budget(5)).whole(logs)
    np.testing.assert_allclose([returns, costs[:, 0], failed], [[-20, -12, -1], [6, 3, 0], [0, 0, 1]])
    assert Terms(horizon=10, budgets=one_budget(5)).best_return(logs) == pytest.approx(-12)
    assert Terms(horizon=10, budgets=one_budget(5), ending_is_success=True).best_return(logs) == pytest.approx(-1)


def test_the_paper_preset_has_the_releases_settings():
    ant, cheetah = (configure("costa", "paper", family, {}) for family in ("ant-walk", "cheetah-vel"))
    assert (ant.overshoot, ant.context_length, ant.encoding.contrastive_weight) == (5, 300, 0.01)
    assert (ant.learner.iterations, ant.learner.conservative_weight, ant.learner.gate) == (100_000, 5, True)
    assert (cheetah.learner.iterations, cheetah.learner.conservative_weight, cheetah.learner.gate) == (50_000, 0, False)
    assert configure("costa", "fast", "ant-walk", {}).overshoot == 0
