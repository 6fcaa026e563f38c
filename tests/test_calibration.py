"""Fitting physical parameters, and deciding whether to keep the fit."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from probes import make_task

from safeshift.core.journal import Journal
from safeshift.core.rollout import run_episodes
from safeshift.methods.sim_to_real.auto import Auto
from safeshift.methods.sim_to_real.calibrated import Calibrating
from safeshift.methods.sim_to_real.split import Split
from safeshift.models.accuracy import drift
from safeshift.sims.calibration import Calibration
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.parameters import changed, parameters_of
from safeshift.tasks.catalogue import benchmark
from safeshift.tasks.datasets import record_logs

HOPPER = benchmark("hopper")
QUICK = Calibration(steps=150, shortlist=2)
ARM = """
<mujoco><option timestep="0.005"/><worldbody>
  <body name="upper"><joint name="shoulder" axis="0 1 0" damping="{damping}" armature="{armature}"/>
    <geom type="capsule" fromto="0 0 0 0 0 -0.3" size="0.03" contype="0"/>
    <body name="lower" pos="0 0 {length}"><joint name="elbow" axis="0 1 0" stiffness="{stiffness}"/>
      <geom type="capsule" fromto="0 0 0 0 0 -0.3" size="0.03" contype="0" density="{density}"/>
    </body></body></worldbody>
  <actuator><position joint="shoulder" kp="{kp}" ctrlrange="-1 2"/><motor joint="elbow" ctrlrange="-1 1"/></actuator>
</mujoco>"""


def arm(**changes):
    usual = {"damping": 0.2, "armature": 0.02, "length": -0.3, "stiffness": 0, "density": 1000, "kp": 5}
    return MujocoSimulator(ARM.format(**usual | changes), 4)


@cache
def hopper_split():
    return Split.of(record_logs(HOPPER.task(), HOPPER.real_system(), 10), 0.1, np.random.default_rng(0))


def described(changes):
    return [parameter.describe(change) for parameter, change in changes.items()]


@pytest.mark.parametrize(
    ("gap", "level", "expected"),
    [("gravity", 2, "gravity x 0.5"), ("friction", 0.5, "friction x 2"), ("density", 2, "mass x 0.5")],
)
def test_a_scaled_quantity_is_found_and_nothing_else(gap, level, expected):
    fit = Calibrating(HOPPER.simulator({gap: level}), {}, []).further(
        QUICK, hopper_split(), 0.5, np.random.default_rng(0), Journal()
    )
    assert described(fit.changes) == [expected]
    assert drift(fit.simulator, hopper_split().reserved) < 0.002
    assert fit.decisions[0].startswith(f"Calibrated ({expected}), which cut held-out drift")


@pytest.mark.parametrize(
    ("truth", "expected"),
    [
        ({"damping": 0}, "damping of shoulder -0.2"),
        ({"armature": 0.05}, "armature of shoulder +0.03"),
        ({"length": -0.33}, "link offset of lower x 1.1"),
        ({"stiffness": 0.5}, "stiffness of elbow +0.5"),
        ({"density": 1500}, "mass of lower x 1.5"),
        ({"kp": 10}, "gain of actuator 0 x 2"),
    ],
)
def test_one_part_of_an_arm_is_found(truth, expected):
    rng, real = np.random.default_rng(0), arm(**truth)
    task = make_task(start=lambda rng, count: rng.normal(0, 1, (count, 4)))
    logs = run_episodes(task, real, lambda state: rng.uniform(-1, 1, (len(state), 2)), task.start(rng, 10))
    assert described(QUICK.fit(arm(), logs.steps, rng)) == [expected]


def test_a_right_simulator_is_left_alone():
    assert QUICK.fit(HOPPER.real_system(), hopper_split().fitting.steps, np.random.default_rng(0)) == {}


def test_a_fit_that_ends_on_a_bound_is_not_physical():
    changes = QUICK.fit(HOPPER.simulator({"gravity": 30}), hopper_split().fitting.steps, np.random.default_rng(0))
    assert all(parameter.limits[0] <= change <= parameter.limits[1] for parameter, change in changes.items())
    gravity = parameters_of(HOPPER.real_system().model)[0]
    assert gravity.allows(np.log(0.1))
    assert not gravity.allows(gravity.limits[0])
    assert gravity.allows(changes.get(gravity, 0))


@pytest.mark.parametrize("robot", ["cheetah", "hopper", "walker", "ant"])
def test_any_changes_within_the_bounds_give_a_physical_model(robot):
    real, rng = benchmark(robot).real_system(), np.random.default_rng(0)
    for _ in range(5):
        model = changed(real, {part: rng.uniform(*part.limits) for part in parameters_of(real.model)}).model
        assert (model.body_mass[1:] > 0).all()
        assert (2 * model.body_inertia.max(axis=1) <= model.body_inertia.sum(axis=1) + 1e-12).all()
        assert min(model.dof_damping.min(), model.dof_armature.min(), model.jnt_stiffness.min()) >= 0
        assert not model.dof_damping[:3].any()


def test_auto_does_not_take_a_slightly_wrong_simulator_for_a_right_one():
    fit = Auto(calibration=QUICK).calibrate(
        HOPPER.simulator({"gravity": 1.01}), hopper_split(), np.random.default_rng(0), Journal()
    )
    assert described(fit.changes) == ["gravity x 0.99"]


def test_auto_refuses_a_fit_that_only_mimics_a_motor_curve():
    fit = Auto(calibration=QUICK).calibrate(
        HOPPER.simulator({"actuator": 2}), hopper_split(), np.random.default_rng(0), Journal()
    )
    assert fit.changes == {}
    assert fit.decisions[0].startswith("Did not calibrate")


@pytest.mark.slow
def test_auto_finds_the_link_and_gravity_behind_a_motor_curve():
    auto = Auto(calibration=replace(QUICK, most_parameters=3))
    fit = auto.calibrate(HOPPER.simulator({"mixed": 2}), hopper_split(), np.random.default_rng(0), Journal())
    factors = {parameter.name: np.exp(change) for parameter, change in fit.changes.items()}
    assert factors["link offset of leg"] == pytest.approx(1 / 1.12, rel=0.01)
    assert factors["gravity"] == pytest.approx(1 / 1.3, rel=0.05)
