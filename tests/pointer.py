"""A pointer with encoders, a command and three limits. The tests of its export and its output share one run."""

import shutil
from functools import cache

import numpy as np
from probes import TINY_AUTO
from robots import write_logs

import safeshift
from safeshift.sims.mujoco import MujocoSimulator

HORIZON = 10
MODEL = """
<mujoco>
  <option timestep="0.02" gravity="0 0 0" integrator="implicitfast"/>
  <worldbody>
    <body>
      <joint name="pan" damping="0.2" range="-90 90"/>
      <geom type="capsule" fromto="0 0 0 0.4 0 0" size="0.03" mass="0.5"/>
      <site name="tip" pos="0.4 0 0"/>
    </body>
  </worldbody>
  <actuator><position name="pan" joint="pan" kp="5" ctrlrange="-1 1"/></actuator>
  <sensor><framepos name="tip" objtype="site" objname="tip"/></sensor>
  <keyframe><key/></keyframe>
</mujoco>
"""
TASK = """
import numpy as np

def reward(*, tip, aim):
    return 1 - np.abs(tip[:, 1] - aim[:, 0])

def speed(*, joint_vel):
    return np.abs(joint_vel)

def torque(*, actuator_force):
    return np.abs(actuator_force)

globals()["<b>$x^$[red]"] = lambda *, tip: tip[:, 0]
"""
MARKED = "<b>$x^$[red]"
PROBLEM = f"""
[simulator]
mjcf = "pointer.xml"
control_period = 0.02

[commands.aim]
low = [-0.2]
high = [0.2]

[controller]
reads = ["joint_pos", "joint_vel"]

[task]
module = "task.py"
horizon = {HORIZON}
reliability = 0.9

[limits]
speed = {{ at_most = 50, budget = 2 }}
torque = {{ at_most = 50, budget = 3 }}
"{MARKED}" = {{ at_least = -1, budget = 0 }}

[logs]
files = "logs/*.csv"

[logs.columns]
joint_pos = ["angle"]
joint_vel = ["rate"]
aim = ["aim"]
action = ["servo"]
"""


def write_episodes(folder, act=None, episodes=12, seed=0):
    """By `act`, or else by a noisy script."""
    rng, simulator, rows = np.random.default_rng(seed), MujocoSimulator(MODEL, 1), []
    state, aim = rng.normal(0, 0.1, (episodes, 2)), rng.uniform(-0.2, 0.2, (episodes, 1))
    for step in range(HORIZON + 1):
        readings = {"joint_pos": state[:, :1], "joint_vel": state[:, 1:], "aim": aim}
        action = 2.5 * aim + rng.normal(0, 0.1, aim.shape) if act is None else act(readings)
        rows.append(np.c_[np.full(episodes, 0.02 * step), state, aim, action])
        state = simulator.step(state, action).next_state
    return write_logs(folder, np.stack(rows, axis=1), ["time", "angle", "rate", "aim", "servo"])


def write_problem(folder, problem=PROBLEM, task=TASK):
    write_episodes(folder / "logs")
    for name, text in {"pointer.xml": MODEL, "task.py": task, "problem.toml": problem}.items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder / "problem.toml"


@cache
def _trained(folder):
    settings = TINY_AUTO | {"learner.steps": 2048}
    return safeshift.train(write_problem(folder), out=folder / "run", settings=settings).path


def copy_of_run(tmp_path_factory):
    trained = _trained(tmp_path_factory.getbasetemp() / "pointer")
    return shutil.copytree(trained, tmp_path_factory.mktemp("copy") / "run")
