import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import make_task
from scipy import optimize, stats

from safeshift.core.episodes import Transitions
from safeshift.data.replay import Replay
from safeshift.learners.cpo import constrained_step
from safeshift.learners.multiplier import Multiplier, MultiplierRule
from safeshift.learners.on_policy import Rollout, advantages
from safeshift.learners.ppo_lagrangian import clipped_surrogate
from safeshift.learners.sac_lagrangian import Chance, Conditions, SACLagrangian, collapse, upper_confidence_bound
from safeshift.learners.shaping import Experience, Shaping
from safeshift.learners.signals import critic_cost
from safeshift.nets.mlp import MLP, activate
from safeshift.nets.policy import ClippedGaussian, SquashedGaussian, gaussian_kl
from safeshift.nets.scaling import Scaler

UNSCALED = Scaler(np.arange(1), np.zeros(1, np.float32), np.ones(1, np.float32))
CONDITIONS = Conditions(UNSCALED, reward_unit=1.0, budget=np.full(1, 5.0), fraction=0.5)
# Terminated and truncated, in all four combinations.
TERMINATED, ENDED = np.array([False, False, True, True]), np.array([False, True, True, True])


def constant_net(outputs):
    return MLP((np.zeros((1, len(outputs)), np.float32),), (np.array(outputs, np.float32),), "relu")


def experience(shape, reward, cost, terminated=False, ended=False):
    state = np.zeros((*shape, 1), np.float32)
    reward, cost, *flags = (
        np.broadcast_to(x, shape) for x in (np.float32(reward), np.float32(cost), terminated, ended)
    )
    return Experience(state, state, state, reward, cost[..., None], *flags, None)


def sac_with_constant_critics(learner, heads):
    """`heads` has each critic's (reward, cost) value."""
    state = learner.init(np.random.default_rng(0), 1, 1, Shaping())
    critics = jax.tree.map(np.zeros_like, state.target_critics)
    for net, values in zip(critics.nets.members, heads, strict=True):
        net.biases[-1][:] = np.divide(values, learner.value_scale)
    return state._replace(target_critics=critics, critics=state.critics._replace(parameters=critics))


@pytest.mark.parametrize("name", ["tanh", "relu", "silu"])
def test_activations_agree_in_numpy_and_jax(name):
    x = np.array([-200, -1, 0, 0.5, 200], np.float32)
    for array in (x, jnp.asarray(x)):
        np.testing.assert_allclose(activate(name, array), getattr(jax.nn, name)(x), atol=1e-6)


def test_gaussian_density_and_divergence():
    policy = ClippedGaussian(constant_net([0.2, -0.1]), np.log([0.5, 2.0]))
    expected = stats.norm.logpdf([1, 1], [0.2, -0.1], [0.5, 2]).sum()
    assert policy.log_density(np.zeros(1), np.ones(2)) == pytest.approx(expected, rel=1e-6)
    # ln 2 + (1 + 1) / 8 - 1 / 2
    assert gaussian_kl(np.zeros(1), np.zeros(1), np.ones(1), np.log([2.0])) == pytest.approx(0.443147, abs=1e-6)


def test_the_squashed_density_integrates_to_one():
    noise = np.linspace(-6, 6, 4001, dtype=np.float32)[:, None]
    action, log_density = SquashedGaussian(constant_net([0.7, 0.0])).sample(np.zeros((4001, 1), np.float32), noise)
    assert np.trapezoid(np.exp(log_density), action[:, 0]) == pytest.approx(1, abs=1e-3)


def chance(rows):
    return Chance(np.random.default_rng(0).standard_normal((rows, 1), np.float32), jax.random.key(0))


def test_advantages_bootstrap_at_a_time_limit_but_not_at_a_fall():
    signal = np.broadcast_to(np.array([1.0, 0.5]), (2, 4, 2))
    flags = (np.stack([first, np.zeros(4, bool)]) for first in (TERMINATED, ENDED))
    next_value = np.broadcast_to(np.array([10.0, 2.0]), (2, 4, 2))
    result = advantages(Rollout(None, None, None, signal, *flags), np.zeros((2, 4, 2)), next_value, 0.9, 0.5)
    # A step that bootstraps is worth 10 and 2.3. Only a running episode adds 0.45 of the next one.
    np.testing.assert_allclose(result[0], [[14.5, 3.335], [10, 2.3], [1, 0.5], [1, 0.5]], rtol=1e-6)


def test_sac_targets_bootstrap_at_a_time_limit_but_not_at_a_fall():
    learner = SACLagrangian(discount=0.9, initial_temperature=1e-12)
    state = sac_with_constant_critics(learner, [(10, 2), (20, 4)])
    window = experience((4, 2), 1, 0.5, np.c_[TERMINATED, np.zeros(4, bool)], np.c_[ENDED, np.zeros(4, bool)])
    reward, cost = learner.targets(state, collapse(window, window.reward, 0.9), chance(4), CONDITIONS)
    np.testing.assert_allclose(reward, [1 + 0.9 + 0.81 * 10, 1 + 0.9 * 10, 1, 1], rtol=1e-6)
    np.testing.assert_allclose(cost[..., 0], [[0.95 + 0.81 * q, 0.5 + 0.9 * q, 0.5, 0.5] for q in (2, 4)], rtol=1e-6)


def test_entropy_enters_the_reward_target_only():
    learner = SACLagrangian(discount=0.9, initial_temperature=2.0)
    state = sac_with_constant_critics(learner, [(0, 0), (0, 0)])
    # A standard deviation of exp(-5), around 0, where tanh has slope 1.
    state = state._replace(policy=state.policy._replace(parameters=SquashedGaussian(constant_net([0, -50]))))
    window = experience((20_000, 1), 0, 0)
    reward, cost = learner.targets(state, collapse(window, window.reward, 0.9), chance(20_000), CONDITIONS)
    assert reward.mean() == pytest.approx(0.9 * 2 * stats.norm(0, np.exp(-5)).entropy(), rel=0.01)
    assert not cost.any()


@pytest.mark.parametrize(("reward", "cost"), [(1, 0), (0, 0.5)])
@pytest.mark.parametrize("shared", [True, False])
def test_each_critic_learns_its_own_signal(reward, cost, shared):
    learner = SACLagrangian(
        discount=0.8, batch=32, hidden=(16,), shared_critics=shared, initial_temperature=1e-9, policy_rate=(1e-9, 1e-9)
    )
    state, rng = learner.init(np.random.default_rng(0), 1, 1, Shaping()), np.random.default_rng(0)
    row = experience((64,), reward, cost)._replace(action=rng.uniform(-1, 1, (64, 1)).astype(np.float32))
    replay = Replay.empty(row, 3).add(row).add(row).add(row)
    for _ in range(300):
        state = learner.update(state, replay, CONDITIONS)
    rewards, costs = state.critics.parameters.values(row.state, row.action)
    np.testing.assert_allclose(rewards, reward / 0.2, atol=0.1)
    np.testing.assert_allclose(costs, cost / 0.2, atol=0.1)


def test_the_upper_confidence_bound_is_equation_16():
    assert upper_confidence_bound(np.array([[1.0], [3.0], [1.0], [3.0]]), 6)[0] == pytest.approx(8)


@pytest.mark.parametrize("batch", [4, 64])
@pytest.mark.parametrize(("fraction", "expected"), [(0.05, 0), (0.5, 0.04)])
def test_the_papers_multiplier_follows_the_bound_whatever_the_batch(batch, fraction, expected):
    learner = SACLagrangian(critic_multiplier_rate=0.01, cost_confidence=2)
    state = sac_with_constant_critics(learner, [(0, 6), (0, 8)])
    conditions = CONDITIONS._replace(fraction=fraction)
    state = jax.jit(learner.update_policy)(state, np.zeros((batch, 1), np.float32), chance(batch), conditions)
    assert state.multiplier == pytest.approx(expected)  # 0.01 * (7 + 2 * 1 - 5), after the warm-up


def updated(rule, integral, cost, task, elapsed, fraction):
    """The value and the integral of the only limit's multiplier."""
    multiplier = rule.update(Multiplier.at(np.array([integral], float)), np.array([cost]), task, elapsed, fraction)
    return multiplier.value.item(), multiplier.integral.item()


def test_the_multiplier_rule():
    rule = MultiplierRule(budget_share=1, proportional=0.3, integral=4, compounding=0.5)
    task = make_task(horizon=300, budget=5)
    assert updated(rule, 2, 10, task, 0.01, 0.5) == pytest.approx((2.38, 2.08))
    assert updated(rule, 2, 5, task, 0.01, 0.5) == pytest.approx((2, 2))
    assert updated(rule, 2, 300, task, 0.01, 0.5) == pytest.approx((3.14, 2.24))
    assert updated(rule, 0, 0, task, 0.01, 0.5) == (0, 0)
    assert updated(rule, 100, 300, make_task(budget=0), 1, 0.5)[1] == rule.ceiling


@pytest.mark.parametrize(("fraction", "aim"), [(0, 55), (0.25, 30), (0.5, 5), (1, 5)])
def test_the_allowance_fades_to_the_budget(fraction, aim):
    rule = MultiplierRule(budget_share=1, proportional=0.3, integral=4, allowance=10, allowance_share=0.5)
    task = make_task(horizon=300, budget=5)
    assert updated(rule, 0, aim + 5, task, 0.01, fraction) == pytest.approx((0.34, 0.04))


def test_a_fall_is_surcharged_unless_ending_is_the_goal():
    step = Transitions(*[None] * 4, np.array([[1.0], [2]]), np.array([False, True]), None, np.zeros(2, bool))
    assert critic_cost(make_task(max_step_cost=2), step, 10).tolist() == [[0.5], [11]]
    assert critic_cost(make_task(max_step_cost=2, ending_is_success=True), step, 10).tolist() == [[0.5], [1]]


def test_the_clipped_surrogate():
    ratio, advantage = np.array([1.5, 1.5, 0.5, 0.5]), np.array([1.0, -1, 1, -1])
    assert clipped_surrogate(ratio, advantage, 0.2) == pytest.approx((1.2 - 1.5 + 0.5 - 0.8) / 4)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("load", [-2, -0.5, -0.05, 0.05, 0.5, 2])
def test_the_cpo_step_solves_its_program(seed, load):
    rng, max_kl = np.random.default_rng(seed), 0.02
    root, (g, h) = rng.normal(size=(4, 4)), rng.normal(size=(2, 4))
    fisher = root @ root.T + np.eye(4)
    natural = np.linalg.solve(fisher, np.c_[g, h]).T
    excess = load * np.sqrt(2 * max_kl * h @ natural[1])  # over 1, no step can reach the limit
    constraints = [{"type": "ineq", "fun": lambda x: max_kl - x @ fisher @ x / 2}]
    if load < 1:
        constraints.append({"type": "ineq", "fun": lambda x: -excess - h @ x})
    objective = -g if load < 1 else h
    best = optimize.minimize(lambda x: objective @ x, np.zeros(4), constraints=constraints, tol=1e-12).x
    np.testing.assert_allclose(constrained_step(np.stack([g, h]), natural, excess, max_kl), best, atol=1e-4)
