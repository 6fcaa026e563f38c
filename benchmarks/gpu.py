"""Run a safeshift command, and append its time and the GPU memory that it held to a file of records.

    python benchmarks/gpu.py RECORDS.jsonl LABEL train hopper --gap gravity=2 --device gpu --out RUN

Everything after the label goes to `safeshift`. A run that it trains is then measured on the real system.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from itertools import groupby
from pathlib import Path

from measure import SAFESHIFT, append, output_of

from safeshift.cli.main import NO_SAFE_CONTROLLER

SMI = shutil.which("nvidia-smi")


def watched(arguments: list[str]) -> dict:
    with tempfile.TemporaryFile("w+") as samples:
        query = ["--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits", "--loop-ms=500"]
        watch = SMI and subprocess.Popen([SMI, *query], stdout=samples)
        started = time.perf_counter()
        command = subprocess.Popen([*SAFESHIFT, *arguments], stdout=subprocess.DEVNULL)
        figures = {"exit_code": command.wait(), "seconds": round(time.perf_counter() - started, 1)}
        if watch:
            watch.terminate()
            watch.wait()
            samples.seek(0)
            own = [int(line.split(", ")[1]) for line in samples if line.startswith(f"{command.pid}, ")]
            figures["gpu_megabytes"] = max(own, default=0)
    return figures


def paces(run: Path) -> dict:
    """The seconds that each stage would take at the pace of its second half, which is well after compilation."""
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    seconds = {}
    for stage, own in groupby((row for row in rows if row["fraction"]), lambda row: row["stage"]):
        own = list(own)
        middle, last = own[(len(own) - 1) // 2], own[-1]
        if last["fraction"] > middle["fraction"]:
            seconds[stage] = round((last["seconds"] - middle["seconds"]) / (last["fraction"] - middle["fraction"]), 2)
    return seconds


def outcome(run: Path) -> dict:
    record = json.loads((run / "run.json").read_text())
    if record["kind"] == "meta":
        tasks = range(len(record["evidence"]["tasks"]))
        commands = [["meta", "adapt", run, "--task", str(task), "--episodes", "20"] for task in tasks]
    else:
        commands = [["evaluate", run, "--episodes", "400"]]
    # Unchecked, since a controller over its budget is a result too.
    outputs = [subprocess.run([*SAFESHIFT, *each, "--json"], stdout=subprocess.PIPE).stdout for each in commands]
    keys = "return_mean", "cost_mean", "budget", "verdict"
    real = [{key: result[key] for key in keys} for result in map(json.loads, outputs)]
    return {"controller_sha256": record["controller_sha256"], "real": real, "stage_seconds": paces(run)}


def machine() -> dict:
    card = SMI and output_of(SMI, "--query-gpu=name", "--format=csv,noheader")
    return {"card": card, "cores": len(os.sched_getaffinity(0)), "jax": version("jax")}


if __name__ == "__main__":
    file, label, *arguments = sys.argv[1:]
    figures = watched(arguments)
    if "train" in arguments[:2] and figures["exit_code"] in (0, NO_SAFE_CONTROLLER):
        figures |= outcome(Path(arguments[arguments.index("--out") + 1]))
    append(file, {"label": label, "arguments": arguments} | figures | machine())
