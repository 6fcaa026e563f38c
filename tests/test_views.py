"""Angles and quaternions as networks see them, and what is inferred of a model's state."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from probes import TINY_GROUNDED
from robots import ARM, record, write_logs, write_problem

import safeshift
from safeshift.api.problems import Source
from safeshift.core.layout import numbered
from safeshift.core.views import View, quaternion_product
from safeshift.sims.layouts import layout_of, repeating_angles
from safeshift.sims.mjcf_file import read_mjcf
from safeshift.sims.mujoco import MujocoSimulator

VIEW = View(ignore=(0,), angles=(1,), quaternions=(3,))
TETRAHEDRON = "v 0 0 0\nv {0} 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
DRONE = {
    "model/drone.xml": '<mujoco><option timestep="0.003"/><include file="parts/body.xml"/></mujoco>',
    "model/parts/body.xml": """<mujoco>
      <compiler meshdir="../meshes"/>
      <asset><mesh name="hull" file="a/part.obj"/><mesh name="load" file="b/part.obj"/></asset>
      <worldbody><body name="hull"><freejoint/><geom type="mesh" mesh="hull" contype="0"/><site name="rotor"/>
        <body pos="0 0 -0.2"><joint name="hook" type="ball"/><geom type="mesh" mesh="load" contype="0"/></body>
      </body></worldbody>
      <actuator><general name="lift" site="rotor" gear="0 0 1 0 0 0" ctrlrange="1 9" dyntype="filter" dynprm=".05"/></actuator>
    </mujoco>""",  # noqa: E501
    "meshes/a/part.obj": TETRAHEDRON.format(0.1),
    "meshes/b/part.obj": TETRAHEDRON.format(0.2),
}


def states(seed):
    state = np.random.default_rng(seed).normal(size=(2, 5, 7))
    state[..., 3:] /= np.linalg.norm(state[..., 3:], axis=-1, keepdims=True)
    return state


def test_a_view_against_worked_numbers():
    seen = VIEW(np.array([9, np.pi / 6, 4, 0.6, 0, 0.8, 0]))
    np.testing.assert_allclose(seen, [4, 0.5, 0.75**0.5, 0, 0.48, 0, 0, 0, 0, 0.64, 0, 0])
    assert quaternion_product(np.eye(4)[1], np.eye(4)[2]).tolist() == [0, 0, 0, 1]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_one_pose_looks_the_same_however_it_is_written(seed):
    state, later = states(seed)
    rewritten = np.array([state, later]) * [1, 1, 1, -1, -1, -1, -1] + [7, 2 * np.pi, 0, 0, 0, 0, 0]
    np.testing.assert_allclose(VIEW(rewritten[0]), VIEW(state), atol=1e-12)
    np.testing.assert_allclose(VIEW.change(*rewritten), VIEW.change(state, later), atol=1e-12)
    np.testing.assert_allclose(VIEW.moved(state, VIEW.change(state, later)), later, atol=1e-12)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("", "", [0]),
        ('damping="0.05"/>', 'stiffness="1"/>', []),
        ('<motor name="shoulder"', '<position kp="1" name="shoulder"', []),
        ("</mujoco>", '<tendon><fixed><joint joint="shoulder" coef="1"/></fixed></tendon></mujoco>', []),
    ],
)
def test_an_angle_repeats_only_if_nothing_counts_its_turns(old, new, expected):
    assert repeating_angles(MujocoSimulator(ARM.format(mass=1).replace(old, new), 1).model) == expected


@pytest.fixture
def drone(tmp_path):
    for name, text in DRONE.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    simulator = read_mjcf(tmp_path / "model/drone.xml", 0.02)
    start = np.tile(np.r_[simulator.model.qpos0, np.zeros(10)], (12, 1))
    start[:, 11:20] = np.random.default_rng(0).normal(0, 0.5, (12, 9))
    header = ["time", *numbered("qpos", 11), *numbered("qvel", 9), "act_0", "action_0"]
    logs = write_logs(tmp_path / "logs", record(simulator, start=start), header)

    def define(cost=lambda s, a, n: n[:, 2] > 1):
        return safeshift.define_problem(
            tmp_path / "model/drone.xml",
            control_period=0.02,
            horizon=20,
            budget=1,
            logs=logs,
            reward=lambda s, a, n: n[:, 0] - s[:, 0],
            cost=cost,
        )

    return simulator, define


def test_a_model_with_includes_meshes_free_and_ball_joints_and_actuator_state(drone, tmp_path):
    simulator, define = drone
    layout = layout_of(simulator)
    assert (layout.groups, layout.quaternions) == ({"qpos": 11, "qvel": 9, "act": 1}, {3: 14, 7: 17})
    assert (layout.names[7], layout.names[-1], simulator.substeps) == ("hook qw", "lift activation", 7)
    assert simulator.control_period == pytest.approx(0.02)
    assert simulator.model.body_mass[2] == pytest.approx(2 * simulator.model.body_mass[1])

    problem = define()
    run = safeshift.train(problem, out=tmp_path / "run", method="grounded", settings=TINY_GROUNDED)
    for folder in ("model", "meshes"):
        (tmp_path / folder).rename(tmp_path / f"gone {folder}")
    assert safeshift.evaluate(run, episodes=2, problem=problem).measured_on == "simulator"
    state = run.extras["logged"][0]
    elsewhere = state * np.r_[1, 1, 1, -np.ones(8), np.ones(10)] + np.r_[40, -3, np.zeros(19)]
    assert run.controller.act(elsewhere) == run.controller.act(state) != run.controller.act(state + 0.1)
    assert safeshift.export(run, out=tmp_path / "out").largest_difference < 1e-5


@pytest.mark.parametrize(
    ("cost", "ignored"),
    [
        (lambda s, a, n: n[:, 2] > 1, (0, 1)),
        (lambda s, a, n: n[:, 1] > 30, (0,)),
        (lambda s, a, n: np.hypot(n[:, 0] - 3, n[:, 1] - 4) < 0.01, ()),
        (lambda s, a, n: {"post": abs(n[:, 1] - 70.123) < 1e-6}, (0,)),
        (lambda s, a, n: np.linalg.norm(n[:, :2] - [3, 4], axis=1) < 0.01, ()),
        (lambda s, a, n: np.linalg.norm((n - s)[:, :2], axis=1) > 1, (0, 1)),
        (lambda s, a, n: np.subtract(n, s)[:, 1] > 1, (0, 1)),
        (lambda s, a, n: n.T[2] > np.ones(n.shape[0]), (0, 1)),
        (lambda s, a, n: abs(n[:, 0] - s[:, 1] - 7) < 1e-6, ()),
        (lambda s, a, n: n[:, 0] * (n[:, 2] > 1e3) > 1, (1,)),
        (lambda s, a, n: np.full(len(n), n[n[:, 2] > 1e9, 0].sum() > 1), ()),
        (lambda s, a, n: np.array([math.hypot(x - 3, y - 4) < 0.01 for x, y in n[:, :2]]), ()),
        (lambda s, a, n: np.array([row[2] > 30 and row[1] == 7 for row in n]), (0,)),
        (lambda s, a, n: np.array([float(x) == 3 for x in n[:, 0]]), ()),
    ],
)
def test_a_policy_sees_its_place_if_a_hazard_lies_far_from_the_logs(drone, cost, ignored):
    source = Source.of(drone[1](cost))
    task = source.assembled(source.files(), None).problem.task
    assert (task.policy_view.ignore, task.dynamics_view.ignore) == (ignored, (0, 1))


@pytest.mark.parametrize(
    ("thing", "ignored"),
    [
        ('<geom type="plane" size="0 0 1" pos="0 0 -99"/>', (0, 1)),
        ('<geom size="0.05" pos="40 30 0" contype="0" conaffinity="0"/>', (0, 1)),
        ('<geom size="0.05" pos="40 30 0"/>', ()),
    ],
)
def test_a_policy_sees_its_place_if_it_could_hit_something(drone, tmp_path, thing, ignored):
    file = tmp_path / "model/drone.xml"
    file.write_text(file.read_text().replace("</mujoco>", f"<worldbody>{thing}</worldbody></mujoco>"))
    source = Source.of(drone[1]())
    assert source.assembled(source.files(), None).problem.task.policy_view.ignore == ignored


@pytest.mark.parametrize(("limit", "angles"), [(np.inf, (0,)), (100, ())])
def test_a_policy_counts_turns_if_many_of_them_cost(tmp_path, limit, angles):
    task = f"def reward(s, a, n): return n[:, 2]\ndef cost(s, a, n): return abs(n[:, 0]) > float('{limit}')"
    source = Source.of(write_problem(tmp_path, task))
    assert source.assembled(source.files(), None).problem.task.policy_view.angles == angles
