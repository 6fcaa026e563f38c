"""The equations of DARC and H2O."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from safeshift.learners.shaping import Experience
from safeshift.methods.sim_to_real.darc import DARC, DARCShaping
from safeshift.methods.sim_to_real.h2o import Trust, conservative_penalty, importance
from safeshift.models.discriminator import Discriminator
from safeshift.models.dynamics_ratio import DynamicsRatio

CLASSIFIERS = Discriminator(hidden=(16,), rate=3e-3, input_noise=0, entropy_weight=0, logit_limit=4)


def steps(rng, mean_action, drift):
    """Rows of (action, state, change of state)."""
    action, state, noise = rng.standard_normal((3, 20_000), np.float32)
    return np.c_[action + mean_action, state, noise + drift]


@jax.jit
def fitted(ratio, simulated):
    keys = jax.random.split(jax.random.key(0), 1500)
    return jax.lax.scan(lambda ratio, key: (ratio.updated(simulated, key), None), ratio, keys)[0]


@pytest.mark.parametrize("drift", [0, 1])
def test_darc_learns_the_ratio_of_dynamics_and_not_that_of_behaviours(drift):
    rng = np.random.default_rng(0)
    ratio = fitted(DynamicsRatio.untrained(CLASSIFIERS, steps(rng, 1, drift), 1, rng), steps(rng, 0, 0))
    probes = np.array([[action, 0, change] for action in (-0.5, 1.5) for change in (-0.5, 0.5, 1.5)], np.float32)
    # ln N(x; d, 1) - ln N(x; 0, 1) = d x - d d / 2, whatever the action.
    expected = drift * probes[:, 2] - drift**2 / 2
    np.testing.assert_allclose(ratio(probes), expected, atol=0.35)
    bonus = DARCShaping(DARC(bonus_weight=0.5), None, ratio).bonus(Experience(*[None] * 7, labels=probes))
    np.testing.assert_allclose(bonus, 0.5 * (ratio(probes) + 4), rtol=1e-6)


def test_h2o_weighs_a_window_by_the_product_of_its_ratios_and_never_above_one():
    ratios = jnp.array([[0.5, 0.5, 8], [2, 0.1, 1e-9]])
    np.testing.assert_allclose(importance(jnp.log(ratios)), [[0.5, 0.25, 1], [1, 0.2, 1e-5]], rtol=1e-5)


def test_h2o_lowers_simulated_values_by_their_gap_and_lifts_logged_ones():
    trust = Trust(real=jnp.array([True, True, False, False]), weight=None, gap=jnp.array([9.0, 9, 1, 3]))
    values = jnp.array([[1.0, 3, np.log(4), np.log(8)]])
    penalty, slope = jax.jit(jax.value_and_grad(conservative_penalty))(values, trust)
    assert penalty == pytest.approx(np.log(0.25 * 4 + 0.75 * 8) - 2, abs=1e-6)
    np.testing.assert_allclose(slope[0], [-0.5, -0.5, 1 / 7, 6 / 7], rtol=1e-5)
