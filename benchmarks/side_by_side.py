"""Run safeshift and its peers one after another on the same core, and append the figures to a file of records.

    taskset -c 0 python benchmarks/side_by_side.py RECORDS.jsonl ENVIRONMENTS updates
    taskset -c 0 python benchmarks/side_by_side.py RECORDS.jsonl ENVIRONMENTS race --seed 1

The peers are installed from PyPI into the folder ENVIRONMENTS, if they are not there. OmniSafe needs Python 3.10.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import append, output_of

HERE = Path(__file__).parent
PACKAGES = {"omnisafe": ["omnisafe==0.5.0", "numpy<2"], "sbx": ["sbx-rl", "gymnasium[mujoco]"]}
ROUNDS = 3
PATIENCE = 21
"""A peer is stopped after this many times our time."""


def python_of(peer, options):
    python = options.environments / peer / "bin/python"
    if not (installed := python.parents[1] / "installed").exists():
        base = options.old_python if peer == "omnisafe" else sys.executable
        subprocess.run([base, "-m", "venv", python.parents[1]], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES[peer]], check=True)
        installed.touch()
    return python


def run(name, python, script, *words):
    with tempfile.TemporaryDirectory() as cache:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = cache  # an empty one, so that compiling is on the clock
        figures = json.loads(output_of(python, HERE / script, *map(str, words)))
    return {"name": name, "arguments": words, **figures}


def updates(options):
    omnisafe, sbx = python_of("omnisafe", options), python_of("sbx", options)
    for _ in range(ROUNDS):
        yield run("omnisafe", omnisafe, "peers/omnisafe_run.py", "updates")
        yield run("safeshift", sys.executable, "updates.py")
        yield run("sbx", sbx, "peers/sbx_run.py")


def race(options):
    omnisafe = python_of("omnisafe", options)
    ours = [run("safeshift", sys.executable, "peers/safeshift_run.py", m, options.seed) for m in ("ppo-lag", "sac-lag")]
    yield from ours
    limit = PATIENCE * min(each["seconds"] for each in ours if each["reached"])
    for algorithm in ("CPO", "PPOLag", "SACLag"):
        yield run("omnisafe", omnisafe, "peers/omnisafe_run.py", "race", algorithm, round(limit), options.seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("records", type=Path)
    parser.add_argument("environments", type=Path)
    parser.add_argument("contest", choices=["updates", "race"])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--old-python", default="python3.10")
    options = parser.parse_args()
    for figures in (race if options.contest == "race" else updates)(options):
        append(options.records, {"contest": options.contest, **figures})
