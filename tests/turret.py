"""The pointer on a longer job: its aim changes, its drive logs its torque, and its top speed is a command."""

import shutil
from functools import cache

import numpy as np
import pointer
import polars as pl
from probes import TINY

import safeshift
from safeshift.sims.mujoco import MujocoSimulator

HORIZON, EVERY = 40, 20
MODEL = pointer.MODEL.replace("</sensor>", '<accelerometer name="shock" site="tip"/></sensor>')
REAL = MujocoSimulator(MODEL.replace('mass="0.5"', 'mass="0.6"'), 1)
TASK = """
import numpy as np

def reward(*, tip, aim):
    return 1 - np.abs(tip[:, 1] - aim[:, 0])

def speed(*, joint_vel):
    return np.abs(joint_vel)

def torque(*, actuator_force):
    return np.abs(actuator_force)

def jolt(*, action, last_action):
    return np.abs(action - last_action)

def shaking(*, shock):
    return np.abs(shock)

def asked(*, aim):
    return aim
"""
LIMITS = """
speed = { at_most = "top_speed", budget = 2 }
torque = { at_most = 8, budget = 0 }
"""
PROBLEM = f"""
[simulator]
mjcf = "turret.xml"
control_period = 0.02

[commands.aim]
low = [-0.2]
high = [0.2]
every = {EVERY}

[commands.top_speed]
low = [20]
high = [30]

[controller]
reads = ["joint_pos", "joint_vel"]

[task]
module = "task.py"
horizon = {HORIZON}
reliability = 0.9

[limits]{LIMITS}
[logs]
files = "logs.parquet"

[logs.columns]
joint_pos = ["angle"]
joint_vel = ["rate"]
actuator_force = ["effort"]
action = ["servo"]
"""
# With no tachometer, the logs do not hold the whole state.
ENCODER_ONLY = (
    PROBLEM.replace('joint_vel = ["rate"]\n', "")
    .replace(', "joint_vel"]', "]")
    .replace('speed = { at_most = "top_speed", budget = 2 }', "jolt = { at_most = 5, budget = 2 }")
)
NOISE = {"angle": 0.001, "rate": 0.01, "effort": 0.01}


def episodes(act=None, count=32, seed=1, aims=(-0.2, 0.2), noise=1.0):
    """A table of the real turret under `act(readings, step)`, or else under a noisy script."""
    rng, rows = np.random.default_rng(seed), []
    state, top_speed = rng.normal(0, 0.1, (count, 2)), rng.uniform(20, 30, (count, 1))
    action = state[:, :1]
    for step in range(HORIZON + 1):
        if step % EVERY == 0:
            aim = rng.uniform(*aims, (count, 1))
        effort = REAL.read(["actuator_force"], state, action)["actuator_force"]
        read = np.c_[state, effort] + noise * rng.normal(0, list(NOISE.values()), (count, 3))
        readings = {"joint_pos": read[:, :1], "joint_vel": read[:, 1:2], "aim": aim, "top_speed": top_speed}
        action = 2.5 * aim + rng.normal(0, 0.05, aim.shape) if act is None else act(readings, step)
        rows.append(np.c_[range(count), np.full((count, 2), [step, 0.02 * step]), read, aim, top_speed, action])
        state = REAL.step(state, action).next_state
    names = ["episode", "step", "time", *NOISE, "aim", "top_speed", "servo"]
    return pl.DataFrame(np.stack(rows, axis=1).reshape(-1, len(names)), names, orient="row")


def trials(run, **changes):
    controller = safeshift.load(run)
    return episodes(lambda readings, step: controller.act(readings), **changes)


def write_problem(folder, problem=PROBLEM, task=TASK, logs=None):
    folder.mkdir(parents=True, exist_ok=True)
    (episodes(count=24, seed=0) if logs is None else logs).write_parquet(folder / "logs.parquet")
    for name, text in {"turret.xml": MODEL, "task.py": task, "problem.toml": problem}.items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder / "problem.toml"


def tiny(method):
    """The presets for a controller with memory take more steps in one iteration than TINY does in all."""
    return TINY[method] | ({"learner.steps": 2048} if "learner.value_warmup" in TINY[method] else {})


@cache
def _trained(folder, problem):
    return safeshift.train(write_problem(folder, problem), out=folder / "run", settings=tiny("auto")).path


def copy_of_run(tmp_path_factory, problem=PROBLEM):
    trained = _trained(tmp_path_factory.getbasetemp() / f"turret{len(problem)}", problem)
    return shutil.copytree(trained, tmp_path_factory.mktemp("copy") / "run")
