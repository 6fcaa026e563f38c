"""Train on a problem that is kept outside the project, with default settings, and append the figures to a file.

    python benchmarks/stand_ins.py RECORDS.jsonl FOLDER --seed 0 [--trials 1000]

The controller is measured in the simulator that it trained in. If the folder has a real.py, which stands in for the
robot, that scores it on 400 episodes, and logs further trials for `assess`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from measure import SAFESHIFT, append, output_of

import safeshift


def job(folder, seed, trials, scratch):
    run, real, started = scratch / "run", folder / "real.py", time.perf_counter()
    command = [*SAFESHIFT, "train", folder / "problem.toml", "--seed", str(seed), "--out", run]
    record = {"exit_code": subprocess.run(command, stdout=subprocess.DEVNULL).returncode}
    record |= {"seconds": round(time.perf_counter() - started), "cores": len(os.sched_getaffinity(0))}
    evidence = json.loads((run / "run.json").read_text())["evidence"]
    record |= {key: evidence.get(key) for key in ("decisions", "chosen", "forecast")}
    if not real.exists():
        return record | {"simulated": asdict(safeshift.evaluate(run, episodes=200))}
    record["real"] = json.loads(output_of(sys.executable, real, run, "--episodes", "400"))
    if trials:
        file = scratch / "trials.parquet"
        output_of(sys.executable, real, run, "--episodes", str(trials), "--seed", str(seed), "--trials", file)
        record["assessed"] = asdict(safeshift.assess(run, logs=file))
    return record


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("records", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trials", type=int, default=0)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        figures = job(given.folder, given.seed, given.trials, Path(scratch))
    append(given.records, {"problem": given.folder.name, "seed": given.seed} | figures)
