"""Calibrate from logs of real hardware, score the model in plain MuJoCo, and append the figures to a file of records.

    python benchmarks/hardware.py RECORDS.jsonl HARDWARE/staubli_tx40 --seed 0

The folder has robot.xml, problem.toml and held_out.csv. The replay.py beside it prints a model's error on those logs.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from measure import SAFESHIFT, append, output_of


def replay_error(robot: Path, model: Path) -> float:
    return float(output_of(sys.executable, str(robot.parent / "replay.py"), robot.name, str(model)).split()[0])


def figures(robot: Path, seed: int, out: Path) -> dict:
    flags = ["--out", str(out), "--held-out", str(robot / "held_out.csv"), "--seed", str(seed), "--json"]
    started = time.perf_counter()
    result = json.loads(output_of(*SAFESHIFT, "calibrate", str(robot / "problem.toml"), *flags))
    seconds = time.perf_counter() - started
    models = {"file": robot / "robot.xml", "calibrated": out / "robot.xml", "published": robot / "robot_published.xml"}
    return {
        "robot": robot.name,
        "seed": seed,
        "cores": len(os.sched_getaffinity(0)),
        "seconds": round(seconds),
        "replay_rmse": {name: replay_error(robot, model) for name, model in models.items() if model.exists()},
        **{key: result[key] for key in ("position_rmse", "window_seconds", "delay_seconds", "warnings")},
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("records", type=Path)
    parser.add_argument("robot", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        append(options.records, figures(options.robot.resolve(), options.seed, Path(folder)))
