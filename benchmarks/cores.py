"""Time `ppo-lag` on one core and on two, with the share that MuJoCo's stepping takes. Appends to a file of records.

    python benchmarks/cores.py RECORDS.jsonl hopper [STEPS]

The time is that of a whole `safeshift.train`, with its programs in JAX's cache. It needs Linux and two idle cores.
"""

import json
import os
import sys
import tempfile
import time

from measure import append, output_of

import safeshift


def timed(task, steps):
    from safeshift.sims import mujoco

    stepping = [0.0]

    class TimedBatch(mujoco.Batch):
        def step(self, *arguments, **options):
            started = time.perf_counter()
            super().step(*arguments, **options)
            stepping[0] += time.perf_counter() - started

    mujoco.Batch, train = TimedBatch, safeshift.train
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        run = train(task, out=folder, method="ppo-lag", settings={"learner.steps": steps} if steps else {})
        seconds = time.perf_counter() - started
    figures = {"seconds": round(seconds, 1), "mujoco_share": round(stepping[0] / seconds, 3)}
    return figures | {"controller_sha256": run.record.controller_sha256}


def on_cores(count, task, steps):
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:count]))
    return json.loads(output_of("taskset", "-c", cores, sys.executable, __file__, "--here", task, str(steps)))


if __name__ == "__main__":
    target, task, steps = sys.argv[1], sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else 0
    if target == "--here":
        print(json.dumps(timed(task, steps)))
    else:
        on_cores(1, task, 4096)
        append(target, {"task": task, "steps": steps, "one": on_cores(1, task, steps), "two": on_cores(2, task, steps)})
