"""One job in a process of its own, so that no crash or leak reaches another. Run as a module by `attempt`."""

import json
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

from safeshift.core import process
from safeshift.core.cores import usable_cores
from safeshift.experiments import meta, sim_to_real
from safeshift.experiments.records import Job, Record
from safeshift.runs.machine import Device, computing_on


def origin() -> dict[str, Any]:
    checkout, commit = Path(__file__).parents[3], None
    if (checkout / ".git").exists():
        described = ["git", "-C", str(checkout), "describe", "--always", "--dirty"]
        commit = subprocess.run(described, capture_output=True, text=True, check=False).stdout.strip()
    versions = {name: version(name) for name in ("safeshift", "jax", "mujoco", "numpy")}
    return {"commit": commit, **versions, "machine": platform.machine(), "cores": usable_cores()}


def perform(job: Job, device: Device = "cpu") -> Record:
    where = origin() | {"device": device}
    with computing_on(device):
        figures, seconds = (sim_to_real if job.kind == "sim_to_real" else meta).run(job)
    # Through JSON, so that a figure which is not finite fails the run and is never stored as null.
    figures = json.loads(json.dumps(figures, allow_nan=False))
    return Record(job=job, figures=figures, seconds=round(seconds, 1), origin=where)


if __name__ == "__main__":
    process.OURS.set()
    record = perform(Job.model_validate_json(sys.argv[1]), cast(Device, sys.argv[3]))
    Path(sys.argv[2]).write_text(record.model_dump_json())
