"""A user's robots, logs and files, made from nothing."""

import numpy as np

from safeshift.core.layout import numbered
from safeshift.sims.mujoco import MujocoSimulator

PERIOD = 0.02
ARM = """
<mujoco>
  <option timestep="0.01"/>
  <worldbody>
    <body pos="0 0 1">
      <joint name="shoulder" axis="0 1 0" damping="0.05"/>
      <geom type="capsule" fromto="0 0 0 0 0 -0.4" size="0.03" mass="{mass}" contype="0"/>
      <body pos="0 0 -0.4">
        <joint name="elbow" axis="0 1 0" damping="0.05" range="-100 100"/>
        <geom type="capsule" fromto="0 0 0 0 0 -0.3" size="0.03" mass="0.5" contype="0"/>
      </body>
    </body>
  </worldbody>
  <actuator><motor name="shoulder" joint="shoulder" ctrlrange="-2 5"/><motor name="elbow" joint="elbow" ctrlrange="-1 1"/></actuator>
</mujoco>
"""  # noqa: E501
TASK = """
import numpy as np

def reward(state, action, next_state):
    return -np.cos(next_state[:, 0])

def cost(state, action, next_state):
    return {"speed": np.abs(next_state[:, 3]) > 6}
"""
PROBLEM = """
[simulator]
mjcf = "arm.xml"
control_period = 0.02

[task]
module = "task.py"
horizon = 20
budget = 5

[logs]
files = "logs/*.csv"
"""
HEADER = ["time", *numbered("qpos", 2), *numbered("qvel", 2), *numbered("action", 2)]


def arm(mass=1.0):
    return MujocoSimulator(ARM.format(mass=mass), 2)


def record(simulator, episodes=12, steps=20, seed=0, act=None, start=None):
    """(episodes, steps + 1, columns): the time, the state and the action."""
    rng, rows = np.random.default_rng(seed), []
    state = rng.normal(0, 0.3, (episodes, simulator.state_size)) if start is None else start
    for step in range(steps + 1):
        unit = rng.uniform(-1, 1, (len(state), simulator.actions.size))
        action = simulator.actions.to_physical(state, unit) if act is None else act(state)
        rows.append(np.c_[np.full(len(state), step * PERIOD), state, action])
        state = simulator.step(state, action).next_state
    return np.stack(rows, axis=1)


def csv_text(rows, header=HEADER):
    return "".join(",".join(map(str, row)) + "\n" for row in [header, *np.asarray(rows).tolist()])


def write_logs(folder, episodes, header=HEADER):
    folder.mkdir(parents=True, exist_ok=True)
    for number, rows in enumerate(episodes):
        (folder / f"{number:03}.csv").write_text(csv_text(rows, header))
    return folder / "*.csv"


def write_problem(folder, task=TASK, problem=PROBLEM, logs=None):
    """The model's upper arm is half as heavy again as the logged one."""
    write_logs(folder / "logs", record(arm()) if logs is None else logs)
    for name, text in {"arm.xml": ARM.format(mass=1.5), "task.py": task, "problem.toml": problem}.items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder / "problem.toml"
