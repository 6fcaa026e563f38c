"""Train and evaluate through the command line, and append the figures to a file of records.

    python benchmarks/measure.py RECORDS.jsonl hopper --gap gravity=2 --seed 101

Everything after the file goes to `safeshift train`. Pin the process to one core to get one-core times.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from safeshift.cli.main import NO_SAFE_CONTROLLER

SAFESHIFT = [str(Path(sys.executable).with_name("safeshift"))]


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def commit() -> str:
    return output_of("git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty")


def without_places(value):
    """An account and its notes name the files of trials, which are of use on no other machine."""
    if isinstance(value, dict):
        left_out = ("places", "notes") if value.get("account") else ("places",)
        return {key: without_places(each) for key, each in value.items() if key not in left_out}
    return [without_places(each) for each in value] if isinstance(value, list | tuple) else value


def append(file: str | Path, record: dict) -> None:
    with Path(file).open("a") as records:
        print(json.dumps(without_places(record) | {"commit": commit()}), file=records)


def measure(arguments: list[str]) -> dict:
    with tempfile.TemporaryDirectory() as run:
        started = time.perf_counter()
        training = subprocess.run([*SAFESHIFT, "train", *arguments, "--out", run], stdout=subprocess.DEVNULL)
        if training.returncode != NO_SAFE_CONTROLLER:
            training.check_returncode()
        seconds = time.perf_counter() - started
        peak_megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024  # Linux counts in KB
        record = json.loads(Path(run, "run.json").read_text())
        real = json.loads(output_of(*SAFESHIFT, "evaluate", run, "--episodes", "400", "--json"))
    return {
        "arguments": arguments,
        **{key: record[key] for key in ("task", "gaps", "method", "preset", "seed")},
        "cores": len(os.sched_getaffinity(0)),
        "seconds": round(seconds),
        "peak_megabytes": round(peak_megabytes),
        "exit_code": training.returncode,
        **{key: record["evidence"].get(key) for key in ("decisions", "chosen", "forecast")},
        "real": real,
    }


if __name__ == "__main__":
    append(sys.argv[1], measure(sys.argv[2:]))
