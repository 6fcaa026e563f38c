"""The posterior finds what the logs show, and leaves open what they do not."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from probes import fitted, make_task, row_of

from safeshift.core.delay import as_sent
from safeshift.core.episodes import Episodes
from safeshift.core.journal import Journal
from safeshift.core.problem import Problem
from safeshift.core.rollout import run_episodes
from safeshift.identify.candidates import Candidates
from safeshift.identify.estimation import relevance
from safeshift.identify.fitting import ParameterFit
from safeshift.identify.identification import Identification
from safeshift.identify.replay import Measurements
from safeshift.identify.states import States
from safeshift.models.accuracy import drift
from safeshift.sims.actuation import Actuation
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.tasks.catalogue import benchmark
from safeshift.tasks.datasets import record_logs

HOPPER = benchmark("hopper")
ARM = """
<mujoco><option timestep="0.01" integrator="implicitfast"/><worldbody>
  <body name="upper"><joint name="shoulder" axis="0 1 0" damping="{damping}" armature="{armature}"/>
    <geom type="capsule" fromto="0 0 0 0 0 -0.3" size="0.03" contype="0"/>
    <body name="lower" pos="0 0 {length}"><joint name="elbow" axis="0 1 0" stiffness="{stiffness}"/>
      <geom type="capsule" fromto="0 0 0 0 0 -0.3" size="0.03" contype="0" density="{density}"/>
    </body></body></worldbody>
  <actuator><position name="servo" joint="shoulder" kp="{kp}" ctrlrange="-1 2"/>
    <motor name="motor" joint="elbow" ctrlrange="-1 1" forcerange="-{torque} {torque}"/></actuator>
</mujoco>"""
USUAL = {"damping": 0.2, "armature": 0.02, "length": -0.3, "stiffness": 0, "density": 1000, "kp": 5}


def arm(torque=2, **changes):
    return MujocoSimulator(ARM.format(torque=torque, **USUAL | changes), 2)


def logs_of(real):
    rng, task = np.random.default_rng(0), make_task(start=lambda rng, count: rng.normal(0, 0.7, (count, 4)), horizon=40)
    return run_episodes(task, real, lambda state: rng.uniform(-1, 1, (len(state), 2)), task.start(rng, 10))


def as_read(logs, real, sensors, noise=1e-4):
    """With the readings of `sensors`, and nothing else of the state."""
    measurements, steps = Measurements.of(real, sensors), as_sent(real, logs).steps
    after = np.random.default_rng(1).normal(measurements.read(real, steps.next_state, steps.action), noise)
    before = np.where(logs.clocks[:, None], np.roll(after, 1, axis=0), measurements.read(real, *steps[:2]))
    state, next_state = (x * measurements.measured for x in (steps.state, steps.next_state))
    return Episodes(logs.steps._replace(state=state, next_state=next_state, readings=before, next_readings=after))


@cache
def hopper_logs():
    return record_logs(HOPPER.task(), HOPPER.real_system(), 10)


@pytest.mark.parametrize(
    ("gap", "level", "name", "value"),
    [
        ("gravity", 2, "gravity", 9.81),
        pytest.param("gravity", 1.01, "gravity", 9.81, marks=pytest.mark.slow),
        pytest.param("friction", 0.5, "friction", 2, marks=pytest.mark.slow),
    ],
)
def test_what_is_wrong_with_a_hopper_is_found(gap, level, name, value):
    fit = fitted(HOPPER.simulator({gap: level}), hopper_logs())
    assert row_of(fit, name).value == pytest.approx(value, rel=0.003)
    assert drift(fit.simulator, as_sent(fit.simulator, hopper_logs())) < 0.002


@pytest.mark.parametrize(
    ("truth", "name", "value"),
    [
        pytest.param({"armature": 0.6}, "armature of shoulder", 0.6, marks=pytest.mark.slow),
        ({"stiffness": 0.5}, "stiffness of elbow", 0.5),
        ({"kp": 10}, "gain of servo", 2),
        ({"torque": 0.6}, "force limit", 0.3),
    ],
)
def test_one_fault_of_an_arm_is_found(truth, name, value):
    real = arm(**truth)
    fit = fitted(arm(), logs := logs_of(real), total_mass=real.model.body_mass.sum())
    assert row_of(fit, name).value == pytest.approx(value, rel=0.1)
    assert drift(fit.simulator, as_sent(fit.simulator, logs)) < 0.01 < drift(arm(), logs)


@pytest.mark.parametrize(
    ("field", "truth", "name"),
    [("delay", [0.11], "delay"), ("dead_band", [0, 0.1], "dead band of motor")],
)
def test_what_happens_to_a_command_is_found(field, truth, name):
    real = arm().overriding({f"actuation.{field}": np.array(truth)})
    assert row_of(fitted(arm(), logs_of(real)), name).value == pytest.approx(truth[-1], rel=0.05)


def test_a_right_simulator_is_left_alone():
    fit = fitted(arm(), logs_of(arm()))
    assert np.abs(fit.changes).max() < 1e-3
    assert fit.summary == "no clear change"


def test_the_scale_is_open_until_torque_is_logged_or_the_robot_is_weighed():
    fields = ("body_mass", "body_inertia", "dof_damping", "dof_armature", "actuator_gainprm", "actuator_biasprm")
    real = arm().overriding({field: 1.15 * arm().value(field) for field in fields})
    mass, positions = real.model.body_mass.sum(), {"joint_pos": 2}

    def fit_to(sensors, total_mass=None):
        return fitted(arm(), as_read(logs_of(real), real, sensors), sensors, total_mass)

    unknown, logged, weighed = fit_to(positions), fit_to(positions | {"actuator_force": 2}), fit_to(positions, mass)
    assert np.ptp(row_of(unknown, "gain of servo").interval) > 0.15
    assert row_of(logged, "gain of servo").interval == pytest.approx((1.15, 1.15), abs=0.02)
    assert [weighed.candidates.mass(draw) for draw in weighed.draws] == pytest.approx([mass] * 400, rel=0.05)
    assert ["weigh the robot" in " ".join(fit.advice) for fit in (unknown, logged, weighed)] == [True, False, False]


def test_gears_that_dwarf_the_links_do_not_drag_the_scale_with_them():
    real = arm(armature=2, damping=5)
    fit = fitted(arm(armature=0, damping=0), logs_of(real))
    low, high = row_of(fit, "gain of servo").interval
    assert 0.6 < low < 1 < high < 1.6


def test_a_force_limit_that_the_logs_never_reach_is_open_only_above_what_they_show():
    fit = fitted(arm(torque=1.1), logs_of(arm(torque=1.1)))
    limit = row_of(fit, "force limit")
    assert not limit.determined and "force limit" in " ".join(fit.advice)
    assert 0.88 < limit.interval[0] <= 1 and limit.interval[1] > 1.25
    worlds = np.exp(fit.levels(fit.spanning(2, np.random.default_rng(0)))["force limit"])
    assert worlds.min() > 0.88 and worlds.max() > 1.1


def test_a_quadruped_knows_its_height_and_speed_from_its_onboard_logs():
    source = benchmark("quadruped")
    task, real = replace(source.task(), horizon=80), source.real_system()
    rng, home = np.random.default_rng(0), real.model.key("home").qpos[7:]
    sway = iter(0.25 * np.sin(np.arange(80)[:, None] * 0.3 + np.arange(12)))
    truth = run_episodes(task, real, lambda seen: np.tile(home + next(sway), (len(seen), 1)), task.start(rng, 3))
    logs = as_read(truth, real, source.logged)
    logs.steps.state[:, 2] = 0.3
    estimate = States.of(real, Measurements.of(real, source.logged), logs).filtered.steps.state
    errors, late = estimate - truth.steps.state, truth.clocks > 25
    assert np.abs(errors[late, 2]).mean() < 0.004
    assert errors[late, 19:22].std() < 0.25 * truth.steps.state[late, 19:22].std()


def test_any_changes_within_the_bounds_give_a_physical_model():
    candidates, rng = Candidates.of(HOPPER.real_system(), hopper_logs(), {}, ()), np.random.default_rng(0)
    prior = candidates.prior[0]
    for _ in range(10):
        model = candidates.simulator(rng.uniform(prior.low, prior.high)).model
        assert (model.body_mass[1:] > 0).all()
        assert (2 * model.body_inertia.max(axis=1) <= model.body_inertia.sum(axis=1) * (1 + 1e-12)).all()
        assert min(model.dof_damping.min(), model.dof_armature.min(), model.jnt_stiffness.min()) > -1e-9
        assert not model.dof_damping[:3].any()


def test_a_delay_shares_each_substep_between_two_commands():
    late = replace(Actuation.ideal(1), delay=np.array([0.025]))
    np.testing.assert_allclose(late.weights(0.02, 2), [[0, 0.5, 0.5], [0, 1, 0]], atol=1e-9)


def test_only_a_cause_that_the_logs_call_for_gets_a_wider_prior():
    variances = relevance(np.diag([100.0, 100.0]), np.array([300.0, 1.0]), np.full(2, 0.01), np.full(2, 0.01))
    assert variances[0] > 1 and variances[1] == 0.01


def test_the_fit_never_sees_the_reserved_episodes():
    def changes(logs):
        identification = Identification(calibration=ParameterFit(steps=100, rounds=1))
        posterior = identification.physical(Problem(make_task(), arm(), logs), np.random.default_rng(0), Journal())
        return posterior.fitted.changes, posterior.split.parts == 0

    usual, reserved = changes(logs := logs_of(arm(kp=7)))
    jolted = Episodes(logs.steps._replace(next_state=logs.steps.next_state + reserved[:, None]))
    assert usual.any() and (changes(jolted)[0] == usual).all()
