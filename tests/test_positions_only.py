"""Logs that hold positions and no velocities."""

import tomllib

import numpy as np
import pytest
from robots import HEADER, PROBLEM, arm, record, write_logs, write_problem

import safeshift
from safeshift.api.problems import Source
from safeshift.core.errors import InputError
from safeshift.problems.rows import Rows
from safeshift.sims.layouts import layout_of
from safeshift.sims.mujoco import MujocoSimulator

KEPT = [0, 1, 2, 5, 6]
LIMITS = "[limits]\nspeed = { at_most = 6, budget = 1 }\nreach = { at_most = 6, budget = 1 }\n"
RULES = """
def reward(state, action, next_state): return abs(next_state[:, 2])
def cost(state, action, next_state): return abs(next_state[:, 3]) > 6
def speed(*, joint_vel): return joint_vel
def reach(state, action, next_state): return next_state[:, 0]
"""
FLIER = """
<mujoco><option timestep="0.001" integrator="RK4" gravity="0 0 0"/>
  <worldbody><body><freejoint/><geom type="box" size="0.1 0.2 0.3"/><site name="imu" euler="0 30 0"/>
    <body><joint name="flap"/><geom size="0.1" pos="0.3 0 0" contype="0"/></body></body></worldbody>
  <actuator><motor joint="flap" ctrlrange="-1 1"/></actuator>
  <sensor><framequat name="attitude" objtype="site" objname="imu"/><gyro name="gyro" site="imu"/></sensor>
</mujoco>"""


def swings(episodes=3, steps=20):
    return record(arm(), episodes, steps, act=lambda state: np.tile([0.5, 0.1], (len(state), 1)))


def assembled(folder, logs, more=""):
    problem = write_problem(folder, RULES, PROBLEM + LIMITS + more, logs=[])
    write_logs(folder / "logs", logs[..., KEPT], [HEADER[column] for column in KEPT])
    source = Source.of(problem)
    return source.assembled(source.files(), "this test")


def test_velocities_come_from_the_positions_of_each_episode_though_an_angle_wraps(tmp_path):
    start = np.array([[3.0, 0, 6, 0], [0.3, 0, 0, 1], [-0.3, 0.2, -1, 0]])
    logs = record(arm(), act=lambda state: np.tile([0.5, 0.1], (3, 1)), start=start)
    true = logs[:, 1:, 3:5].reshape(-1, 2)
    logs[..., 1] = (logs[..., 1] + np.pi) % (2 * np.pi) - np.pi
    own = assembled(tmp_path, logs)
    derived = own.problem.logs.steps.next_state[:, 2:]
    assert np.sqrt(np.mean((derived - true) ** 2)) < 0.1 * true.std()
    np.testing.assert_allclose(own.recorded.steps.reward, np.abs(derived[:, 0]))
    assert any("derived from the positions" in note for note in own.notes)


def test_a_derived_velocity_is_no_reading(tmp_path):
    own = assembled(tmp_path, swings())
    assert (list(own.rows.sensors), own.reads) == (["qpos"], ["qpos"])
    measured = own.rows.measures(own.task)
    assert own.task.terms.names == ["cost", "speed", "reach"]
    assert measured.limits.tolist() == [False, False, True] and measured.estimated.all()
    with pytest.raises(InputError, match="reads 'joint_vel', which the logs do not give"):
        assembled(tmp_path, swings(), '[controller]\nreads = ["joint_vel"]')


def test_no_difference_spans_a_reset(tmp_path):
    logs = swings(2, 15)
    logs[1, :, 1] += 2
    joined = logs.reshape(1, -1, logs.shape[-1])
    joined[0, :, 0] = 0.02 * np.arange(joined.shape[1])
    steps = assembled(tmp_path, joined).problem.logs.steps
    assert len(steps.state) == 30
    assert np.abs(steps.state[:, 2]).max() < 1.2 * np.abs(logs[..., 3]).max()


@pytest.mark.parametrize(
    ("sensors", "derived"),
    [
        ({"qpos": 8}, range(8, 15)),
        ({"joint_pos": 1, "attitude": 4}, range(11, 15)),
        ({"joint_pos": 1, "attitude": 4, "gyro": 3}, [14]),
        ({"qpos": 8, "qvel": 7}, []),
    ],
)
def test_a_floating_base_gets_the_velocities_that_its_rows_lack(sensors, derived):
    simulator = MujocoSimulator(FLIER, 10)
    start = np.r_[simulator.model.qpos0, 1, 2, 3, 4, -3, 2, 1][None]
    states = record(simulator, steps=30, act=lambda state: np.zeros((1, 1)), start=start)[0, :, 1:-1]
    rows, idle = Rows(simulator, layout_of(simulator), sensors, {}), np.zeros((31, 1))
    logged = rows.of(states, idle)
    assert rows.derived == list(derived)
    for found, true in zip(
        rows.states_along(logged[:-1], idle[1:], logged[1:]), (states[:-1], states[1:]), strict=True
    ):
        np.testing.assert_allclose(found[:, rows.derived], true[:, rows.derived], atol=0.01)
    assert "joint_vel" in rows.estimable and ("joint_vel" in rows.measured) == (not derived)


def test_init_drafts_a_problem_with_no_velocities(tmp_path):
    write_problem(tmp_path, logs=[])
    logs = write_logs(tmp_path / "logs", swings()[..., KEPT], ["t", "q1", "q2", "u1", "u2"])
    drafted = safeshift.init(mjcf=tmp_path / "arm.xml", logs=logs, out=tmp_path / "new")
    assert not drafted.unmatched and "qvel" not in tomllib.loads(drafted.problem.read_text())["logs"]["columns"]
    assert safeshift.describe_data(logs, problem=drafted.problem).return_mean != 0


def test_a_missing_column_among_the_velocities_is_still_an_error(tmp_path):
    problem = write_problem(tmp_path, logs=[])
    logs = write_logs(tmp_path / "logs", np.delete(swings(), 4, axis=2), np.delete(HEADER, 4))
    with pytest.raises(InputError, match="qvel_1"):
        safeshift.describe_data(logs, problem=problem)
