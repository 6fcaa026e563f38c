"""Export runs, and record their parity, their latency and for DASaR the distilled network's figures.

python benchmarks/exporting.py RECORDS.jsonl RUN ...
"""

import sys
import tempfile
import time
from dataclasses import asdict

import numpy as np
import onnxruntime
from measure import append

import safeshift
from safeshift.runs.directory import Run

CALLS = 20_000


def microseconds(act, states):
    """The 99th percentile."""
    times = []
    for state in states:
        started = time.perf_counter()
        act(state)
        times.append(time.perf_counter() - started)
    return round(1e6 * np.quantile(times, 0.99), 1)


def figures(run):
    with tempfile.TemporaryDirectory() as folder:
        exported = safeshift.export(run, out=folder)
        session = onnxruntime.InferenceSession(exported.file)
    distilled, states = exported.controller == "distilled", np.random.default_rng(0).choice(run.extras["logged"], CALLS)
    record = {
        **{key: getattr(run.record, key) for key in ("task", "gaps", "method", "seed")},
        "largest_difference": exported.largest_difference,
        "onnx_microseconds": microseconds(lambda x: session.run(None, {"state": x}), states[:, None].astype("f4")),
        "act_microseconds": microseconds(safeshift.load(run.path, distilled=distilled).act, states),
    }
    if distilled:
        record |= {"distilled": asdict(exported.measurement), "real": asdict(safeshift.evaluate(run, episodes=400))}
    return record


if __name__ == "__main__":
    for path in sys.argv[2:]:
        append(sys.argv[1], figures(Run.open(path)))
