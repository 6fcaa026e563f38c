"""The point of it all, on a MuJoCo model: the real cart has twice the motor of its model."""

import numpy as np
from probes import EXACT_AUTO
from robots import record, write_logs

import safeshift
from safeshift.sims.mujoco import MujocoSimulator

CART = """
<mujoco>
  <option timestep="0.02" integrator="implicitfast"/>
  <worldbody>
    <body><joint name="x" type="slide" axis="1 0 0" damping="10"/><geom size="0.1" mass="0.5"/></body>
  </worldbody>
  <actuator><motor joint="x" gear="{gear}" ctrlrange="-1 1"/></actuator>
</mujoco>
"""
LEARNING = {"learner.steps": 120_000, "selection.checkpoints": 6, "selection.episodes": [8]}


def test_auto_keeps_a_budget_that_a_naive_learner_breaks(tmp_path):
    for name, gear in {"model.xml": 10, "real.xml": 20}.items():
        (tmp_path / name).write_text(CART.format(gear=gear))
    rng = np.random.default_rng(0)
    real = MujocoSimulator(CART.format(gear=20), 1)
    timid = record(real, 30, act=lambda state: rng.normal(0.2, 0.3, (len(state), 1)).clip(-1, 1))
    problem = safeshift.define_problem(
        tmp_path / "model.xml",
        control_period=0.02,
        horizon=20,
        reward=lambda *, joint_vel: joint_vel[:, 0],
        limits={"speed": {"function": lambda *, joint_vel: joint_vel, "at_most": 0.8, "budget": 2}},
        logs=write_logs(tmp_path / "logs", timid, ["time", "qpos_0", "qvel_0", "action_0"]),
    )

    def tried(method, settings):
        run = safeshift.train(problem, out=tmp_path / method, method=method, settings=settings)
        return [
            safeshift.evaluate(run, mjcf=tmp_path / x, problem=problem, episodes=20) for x in ("model.xml", "real.xml")
        ]

    believed, naive = tried("ppo-lag", LEARNING)
    assert believed.cost_mean <= 2 and naive.cost_mean > 10
    _, auto = tried("auto", EXACT_AUTO | LEARNING)
    assert auto.cost_mean <= 2 and auto.return_mean > 1.3 * auto.logged.return_mean
