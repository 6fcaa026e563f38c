import math
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from safeshift.learners import cpq
from safeshift.learners.offline import Logged

ROWS = 256
SMALL = cpq.CPQ(
    hidden=(32,),
    policy_rate=1e-2,
    critic_rate=1e-2,
    target_rate=0.1,
    conservative_weight=0,
    proposals=1,
    autoencoder_hidden=(16,),
    autoencoder_epochs=600,
)


def trained(learner, steps, budgets):
    """The learner's state after 500 updates, at each budget."""
    rng = np.random.default_rng(0)
    start = learner.init(rng, learner.random_policy(rng, 2, 1), steps, np.zeros(ROWS, int))
    batch = jax.tree.map(lambda table: table[None], steps)

    @jax.jit
    def train(budget):
        def update(state, key):
            return learner.update(state, batch, jnp.zeros((1, 1)), budget, 1.0, key)[0], None

        return jax.lax.scan(update, start, jax.random.split(jax.random.key(0), 500))[0]

    return [train(float(budget)) for budget in budgets]


def test_cpqs_gate_and_penalties():
    batch = Logged(None, None, None, np.ones(3), None, np.array([False, False, True]), None)
    assert cpq.reward_target(batch, np.full(3, 10), np.array([25, 26, 0]), 25, 0.9).tolist() == [10, 1, 1]
    penalty, shortfall = cpq.strange_action_penalty(np.array([5.0, 19.0, 0.0]), np.array([True, True, False]), 10)
    assert (penalty, shortfall) == (5, 3)
    assert cpq.conservative_gap(np.log([[1.0], [3.0]]), np.array([1.0])) == pytest.approx(math.log(4) - 1)


def test_the_penalty_lifts_the_cost_of_actions_that_the_logs_lack():
    zeros, ended = np.zeros((ROWS, 1), np.float32), np.ones(ROWS, bool)
    action = np.random.default_rng(0).normal(-0.5, 0.15, (ROWS, 1)).astype(np.float32)
    steps = Logged(zeros, action, zeros, zeros[:, 0], zeros[:, 0], ended, ended)
    # At a budget of 0 the penalty asks for nothing.
    (logged, strange), (_, unlifted) = (
        state.critics.parameters.cost(0, np.zeros((2, 2)), np.array([[-0.5], [0.8]]))
        for state in trained(SMALL, steps, budgets=(2, 0))
    )
    assert abs(logged) < 0.5
    assert strange > 2
    assert abs(unlifted) < 0.5


def fork():
    """From state 0, a positive action leads to state 1, which pays 8 and costs 5. Any other, to -1, which pays 4."""
    action = np.random.default_rng(0).uniform(-1, 1, (ROWS, 1)).astype(np.float32)
    second = np.arange(ROWS) % 2 == 1
    state = second[:, None] * np.sign(np.roll(action, 1))
    bold = state[:, 0] > 0
    return Logged(state, action, np.sign(action), np.float32(4) * second + 4 * bold, 5.0 * bold, second, second)


def first_action(state):
    return state.policy.parameters.mode(np.zeros(2))[0]


def test_the_gate_turns_the_policy_from_a_branch_only_if_it_is_over_budget():
    strict, loose = trained(replace(SMALL, conservative_weight=0.1), fork(), budgets=(2, 20))
    assert first_action(strict) < 0 < first_action(loose)


def test_the_multiplier_rises_only_over_budget():
    strict, loose = trained(replace(SMALL, gate=False), fork(), budgets=(0, 20))
    assert strict.multipliers.parameters[0] > 1 > loose.multipliers.parameters[0]
    assert first_action(strict) < 0
