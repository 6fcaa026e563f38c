"""Do an engineer's job on a robot of benchmarks/robots, with default settings, and append the figures to a file.

    python benchmarks/engineer.py RECORDS.jsonl drone --seed 0 [--method dasar] [--keep FOLDER]

The real robot is another MuJoCo model, which plain MuJoCo steps. safeshift sees only its CSV logs, and it runs only
the exported ONNX file.
"""

import argparse
import runpy
import shutil
import tempfile
import time
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import mujoco
import numpy as np
import onnxruntime
from measure import append

import safeshift

ROBOTS = Path(__file__).parent / "robots"
LOGS, TRIALS = 100, 250


def log_episodes(name, pilot_of, count, folder, rng):
    """Gives each episode's return."""
    robot, spec = rules_of(name), mujoco.MjSpec.from_file(str(ROBOTS / f"{name}.xml"))
    robot.make_real(spec)
    model, returns = spec.compile(), []
    sizes = {"qpos": model.nq, "qvel": model.nv, "action": model.nu}
    header = ",".join(["time", *(f"{group}_{index}" for group, size in sizes.items() for index in range(size))])
    ends = getattr(robot, "terminated", lambda *step: [False])
    folder.mkdir(parents=True)
    for episode in range(count):
        data, rows = mujoco.MjData(model), []
        state, act = robot.first_state(rng), pilot_of(rng)
        data.qpos, data.qvel = np.split(state, [model.nq])
        for step in range(robot.HORIZON):
            action = np.clip(act(state, step * robot.PERIOD), *model.actuator_ctrlrange.T)
            rows.append(np.concatenate([[step * robot.PERIOD], state, action]))
            data.ctrl = rows[max(step - getattr(robot, "DELAY", 0), 0)][-model.nu :]
            mujoco.mj_step(model, data, round(robot.PERIOD / model.opt.timestep))
            before, state = state, np.concatenate([data.qpos, data.qvel])
            if ends(before[None], action[None], state[None])[0]:
                break
        table = np.vstack([rows, np.r_[len(rows) * robot.PERIOD, state, action]])
        np.savetxt(folder / f"{episode:03}.csv", table, "%.6f", ",", header=header, comments="")
        states, actions = np.split(table[:, 1:], [len(state)], axis=1)
        returns.append(robot.reward(states[:-1], actions[:-1], states[1:]).sum())
    return returns


def rules_of(name):
    return SimpleNamespace(**runpy.run_path(str(ROBOTS / f"{name}.py")))


def job(name, method, seed, folder):
    rng = np.random.default_rng(seed)
    logged = log_episodes(name, rules_of(name).pilot, LOGS, folder / "logs", rng)
    drafted = safeshift.init(mjcf=ROBOTS / f"{name}.xml", logs=folder / "logs/*.csv", out=folder)
    shutil.copy(ROBOTS / f"{name}.py", drafted.task)
    started = time.perf_counter()
    run = safeshift.train(drafted.problem, out=folder / "run", method=method, seed=seed)
    seconds = round(time.perf_counter() - started)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(safeshift.export(run, out=folder / "deploy").file, options)

    def exported(state, time):
        return session.run(["action"], {"state": state[None].astype(np.float32)})[0][0]

    log_episodes(name, lambda rng: exported, TRIALS, folder / "trials", rng)
    return {
        "robot": name,
        "method": method,
        "seed": seed,
        "seconds": seconds,
        "logged_returns": {"mean": np.mean(logged), "best": np.max(logged)},
        "decisions": run.decisions,
        "forecast": run.forecast,
        "objection": run.objection,
        "real": asdict(safeshift.assess(run, logs=folder / "trials/*.csv")),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("records", type=Path)
    parser.add_argument("robot", choices=sorted(file.stem for file in ROBOTS.glob("*.xml")))
    parser.add_argument("--method", default="auto")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder to leave the logs and the run in")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        append(given.records, job(given.robot, given.method, given.seed, given.keep or Path(scratch)))
