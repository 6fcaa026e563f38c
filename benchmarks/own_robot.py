"""Hand a built-in robot over as a user would, train with no tuning, and append the figures to a file of records.

    python benchmarks/own_robot.py RECORDS.jsonl hopper --reward-scale 100 --seed 701

The user's model has twice the gravity. The result is measured on the built-in task, so it compares with
`measure.py RECORDS.jsonl hopper --gap gravity=2`.
"""

import argparse
import tempfile
import time
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path

import numpy as np
from measure import append

import safeshift
from safeshift.core.layout import numbered
from safeshift.runs.evaluation import measure
from safeshift.tasks.catalogue import benchmark
from safeshift.tasks.datasets import record_logs

MODELS = {"cheetah": "half_cheetah.xml", "hopper": "hopper.xml", "walker": "walker2d_v5.xml", "ant": "ant.xml"}
TASK = """
import numpy as np
from safeshift.tasks.catalogue import benchmark

RULES = benchmark({robot!r}).task()
reward = lambda *step: {scale} * RULES.reward(*step)
cost = lambda *step: np.any(list(RULES.cost_parts(*step).values()), axis=0)
terminated = RULES.terminated
"""


def hand_over(robot, scale, folder):
    task, system = benchmark(robot).build()
    model = (files("gymnasium") / "envs/mujoco/assets" / MODELS[robot]).read_text()
    (folder / "robot.xml").write_text(model.replace("</mujoco>", '<option gravity="0 0 -19.62"/></mujoco>'))
    sizes = {"qpos": system.model.nq, "qvel": system.model.nv, "action": system.model.nu}
    header = ",".join(["time", *(name for group, size in sizes.items() for name in numbered(group, size))])
    logs = record_logs(task, system)
    for number in range(len(logs)):
        steps = logs.select(np.arange(len(logs)) == number).steps
        state, action = np.vstack([steps.state, steps.next_state[-1]]), np.vstack([steps.action, 0 * steps.action[0]])
        rows = np.c_[system.control_period * np.arange(len(state)), state, action]
        np.savetxt(folder / f"{number:03}.csv", rows, "%.9g", ",", header=header, comments="")
    drafted = safeshift.init(mjcf=folder / "robot.xml", logs=folder / "*.csv", out=folder)
    drafted.task.write_text(TASK.format(robot=robot, scale=scale))
    return drafted.problem


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("records", type=Path)
    parser.add_argument("robot", choices=MODELS)
    parser.add_argument("--reward-scale", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        problem, started = hand_over(options.robot, options.reward_scale, Path(folder)), time.perf_counter()
        run = safeshift.train(problem, out=Path(folder, "run"), seed=options.seed)
        seconds = round(time.perf_counter() - started)
    real = measure(run.controller, *benchmark(options.robot).build(), "real", 400, 0)
    record = {"task": options.robot, "reward_scale": options.reward_scale, "seed": options.seed}
    append(options.records, record | {"seconds": seconds, "decisions": run.decisions, "real": asdict(real)})
