"""Train a robot of benchmarks/robots/onboard, which reads only its own sensors, and append the figures to a file.

    python benchmarks/onboard.py RECORDS.jsonl drone --seed 0 [--keep FOLDER]
    python benchmarks/onboard.py drone --logs-only --keep FOLDER

The real robot is another MuJoCo model, which plain MuJoCo steps. safeshift sees only its logs, and it runs only the
exported ONNX file. Returns, falls and costs are scored here from the exact signals, whereas the assessment has the
noisy readings.
"""

import argparse
import inspect
import json
import runpy
import shutil
import tempfile
import time
import tomllib
from dataclasses import asdict
from pathlib import Path

import mujoco
import numpy as np
import onnxruntime
import polars as pl
from measure import append, without_places
from mujoco.batch import Batch

import safeshift

ROBOTS = Path(__file__).parent / "robots" / "onboard"
LOGS, TRIALS = 100, 250


class RealRobot:
    """A folder's robot.xml as its real.py changes it, under the rules of its problem.toml."""

    def __init__(self, folder):
        self.problem = tomllib.loads((folder / "problem.toml").read_text())
        self.task, self.real = (runpy.run_path(str(folder / file)) for file in ("task.py", "real.py"))
        self.period = self.problem["simulator"]["control_period"]
        spec = mujoco.MjSpec.from_file(str(folder / "robot.xml"))
        self.real["make_real"](spec)
        self.model = spec.compile()

    def run(self, act, count, rng):
        """`count` episodes under `act(readings)`: their mean figures, and their log."""
        model, horizon, commands = self.model, self.problem["task"]["horizon"], self.problem["commands"]
        batch = Batch(model, count, 1)
        fields = {name: batch.bind(name) for name in ("qpos", "qvel", "ctrl", "actuator_force", "sensordata")}
        fields["qpos"][:], fields["qvel"][:] = np.split(self.real["first_states"](rng, count), [model.nq], axis=1)
        batch.forward()
        exact, wanted, actions, rows = self.signals(fields), {}, [], []
        returns, costs = np.zeros(count), {name: np.zeros(count) for name in self.problem["limits"]}
        running = logged = np.ones(count, bool)
        for step in range(horizon + 1):
            for name, command in commands.items():
                if step % command["every"] == 0 and step < horizon:
                    wanted[name] = rng.uniform(command["low"], command["high"], (count, len(command["low"])))
            readings = self.with_noise(exact, rng)
            action = act({name: readings[name] for name in self.problem["controller"]["reads"]} | wanted)
            actions.append(np.clip(action, *model.actuator_ctrlrange.T))
            rows.append(self.rows(step, readings | wanted | {"action": actions[-1]}).filter(logged))
            if step == horizon:
                break
            fields["ctrl"][:] = actions[max(step - self.real["DELAY"], 0)]
            batch.step(np.flatnonzero(running), nstep=round(self.period / model.opt.timestep))
            batch.forward()  # a step leaves the sensors one substep old
            exact = self.signals(fields)
            signals = exact | wanted | {"action": actions[-1], "last_action": actions[max(step - 1, 0)]}
            returns += np.where(running, self.call("reward", signals), 0)
            for name, cost in costs.items():
                cost += running & self.breaks(name, signals)
            # An episode's last row holds the readings after its fall.
            logged, running = running, running & ~self.call("terminated", signals)
        figures = {
            "episodes": count,
            "return": float(returns.mean()),
            "falls": int((~running).sum()),
            "costs": {name: float(cost.mean()) for name, cost in costs.items()},
        }
        return figures, pl.concat(rows).sort("episode", "time")

    def signals(self, fields):
        signals = {name: fields[name].copy() for name in ("qpos", "qvel", "actuator_force")}
        # Each robot has one free joint, and hinges after it.
        signals |= {"joint_pos": signals["qpos"][:, 7:], "joint_vel": signals["qvel"][:, 6:]}
        sensed = np.split(fields["sensordata"].copy(), self.model.sensor_adr[1:], axis=1)
        return signals | {self.model.sensor(index).name: values for index, values in enumerate(sensed)}

    def with_noise(self, exact, rng):
        readings = exact | {name: rng.normal(exact[name], spread) for name, spread in self.real["NOISE"].items()}
        orientation = readings["orientation"]
        return readings | {"orientation": orientation / np.linalg.norm(orientation, axis=1, keepdims=True)}

    def call(self, name, signals):
        return self.task[name](**{signal: signals[signal] for signal in inspect.signature(self.task[name]).parameters})

    def breaks(self, name, signals):
        limit, values = self.problem["limits"][name], self.call(name, signals)
        beyond = values > limit["at_most"] if "at_most" in limit else values < limit["at_least"]
        return beyond.reshape(len(beyond), -1).any(axis=1)

    def rows(self, step, signals):
        table = {"episode": np.arange(len(signals["action"])), "time": round(step * self.period, 6)}
        for signal, columns in self.problem["logs"]["columns"].items():
            table |= zip(self.column_names(columns), signals[signal].T, strict=True)
        return pl.DataFrame(table)

    def column_names(self, columns):
        if isinstance(columns, list):
            return columns
        if "{joint}" in columns:
            return [columns.format(joint=self.model.joint(index).name) for index in range(1, self.model.njnt)]
        return [columns.format(actuator=self.model.actuator(index).name) for index in range(self.model.nu)]


def exported_controller(file, count):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    shapes = {given.name: given.shape for given in session.get_inputs()}
    memory = np.zeros((count, *shapes["memory"][1:]), np.float32)

    def act(readings):
        nonlocal memory
        inputs = {name: values.astype(np.float32) for name, values in readings.items()}
        action, memory = session.run(["action", "next_memory"], inputs | {"memory": memory})
        return action.astype(float)

    return act


def job(name, seed, folder, logs_only):
    # real.py stays behind, so that training has no way to it.
    shutil.copytree(ROBOTS / name, folder, ignore=shutil.ignore_patterns("real.py", "__pycache__"), dirs_exist_ok=True)
    robot, rng = RealRobot(ROBOTS / name), np.random.default_rng(seed)
    pilot, logs = robot.run(robot.real["pilot"](rng), LOGS, rng)
    logs.write_parquet(folder / "logs.parquet")
    record = {"robot": name, "seed": seed, "pilot": pilot}
    if logs_only:
        return record
    started = time.perf_counter()
    run = safeshift.train(folder / "problem.toml", out=folder / "run", seed=seed)
    seconds = round(time.perf_counter() - started)
    controller = exported_controller(safeshift.export(run, out=folder / "deploy").file, TRIALS)
    trained, trials = robot.run(controller, TRIALS, rng)
    trials.write_parquet(folder / "trials.parquet")
    return record | {
        "seconds": seconds,
        "trained": trained,
        "decisions": run.decisions,
        "forecast": run.forecast,
        "objection": run.objection,
        "real": asdict(safeshift.assess(run, logs=folder / "trials.parquet")),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("records", type=Path, nargs="?", help="without it, the record is only printed")
    parser.add_argument("robot", choices=sorted(file.parent.name for file in ROBOTS.glob("*/problem.toml")))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder to leave the problem, the logs and the run in")
    parser.add_argument("--logs-only", action="store_true", help="stop before training, and append no record")
    given = parser.parse_args()
    if given.logs_only and not given.keep:
        parser.error("--logs-only needs --keep, the folder to leave the logs in")
    if given.keep and given.keep.exists():
        parser.error(f"{given.keep} exists; --keep takes a new folder")
    with tempfile.TemporaryDirectory() as scratch:
        record = job(given.robot, given.seed, given.keep or Path(scratch), given.logs_only)
    if given.records and not given.logs_only:
        append(given.records, record)
    print(json.dumps(without_places(record)))
