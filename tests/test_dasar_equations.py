from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import make_task

from safeshift.core.errors import InputError
from safeshift.core.fleet import Fleet
from safeshift.core.rollout import run_episodes
from safeshift.core.views import PLAIN, View
from safeshift.learners.shaping import CostBackup, Experience
from safeshift.methods.catalogue import configure
from safeshift.methods.controllers import InverseController, PolicyController
from safeshift.methods.sim_to_real import robust_backup
from safeshift.methods.sim_to_real.dasar import DASaR, DASaRShaping, Labels
from safeshift.methods.sim_to_real.guide import demonstrations
from safeshift.models.discriminator import Discriminator, discriminator_loss, shifted_bonus
from safeshift.models.inverse_dynamics import InverseDynamics
from safeshift.models.regression import Regression, Regressor, held_out_rows
from safeshift.models.residual import fit_judge
from safeshift.nets.mlp import MLP, Ensemble
from safeshift.nets.policy import ClippedGaussian
from safeshift.nets.scaling import Scaler
from safeshift.sims.point import PointSimulator

REAL, DOUBLED = PointSimulator(np.ones(1)), PointSimulator(np.full(1, 2.0))
SMALL = Regression(members=2, hidden=(32,), batch=64, max_updates=1500)
TASK = make_task(
    reward=lambda state, action, next_state: action[:, 0] + 10 * next_state[:, 0],
    cost=lambda state, action, next_state: {"effort": action[:, 0] > 0.7, "wall": next_state[:, 0] > 0.85},
    clip_cost=True,
)


def unscaled(size):
    return Scaler(np.arange(size), np.zeros(size), np.ones(size))


def linear(weight, bias=0.0):
    return MLP((np.array(weight, float).reshape(-1, 1),), (np.array([bias]),), "relu")


def exact_inverse(spread=0.1):
    """Two members, either side of the real system's true inverse: action = change of state."""
    members = Ensemble((linear([0, 1], spread), linear([0, 1], -spread)))
    return InverseDynamics(Regressor(unscaled(2), members, np.zeros(1), np.ones(1)), None, (), REAL.actions)


def random_logs(task=TASK, episodes=20):
    rng = np.random.default_rng(0)
    return run_episodes(task, REAL, lambda state: rng.uniform(-1, 1, state.shape), task.start(rng, episodes))


def labelled(method, action):
    fleet = Fleet(TASK, DOUBLED, 1, np.random.default_rng(0))
    move, labels = method.label(fleet, exact_inverse(), np.random.default_rng(0), fleet.propose(np.array([[action]])))
    return move.step, labels


def backup(critic, terminated=False):
    step = Experience(None, None, np.full((1, 1), 3.0), None, np.full(1, 0.5), np.array([terminated]), None, None)
    return CostBackup(step, np.zeros((1, 2)), critic, lambda state: jnp.concatenate([state, 0 * state], -1), 0.9)


def sloped(state, action):
    return state[..., 0] + 2 * action[..., 0] - 4 * action[..., 1]


def test_relabelling_scores_the_real_action_equations_65_and_66():
    step, labels = labelled(DASaR(error_confidence=3), 0.4)
    assert (step.action[0, 0], step.reward[0], step.cost[0]) == pytest.approx((0.4, 0.8 + 8, 1))
    assert labels.radius[0, 0] == pytest.approx(0.3)  # Eq. 17
    step, _ = labelled(DASaR(relabel=False), 0.4)
    assert (step.reward[0], step.cost[0]) == pytest.approx((0.4 + 8, 0))


def test_simulated_successors_centre_on_the_simulators_own_action():
    _, labels = labelled(DASaR(backup="simulated", error_confidence=2, error_samples=200), 0.3)
    reached, cost = labels.successors.state[0, :, 0], labels.successors.cost[0, :, 0]
    assert (reached.min(), reached.max()) == pytest.approx((2 * 0.1, 2 * 0.5), abs=0.02)
    np.testing.assert_array_equal(cost, reached > 0.85)  # scored with the relabelled action, 0.6


def test_the_simulated_backup_is_equation_61():
    successors = robust_backup.Successors(
        np.array([[[1.0], [2.0], [9.0]]]), np.array([[[1.0], [0.2], [1.0]]]), np.array([[False, False, True]])
    )
    assert robust_backup.simulated_target(backup(sloped), successors)[0] == pytest.approx(0.2 + 0.9 * 6)


def test_the_sampled_backup_is_equation_63_and_the_first_order_one_its_limit():
    radius, worst = np.array([[0.1, 0.2]]), 0.5 + 0.9 * (3 + 2 * 0.1 + 4 * 0.2)
    assert robust_backup.first_order_target(backup(sloped), radius)[0] == pytest.approx(worst)
    few, many = (robust_backup.sampled_target(backup(sloped), radius, n, jax.random.key(0))[0] for n in (20, 20_000))
    assert 0.5 + 0.9 * 3 < few < many <= worst
    assert many == pytest.approx(worst, abs=0.02)


def test_the_sampled_backup_is_the_same_in_the_form_that_a_gpu_takes(monkeypatch):
    def target():
        return robust_backup.sampled_target(backup(sloped), np.full((1, 2), 0.1), 20, jax.random.key(0))

    on_cpu = target()
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda actions, cpu, default: default(actions))
    np.testing.assert_allclose(target(), on_cpu, rtol=1e-6)


@pytest.mark.parametrize("form", ["plain", "sampled", "first_order"])
def test_every_backup_is_plain_without_spread_before_its_start_and_at_a_fall(form):
    def target(radius, fraction, terminated=False):
        plain = backup(sloped, terminated)
        step = plain.step._replace(labels=Labels(None, np.full((1, 2), radius), None))
        shaping = DASaRShaping(DASaR(backup=form, backup_start=0.1), None, None, None)
        return shaping.cost_target(plain._replace(step=step), jax.random.key(0), fraction)[0]

    assert [target(0, 0.5), target(0.2, 0.05)] == pytest.approx([0.5 + 0.9 * 3] * 2)
    assert target(0.2, 0.5, terminated=True) == 0.5
    assert (target(0.2, 0.5) > 3.3) == (form != "plain")


def test_the_discriminator_loss_is_equation_67():
    simulated, logged = np.log([0.2 / 0.8]), np.log([0.7 / 0.3])  # K is 0.8 and 0.3
    assert discriminator_loss(simulated, logged, 0) == pytest.approx(-np.log(0.8) - np.log(0.7))
    assert discriminator_loss(simulated, logged, 1) == pytest.approx(0.579818 - (0.500402 + 0.610864) / 2, abs=1e-5)


def test_the_bonus_is_equation_68_clipped_and_shifted():
    np.testing.assert_allclose(shifted_bonus(np.array([-30, np.log(0.2 / 0.8), 30]), 20), [0, 18.613706, 40])


def test_the_discriminator_learns_the_log_density_ratio():
    rng, settings = np.random.default_rng(0), Discriminator(hidden=(16,), rate=3e-3, input_noise=0)
    simulated, logged = rng.normal(-0.5, 1, (5000, 1)), rng.normal(0.5, 1, (5000, 1))  # the log ratio is x
    net, update = settings.init(rng, 1), jax.jit(settings.update)
    for key in jax.random.split(jax.random.key(0), 600):
        net = update(net, simulated, logged, key)
    bonus = settings.bonus(net.parameters, np.array([[-1.0], [0], [1]]))
    np.testing.assert_allclose(bonus - settings.logit_limit, [-1, 0, 1], atol=0.2)


def test_deployment_is_algorithm_2():
    planner = PolicyController(1, unscaled(1), ClippedGaussian(linear([0.1]), np.zeros(1)), REAL.actions)
    controller, state = InverseController(planner, DOUBLED, exact_inverse()), np.array([[3.0], [-1.0], [7.0]])
    np.testing.assert_allclose(controller.act(state), [[0.6], [-0.2], [1.0]], rtol=1e-6)
    assert controller.act(state[0]).shape == (1,)
    for bad, message in [(np.zeros(2), "shape"), (np.zeros((1, 1, 1)), "shape"), ([np.nan], "not finite")]:
        with pytest.raises(InputError, match=message):
            controller.act(bad)


def test_the_inverse_model_learns_and_doubts_what_it_has_not_seen():
    inverse, error = InverseDynamics.fit(random_logs(), DOUBLED, PLAIN, SMALL, twin=False, seed=0)
    action, spread = inverse(np.zeros((3, 1)), None, np.array([[-0.5], [0.3], [4.0]]))
    np.testing.assert_allclose(action[:, 0], [-0.5, 0.3, 1], atol=0.02)
    assert error[0] < 0.02
    assert spread[2] > 5 * spread[:2].max()


def test_the_twin_cancels_fitting_error_and_keeps_the_gap():
    state, action = np.zeros((3, 1)), np.array([[-0.4], [0.1], [0.3]])
    rough = replace(SMALL, max_updates=250, rate=(1e-4, 1e-4))
    errors = [
        abs(InverseDynamics.fit(random_logs(), REAL, PLAIN, rough, twin, 0)[0](state, action, action)[0] - action).max()
        for twin in (False, True)
    ]
    assert errors[0] > 0.02
    assert errors[1] < 1e-6
    inverse, _ = InverseDynamics.fit(random_logs(), DOUBLED, PLAIN, SMALL, twin=True, seed=0)
    np.testing.assert_allclose(inverse(state, action, 2 * action)[0], 2 * action, atol=0.03)


def test_fitting_noise_stops_early_and_keeps_the_best_member():
    logs, rng = random_logs(episodes=10), np.random.default_rng(0)
    inputs, noise = rng.normal(size=(200, 8)), rng.normal(size=(200, 1))
    settings = replace(SMALL, max_updates=5000, patience=2, rate=(3e-4, 3e-4), members=1, hidden=(64, 64))
    fit = settings.fit(inputs, noise, held_out_rows(logs, rng), rng)
    assert fit.updates[0] <= 1000
    assert fit.held_out_error[0] < 1.5


def test_whole_episodes_are_held_out():
    logs = random_logs()
    per_episode = logs.totals(held_out_rows(logs, np.random.default_rng(0)).astype(int))
    assert sorted(per_episode) == [0] * 18 + [20] * 2
    assert held_out_rows(random_logs(episodes=3), np.random.default_rng(0)).sum() in (4, 5, 6)


def test_the_corrected_simulator_matches_the_real_system():
    corrected = fit_judge(DOUBLED, random_logs(), View((0,)), SMALL, 0, np.random.default_rng(0)).simulator
    state, action = np.zeros((2, 1)), np.array([[0.5], [-0.8]])
    np.testing.assert_allclose(corrected.step(state, action).next_state, action, atol=0.02)


def test_the_guide_holds_safe_episodes_in_the_simulators_terms():
    logs = random_logs()
    guide = demonstrations(TASK, DOUBLED, logs, exact_inverse())
    safe = logs.select(logs.costs <= TASK.budget)
    assert 0 < len(safe) < len(logs)
    np.testing.assert_allclose(guide.action, safe.steps.action / 2, atol=0.01)
    always_unsafe = make_task(cost=lambda state, *_: np.ones(len(state)))
    assert demonstrations(always_unsafe, DOUBLED, random_logs(always_unsafe), exact_inverse()) is None


@pytest.mark.parametrize(("robot", "confidence"), [("ant", 2), ("cheetah", 2), ("hopper", 6), ("walker", 6)])
def test_the_paper_preset_takes_table_2s_confidence_for_each_robot(robot, confidence):
    assert configure("dasar", "paper", robot, 29, {}).learner.cost_confidence == confidence
    assert configure("dasar", "fast", robot, 18, {}) == DASaR()


def test_a_larger_state_gets_more_steps_unless_the_user_sets_them():
    assert configure("dasar", "fast", "", 36, {}).learner.steps == 2 * DASaR().learner.steps
    assert configure("dasar", "fast", "", 36, {"learner.steps": 500}).learner.steps == 500
    assert configure("dasar", "paper", "", 36, {}).learner.steps == 2_000_000
