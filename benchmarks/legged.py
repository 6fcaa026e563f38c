"""Train a legged robot from its onboard logs, score it on its stand-in, and append the figures to a file.

    python benchmarks/legged.py RECORDS.jsonl LEGGED/go1 --seed 0 [--keep RUN] [--method cloned --set ...]
    python benchmarks/legged.py RECORDS.jsonl LEGGED/go1 --stand-in laden --pilot RUN

The folder is kept outside the project, with a real.py beside it. With `--stand-in`, the robot differs from its file
in another way, and the controller of the run `--pilot` logs 100 episodes on it. Other flags go to `safeshift train`.
"""

import argparse
import importlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import SAFESHIFT, append

import safeshift

EPISODES = 100
STAND_INS = {
    # A load on its tail, a weak front leg, a slow bus and a good grip.
    "laden": {
        "payload": 4.0,
        "payload_at": (-0.08, -0.03, 0.06),
        "gain": 1.1,
        "weak": ((0, 0.75), (1, 0.75), (2, 0.75)),
        "friction": 0.9,
        "armature": 3.0,
        "delay": 0.024,
        "zeros": 0.01,
    },
    # Worn gears on a slippery slope. It is weighed, and logs no torque.
    "worn": {
        "payload": 1.5,
        "payload_at": (0.05, 0.04, 0.04),
        "gain": 0.85,
        "friction": 0.4,
        "dry": 1.8,
        "delay": 0.008,
        "lag": 0.008,
        "droop": 0.025,
        "zeros": 0.04,
        "play": 0.015,
        "slope": 0.03,
    },
}
WEIGHED = {"worn"}


def posed(real, folder, name, pilot, scratch):
    """A copy of the problem with logs of another stand-in. Gives its gap, its file and the pilot's score."""
    gap, home = real.Gap(**STAND_INS[name]), scratch / folder.name
    shutil.copytree(folder, home, copy_function=shutil.copyfile, ignore=shutil.ignore_patterns("*.parquet"))
    home.chmod(0o755)
    shutil.copyfile(folder.parent / "task.py", scratch / "task.py")
    score, logs = real.score(folder, gap, safeshift.load(pilot), EPISODES, seed=1)
    lines = (folder / "problem.toml").read_text().splitlines()
    if name in WEIGHED:
        mass = real.changed_model(folder / "robot.xml", gap).body_mass.sum()
        lines.insert(lines.index("[simulator]") + 1, f"total_mass = {mass:.1f}")
        lines, logs = [x for x in lines if not x.startswith("actuator_force")], logs.drop("^tau_.*$")
    logs.write_parquet(home / "logs.parquet")
    (home / "problem.toml").write_text("\n".join(lines))
    return gap, home / "problem.toml", score


def job(given, flags, scratch):
    sys.path.insert(0, str(given.folder.parent))
    real, run = importlib.import_module("real"), given.keep or scratch / "run"
    gap, problem, logged = real.GAPS[given.folder.name], given.folder / "problem.toml", None
    if given.stand_in:
        gap, problem, logged = posed(real, given.folder, given.stand_in, given.pilot, scratch)
    started = time.perf_counter()
    command = [*SAFESHIFT, "train", problem, "--seed", str(given.seed), "--out", run, *flags]
    record = {"exit_code": subprocess.run(command, stdout=subprocess.DEVNULL).returncode, "pilot": logged}
    record |= {"seconds": round(time.perf_counter() - started), "cores": len(os.sched_getaffinity(0))}
    evidence = json.loads((run / "run.json").read_text())["evidence"]
    record |= {key: evidence.get(key) for key in ("decisions", "advice", "chosen", "forecast")}
    return record | {"real": real.score(given.folder, gap, safeshift.load(run), EPISODES)[0]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("records", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--stand-in", choices=STAND_INS)
    parser.add_argument("--pilot", type=Path)
    parser.add_argument("--keep", type=Path, help="a new folder for the run")
    given, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        figures = job(given, flags, Path(scratch))
    known = {"robot": given.folder.name, "stand_in": given.stand_in, "seed": given.seed, "flags": flags}
    append(given.records, known | figures)
