"""One controller that takes its speed limit as a command, against one for each limit. Appends a record for each.

    python benchmarks/speed_limit.py RECORDS.jsonl --seed 0

A trolley with a swinging load earns its speed, and the limit is on the speed of the load, so a start that makes the
load swing breaks it. All train with `auto` from the same logs, and are measured in the same model.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from measure import append

import safeshift
from safeshift.sims.mujoco import MujocoSimulator

LIMITS, BUDGET, HORIZON, PERIOD, EPISODES = (0.6, 0.9, 1.2, 1.5, 1.8), 3, 100, 0.04, 400
MODEL = """
<mujoco>
  <option timestep="0.02" integrator="implicitfast"/>
  <default><geom contype="0" conaffinity="0"/></default>
  <worldbody>
    <body>
      <joint name="rail" type="slide" axis="1 0 0" damping="4"/>
      <geom type="box" size="0.1 0.1 0.05" mass="3"/>
      <body>
        <joint name="swing" axis="0 1 0" damping="0.02"/>
        <geom pos="0 0 -0.5" size="0.05" mass="1"/>
        <site name="load" pos="0 0 -0.5"/>
      </body>
    </body>
  </worldbody>
  <actuator><motor name="drive" joint="rail" ctrlrange="-20 20"/></actuator>
  <sensor><framelinvel name="load_vel" objtype="site" objname="load"/></sensor>
</mujoco>
"""
SYSTEM = MujocoSimulator(MODEL, 2)


def reward(*, joint_vel):
    return joint_vel[:, 0]


def speed(*, load_vel):
    return np.linalg.norm(load_vel, axis=1)


def episodes(act, count, rng):
    """States (steps + 1, count, 4), actions, and each episode's return and speeds."""
    states, actions, speeds = [rng.normal(0, 0.03, (count, 4))], [], []
    for _ in range(HORIZON):
        actions.append(np.clip(act(states[-1]), -20, 20))
        states.append(SYSTEM.step(states[-1], actions[-1]).next_state)
        speeds.append(speed(**SYSTEM.read(["load_vel"], states[-1], actions[-1])))
    return np.array(states), np.array([*actions, actions[-1]]), np.array(speeds)


def write_logs(file, rng, count=100):
    """An operator drives toward a speed of their own choice, with no regard for the swing."""
    wanted = rng.uniform(0.3, 2, (count, 1))
    states, actions, _ = episodes(lambda x: rng.normal(4 * wanted + 6 * (wanted - x[:, 2:3]), 1.5), count, rng)
    episode, time = np.meshgrid(np.arange(count), PERIOD * np.arange(HORIZON + 1))
    table = np.dstack([episode, time, states, actions]).swapaxes(0, 1).reshape(-1, 7)
    np.savetxt(file, table, "%.8g", ",", header="episode,time,qpos_0,qpos_1,qvel_0,qvel_1,action_0", comments="")


def trained(folder, threshold, seed):
    problem = safeshift.define_problem(
        folder / "trolley.xml",
        control_period=PERIOD,
        horizon=HORIZON,
        reward=reward,
        limits={"speed": {"function": speed, "at_most": threshold, "budget": BUDGET}},
        commands={"top_speed": {"low": LIMITS[0], "high": LIMITS[-1]}} if threshold == "top_speed" else None,
        logs=folder / "logs.csv",
    )
    return safeshift.train(problem, out=folder / f"run-{threshold}", seed=seed).controller


def measured(act, limit):
    states, _, speeds = episodes(act, EPISODES, np.random.default_rng(1))
    return {"return": states[1:, :, 2].sum(axis=0).mean(), "cost": (speeds > limit).sum(axis=0).mean()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("records", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch)).joinpath("trolley.xml").write_text(MODEL)
        write_logs(folder / "logs.csv", np.random.default_rng(given.seed))
        commanded = trained(folder, "top_speed", given.seed)
        for limit in LIMITS:
            commanded.reset()
            ours = measured(
                lambda x, top=limit: commanded.act({"qpos": x[:, :2], "qvel": x[:, 2:], "top_speed": top}), limit
            )
            fixed = measured(trained(folder, limit, given.seed).act, limit)
            append(
                given.records, {"limit": limit, "budget": BUDGET, "seed": given.seed, "commanded": ours, "fixed": fixed}
            )
