"""The parts of `grounded` against worked numbers, and what its models learn."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from probes import STILL, make_task

from safeshift.core.journal import Journal
from safeshift.core.problem import Problem
from safeshift.core.rollout import run_episodes
from safeshift.core.sensors import Sensors
from safeshift.core.views import PLAIN, View
from safeshift.identify.identification import Identification
from safeshift.identify.replay import Measurements
from safeshift.identify.split import Split
from safeshift.identify.states import States, kalman_gain
from safeshift.methods.sim_to_real.cloning import Cloning
from safeshift.methods.sim_to_real.forecast import Forecast, decisive_unknowns, interval
from safeshift.methods.sim_to_real.randomized import disagreement
from safeshift.methods.sim_to_real.trust_region import TrustRegion
from safeshift.models.accuracy import Noise, drift, leftover_noise
from safeshift.models.discriminator import Discriminator
from safeshift.models.force import ForceFit
from safeshift.models.grounding import Grounding
from safeshift.models.regression import Regression
from safeshift.sims.drafts import drafts_of
from safeshift.sims.point import PointSimulator
from safeshift.sims.worlds import Disturbed, Worlds
from safeshift.tasks.catalogue import benchmark
from safeshift.tasks.datasets import record_logs

HOPPER, EXACT = benchmark("hopper"), PointSimulator(np.ones(1))
QUICK = Grounding(ForceFit(steps=2000, updates=500), Regression(members=1, hidden=(32,), max_updates=500))


class Steady:
    def __init__(self, action):
        self.act = lambda state: np.full((len(state), 1), action)


def wandering(system=EXACT, episodes=40, seed=0, **changes):
    rng, task = np.random.default_rng(seed), make_task(**{"horizon": 100} | changes)
    return run_episodes(task, system, lambda state: rng.uniform(-1, 1, state.shape), task.start(rng, episodes))


@cache
def hopper_logs(seed):
    return record_logs(HOPPER.task(), HOPPER.real_system(), 10, seed)


@pytest.mark.parametrize("episodes", [10, 37, 100])
def test_a_split_gives_each_episode_one_use(episodes):
    logs = wandering(episodes=episodes, horizon=3, reward=lambda state, action, _: action[:, 0])
    split = Split.of(logs, 0.1, np.random.default_rng(episodes))
    parts = [part(logs).returns for part in (split.fitting, split.checking, split.reserved)]
    assert len(parts[1]) == len(parts[2]) == max(1, round(episodes / 10))
    assert sorted(np.concatenate(parts)) == sorted(logs.returns)
    np.testing.assert_array_equal(split.usable(logs).steps.state[split.checking_rows], split.checking(logs).steps.state)


def test_of_one_long_episode_stretches_are_held_out_and_the_whole_is_imitated():
    logs = wandering(episodes=1, horizon=500)
    split = Split.of(logs, 0.1, np.random.default_rng(0))
    assert [(len(part(logs).steps.state), part(logs).lengths.min()) for part in (split.checking, split.reserved)] == [
        (50, 10)
    ] * 2
    assert split.to_imitate(logs) is logs


@pytest.mark.parametrize(("gain", "expected"), [(1, 0), (1.25, 0.25), (0, 1)])
def test_drift_is_the_error_as_a_share_of_the_motion(gain, expected):
    assert drift(PointSimulator(np.full(1, gain)), wandering()) == pytest.approx(expected, abs=1e-9)


def test_drift_never_replays_across_a_reset():
    ragged = wandering(terminated=lambda state, action, next_state: action[:, 0] > 0.6)
    assert ragged.lengths.min() < 5 < ragged.lengths.max()
    assert drift(EXACT, ragged) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(("process", "sensor"), [(0.1, 0), (0.1, 0.1), (0.05, 0.1)])
def test_leftover_error_is_split_into_process_and_sensor_noise(process, sensor):
    rng = np.random.default_rng(1)
    logs = wandering(Disturbed(EXACT, np.full(1, process), rng), episodes=60)
    noise = leftover_noise(EXACT, Sensors(np.full(1, sensor), rng).record(logs, make_task()))
    assert (noise.process[0], noise.sensor[0]) == pytest.approx((process, sensor), abs=0.015)


def test_the_kalman_gain_has_its_worked_values():
    gain = kalman_gain(Noise(process=np.array([1.0, 1.0, 0.0]), sensor=np.array([1.0, 0.0, 0.0])))
    np.testing.assert_allclose(gain, [(5**0.5 - 1) / 2, 1, 1])


def test_noisy_logs_are_filtered_and_clean_ones_are_left():
    clean = wandering()
    noisy = Sensors(np.full(1, 0.1), np.random.default_rng(1)).record(clean, make_task())
    within = ~noisy.steps.ended[:-1]
    np.testing.assert_array_equal(noisy.steps.next_state[:-1][within], noisy.steps.state[1:][within])
    estimate = States.of(EXACT, Measurements.of(EXACT, {}), noisy)
    assert np.std(estimate.filtered.steps.state - clean.steps.state) < 0.05
    assert estimate.as_read is noisy
    assert States.of(PointSimulator(np.full(1, 2.0)), Measurements.of(EXACT, {}), clean).filtered is clean


def test_each_block_of_a_batch_stays_in_its_world():
    worlds = Worlds([PointSimulator(np.full(1, gain)) for gain in (1.0, 2.0, 3.0)])
    assert worlds.step(np.zeros((6, 1)), np.ones((6, 1))).next_state.ravel().tolist() == [1, 1, 2, 2, 3, 3]
    assert worlds.step(np.zeros((1, 1)), np.ones((1, 1))).next_state.shape == (1, 1)


def test_drafts_are_cheaper_and_keep_the_control_period():
    counts = {
        robot: [draft.substeps for draft in drafts_of(benchmark(robot).real_system())]
        for robot in ("cheetah", "ant", "toy")
    }
    assert counts == {"cheetah": [3], "ant": [3, 5, 10], "toy": []}
    assert [draft.control_period for draft in drafts_of(HOPPER.real_system())] == pytest.approx([0.008] * 3)


def test_the_joints_curves_recover_a_motors_missing_torque():
    simulator = HOPPER.simulator({"actuator": 2})
    correct = QUICK.fit_joints(simulator, hopper_logs(0).steps, np.random.default_rng(0))
    state = hopper_logs(1).steps.state[100:101]
    gained = correct.force(state, np.array([[0, 0, 0.5]])) - correct.force(state, np.zeros((1, 3)))
    np.testing.assert_allclose(gained[0], [0, 0, 0, 0, 0, 200 * (0.5 - 0.5**2)], atol=3)
    assert drift(correct(simulator), hopper_logs(1)) < 0.05 * drift(simulator, hopper_logs(1))


def test_a_learned_force_beats_a_correction_of_the_state_alone():
    simulator, split = (
        HOPPER.simulator({"dead_zone": 2, "gravity": 2}),
        Split.of(hopper_logs(0), 0.1, np.random.default_rng(0)),
    )

    def drift_with(grounding):
        (correct,) = grounding.fit(
            simulator, split.usable(hopper_logs(0)).steps, split.checking_rows, View((0,)), 1, np.random.default_rng(0)
        )
        return drift(correct(simulator), hopper_logs(1))

    without_force = drift_with(replace(QUICK, force=ForceFit(rounds=0)))
    assert drift_with(QUICK) < 0.5 * without_force < 0.3 * drift(simulator, hopper_logs(1))


def test_the_trust_region_pays_more_near_the_logs():
    logged = wandering(horizon=10).steps
    region = TrustRegion(Discriminator(rate=3e-3), 0.5, logged, PLAIN, np.random.default_rng(0))
    far = logged._replace(state=logged.state + 8, next_state=logged.next_state + 8)
    rollout = type(logged)(*map(np.stack, zip(logged, far, strict=True)))
    for _ in range(10):
        near_bonus, far_bonus = region.bonus(rollout)
    assert near_bonus.mean() > far_bonus.mean() + 1
    assert far_bonus.min() >= 0


def test_clones_imitate_the_best_safe_episodes_and_not_the_best_paid():
    task = make_task(reward=lambda s, a, n: a[:, 0], cost=lambda s, a, n: a[:, 0] > 0.6)
    throttles = np.array([[-0.5], [0.1], [0.5], [0.9]])
    logs = run_episodes(task, STILL, lambda state: throttles, np.zeros((4, 1)))
    best, safe = Cloning((0.25, 1.0), 500).clones(task, STILL, logs, (8,), np.random.default_rng(0))
    assert (best.source, safe.source) == ("the best safe 1 of 4 episodes", "the best safe 3 of 4 episodes")
    assert best.controller.act([0.0]) == pytest.approx(0.5, abs=0.02)
    assert safe.controller.act([0.0]) == pytest.approx(0.1 / 3, abs=0.04)


def test_disagreement_has_its_worked_value():
    assert disagreement(np.array([[1.0, 4.0]]), np.zeros((1, 2)), np.array([1.0, 2.0])) == pytest.approx(
        (1 + 4) / 2 / 2
    )


def test_the_interval_has_its_worked_ends():
    # Means 1 and 5, standard errors 1 and 0, and half their distance is 2.
    assert interval([np.array([0.0, 2.0]), np.array([5.0, 5.0])]) == pytest.approx((1 - 2 - 2, 5 + 2))


def forecast_of(controller, task, logs, simulator=EXACT):
    rng = np.random.default_rng(0)
    identification = Identification(0.3, grounding=QUICK, members=1)
    return Forecast().of(
        controller, task, identification.posterior(Problem(task, simulator, logs), rng, Journal()), rng
    )


def test_the_forecast_covers_a_cost_that_only_the_reserved_logs_reveal():
    task, rng = make_task(cost=lambda s, a, n: n[:, 0] > 0.5), np.random.default_rng(0)
    gusty = Disturbed(EXACT, np.full(1, 0.2), rng)
    real_cost = run_episodes(task, gusty, Steady(0).act, task.start(rng, 4000)).costs.mean()
    low, high = forecast_of(Steady(0), task, wandering(gusty))["forecast"]["cost_interval"]
    assert 2 < low < real_cost < high < real_cost + 3
    calm = forecast_of(Steady(0), task, wandering())["forecast"]
    assert (calm["kind"], calm["cost_mean"], calm["cost_interval"]) == ("forecast", 0, (0, 0))


def test_the_forecast_for_a_clone_of_the_logged_controller_covers_the_logs_own_cost():
    task = make_task(
        cost=lambda s, a, n: np.abs(n - s)[:, 0] > 0.45, start=lambda rng, count: rng.uniform(-3, 3, (count, 1))
    )
    rng, slow = np.random.default_rng(0), PointSimulator(np.full(1, 0.5))
    logs = run_episodes(task, EXACT, lambda state: rng.normal(-0.3 * state, 0.02), task.start(rng, 200))
    (clone,) = Cloning((1.0,), 500, safe_only=False).clones(task, slow, logs, (8,), rng)
    low, high = forecast_of(clone.controller, task, logs, slow)["forecast"]["cost_interval"]
    assert low < logs.costs.mean() < high < low + 1.5
    assert not low < run_episodes(task, slow, clone.controller.act, task.start(rng, 200)).costs.mean() < high


def test_the_interval_widens_by_how_much_the_worlds_truly_differ():
    # Two worlds with means 1 and 5 and no sampling error within them: a variance of 8, and 4/3 for the mean.
    assert interval([np.array([1.0, 1, 5, 5])], worlds=2) == pytest.approx(3 + np.array([-2, 2]) * np.sqrt(8 + 4 / 3))


def test_advice_names_the_unknown_that_a_limit_follows():
    levels, terms = {"friction": np.linspace(-1, 1, 8), "delay": np.tile([-1.0, 1], 4)}, make_task().terms
    costs = np.broadcast_to(5 - 4 * levels["friction"][:, None, None], (8, 3, 1))
    (advice,) = decisive_unknowns(costs, levels, terms)
    assert "is 1 to 9 across what the logs allow, mostly with the friction: log some motion in which" in advice
    assert decisive_unknowns(0 * costs + 2, levels, terms) == []
