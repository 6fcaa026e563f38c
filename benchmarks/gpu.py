"""Run a safeshift command, and append its time and the GPU memory that it held to a file of records.

    python benchmarks/gpu.py RECORDS.jsonl LABEL train hopper --gap gravity=2 --device gpu --out RUN

Everything after the label goes to `safeshift`. A run that it trains is then measured on the real system.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

from measure import SAFESHIFT, append, output_of

WATCH = ["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits", "--loop-ms=500"]


def watched(arguments: list[str]) -> dict:
    watch = subprocess.Popen(WATCH, stdout=subprocess.PIPE, text=True) if shutil.which(WATCH[0]) else None
    started = time.perf_counter()
    command = subprocess.Popen([*SAFESHIFT, *arguments], stdout=subprocess.DEVNULL)
    figures = {"exit_code": command.wait(), "seconds": round(time.perf_counter() - started, 1)}
    if watch is not None:
        watch.terminate()
        own = [line.split(", ")[1] for line in watch.stdout if line.startswith(f"{command.pid}, ")]
        figures["gpu_megabytes"] = max(map(int, own), default=0)
    return figures


def learning(run: Path) -> dict:
    """The pace is that of the second half, well after compilation."""
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    if not (rows := [row for row in rows if row.get("steps")]):
        return {}
    middle, last = rows[len(rows) // 2], rows[-1]
    return {"steps_per_second": round((last["steps"] - middle["steps"]) / max(last["seconds"] - middle["seconds"], 0.01))}


def outcome(run: Path) -> dict:
    record = json.loads((run / "run.json").read_text())
    if record["kind"] == "meta":
        tasks = range(len(record["evidence"]["tasks"]))
        commands = [["meta", "adapt", run, "--task", str(task), "--episodes", "20"] for task in tasks]
    else:
        commands = [["evaluate", run, "--episodes", "400"]]
    results = [json.loads(subprocess.run([*SAFESHIFT, *each, "--json"], stdout=subprocess.PIPE).stdout) for each in commands]
    real = [{key: each[key] for key in ("return_mean", "cost_mean", "budget", "verdict")} for each in results]
    return {"controller_sha256": record["controller_sha256"], "real": real} | learning(run)


if __name__ == "__main__":
    file, label, *arguments = sys.argv[1:]
    figures = watched(arguments)
    if "train" in arguments[:2] and figures["exit_code"] in (0, 3):
        figures |= outcome(Path(arguments[arguments.index("--out") + 1]))
    card = output_of(WATCH[0], "--query-gpu=name", "--format=csv,noheader") if shutil.which(WATCH[0]) else None
    machine = {"card": card, "cores": len(os.sched_getaffinity(0)), "jax": version("jax")}
    append(file, {"label": label, "arguments": arguments} | figures | machine)
