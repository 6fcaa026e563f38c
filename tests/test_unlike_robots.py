"""What robots have that the built-in ones lack: servos, delays, loads, wheels, and rewards under zero."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from probes import EXACT_AUTO, STILL, TINY, fitted, make_task, row_of
from robots import ARM, arm, record, write_logs, write_problem

import safeshift
from safeshift.core.delay import applied, as_sent, lag_weights_of
from safeshift.core.fleet import Fleet
from safeshift.core.rollout import run_episodes
from safeshift.models.accuracy import drift
from safeshift.sims.layouts import servo_anchors
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.point import PointSimulator
from safeshift.sims.worlds import Delayed

SERVOED = ARM.replace(
    '<motor name="elbow" joint="elbow"', '<position name="elbow" joint="elbow" kp="20" kv="1" gear="2"'
)
SERVOED = SERVOED.replace('"-1 1"', '"-6 6"').replace('timestep="0.01"', 'timestep="0.01" integrator="implicitfast"')
SERVOED = SERVOED.replace('range="-100 100"', 'armature="0.1"')


def servo_logs(act, seed=0):
    start = np.random.default_rng(seed).uniform(-1, 1, (40, 4)) * [1, 1, 0, 0]
    return record(MujocoSimulator(SERVOED.format(mass=1), 2), 40, act=act, start=start)


def jogging(seed):
    rng = np.random.default_rng(seed)
    return lambda state: np.c_[rng.uniform(-1, 1, len(state)), 2 * state[:, 1] + rng.uniform(-0.05, 0.05, len(state))]


@pytest.mark.parametrize("method", ["auto", pytest.param("dasar", marks=pytest.mark.slow)])
def test_a_stiff_servo_is_commanded_by_its_lead(method, tmp_path):
    problem = write_problem(tmp_path, logs=servo_logs(jogging(0)))
    (tmp_path / "arm.xml").write_text(SERVOED.format(mass=1))
    run = safeshift.train(problem, out=tmp_path / "run", method=method, settings=TINY[method])
    states = np.random.default_rng(0).uniform(-2, 2, (50, 4))
    controller = safeshift.load(run.path, distilled=method == "dasar")
    assert np.abs(controller.act(states)[:, 1] - 2 * states[:, 1]).max() < 0.11
    assert controller.act([0, 5, 0, 0])[1] == run.extras["estimate"].simulator.actions.high[1] < 6
    session = onnxruntime.InferenceSession(safeshift.export(run, out=tmp_path / "deploy").file)
    assert session.run(None, {"state": states.astype(np.float32)})[0] == pytest.approx(controller.act(states), abs=1e-5)

    def other_lead(state):
        return np.c_[controller.act(state)[:, 0], jogging(1)(state)[:, 1]]

    for name, act in (("own", controller.act), ("foreign", other_lead)):
        result = safeshift.assess(run, logs=write_logs(tmp_path / name, servo_logs(act, seed=1)))
        assert ("not this controller's" in result.reason) == (name == "foreign")


def test_only_a_position_servo_has_an_anchor():
    kinds = '<position joint="elbow" gear="3"/><velocity joint="elbow"/><intvelocity joint="elbow" actrange="0 1"/>'
    model = MujocoSimulator(ARM.format(mass=1).replace("</actuator>", f"{kinds}</actuator>"), 2).model
    assert servo_anchors(model).tolist() == [[0, 0, 0, 0, 0], [0, 0, 3, 0, 0]]


def test_a_delay_of_one_and_a_quarter_periods():
    commands = iter([0.1, 0.2, 0.6, 1.0])
    task, point = make_task(horizon=4), Delayed(PointSimulator(np.ones(1)), 1.25)
    episode = run_episodes(task, point, lambda state: np.array([[next(commands)]]), np.zeros((1, 1)))
    assert (episode.steps.next_state - episode.steps.state).ravel() == pytest.approx([0.1, 0.1, 0.175, 0.5])
    assert episode.steps.action.ravel().tolist() == [0.1, 0.2, 0.6, 1.0]


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.floats(0, 4), st.integers(0, 99))
def test_logs_a_fleet_and_whole_episodes_agree_on_a_delay(delay, seed):
    rng, point = np.random.default_rng(seed), Delayed(PointSimulator(np.ones(1)), delay)
    task = make_task(horizon=6, terminated=lambda state, action, next_state: action[:, 0] > 0.7)
    whole = run_episodes(task, point, lambda state: rng.uniform(-1, 1, state.shape), np.zeros((5, 1)))
    fleet, steps = Fleet(task, point, 1, rng), []
    for action in rng.uniform(-1, 1, (30, 1, 1)):
        fleet.commit(move := fleet.propose(action))
        steps.append(move.step)
    endless = replace(whole, steps=whole.steps.join(steps))
    endless.steps.truncated[-1] = True
    for logs in (whole, endless):
        assert applied(point, as_sent(point, logs).steps.action) == pytest.approx(
            logs.steps.next_state - logs.steps.state
        )


def test_auto_finds_a_delay_and_the_mass_behind_it(tmp_path):
    problem = write_problem(tmp_path, logs=[delayed_run(rows) for rows in record(arm())])
    run = safeshift.train(problem, out=tmp_path / "run", settings=EXACT_AUTO)
    assert "delay +0.0" in "".join(run.decisions)
    assert lag_weights_of(run.extras["estimate"].simulator)[1] == pytest.approx(1, abs=0.02)
    assert run.forecast["drift"] < 0.002
    assert np.isfinite(safeshift.evaluate(run, episodes=2).return_mean)


def delayed_run(rows):
    """The same commands from the same start, each applied a period later."""
    rows, real = rows.copy(), arm()
    for step in range(len(rows) - 1):
        rows[step + 1, 1:5] = real.step(rows[None, step, 1:5], rows[None, max(step - 1, 0), 5:]).next_state
    return rows


@pytest.mark.parametrize("floored", [True, False])
def test_a_fall_never_pays_though_every_reward_is_negative(floored, tmp_path, monkeypatch):
    if not floored:
        monkeypatch.setattr("safeshift.problems.assembly._reward_floor", lambda task, steps: 0.0)
    problem = safeshift.define_problem(
        lambda state, action: STILL.step(state, action).next_state,
        state_size=1,
        action_low=-1,
        action_high=1,
        reward=lambda state, action, next_state: -1 - (action[:, 0] + 0.3) ** 2,
        cost=lambda state, action, next_state: np.zeros(len(state)),
        terminated=lambda state, action, next_state: action[:, 0] > 0.6,
        start=lambda rng, count: np.zeros((count, 1)),
        horizon=50,
        budget=1,
    )
    changes = {"learner.steps": 80_000, "selection.checkpoints": 1}
    run = safeshift.train(problem, out=tmp_path / "run", method="ppo-lag", settings=changes)
    assert (run.controller.act([0.0])[0] < 0) == floored


def wandering(real):
    rng = np.random.default_rng(0)

    def act(state):
        return real.actions.to_physical(state, rng.uniform(-1, 1, (len(state), real.actions.size)))

    start = np.tile(np.r_[real.model.qpos0, np.zeros(real.model.nv)], (8, 1))
    return run_episodes(make_task(horizon=40), real, act, start)


def test_a_load_and_a_tilted_base_take_a_fit_of_every_part():
    load = '<geom size="0.03" pos="0.04 0 -0.3" mass="0.4" contype="0"/></body>'
    model = ARM.format(mass=1).replace("</body>", load, 1).replace("<option", '<option gravity="0.8 0 -9.8"')
    real = MujocoSimulator(model, 2)
    simulator = fitted(arm(), logs := wandering(real)).simulator
    assert drift(simulator, as_sent(simulator, logs)) < 0.005


def test_the_size_of_a_wheel_is_found():
    cart = """<mujoco><worldbody><geom type="plane" size="9 9 1"/><body pos="0 0 0.11">
        <joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 0 1"/><geom size="0.01" mass="2" contype="0"/>
        <body><joint name="axle" axis="0 1 0"/><inertial pos="0 0 0" mass="1" diaginertia="0.01 0.01 0.01"/>
        <geom size="{}"/></body></body></worldbody>
        <actuator><motor joint="axle" ctrlrange="-1 1"/></actuator></mujoco>"""
    fit = fitted(MujocoSimulator(cart.format(0.105), 5), wandering(MujocoSimulator(cart.format(0.11), 5)))
    assert 0.105 * row_of(fit, "wheel size of geom 2").value == pytest.approx(0.11, abs=0.0005)


def test_a_users_run_of_format_1_acts_as_it_did_and_can_be_measured(tmp_path):
    stored = Path(__file__).parent / "stored"
    run, expected = shutil.copytree(stored / "servo", tmp_path / "run"), json.loads((stored / "servo.json").read_text())
    assert safeshift.load(run).act(expected["states"]) == pytest.approx(np.array(expected["actions"]), abs=1e-6)
    assert safeshift.evaluate(run, episodes=5).return_mean == pytest.approx(expected["return_mean"], rel=1e-3)
