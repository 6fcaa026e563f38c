"""Meta-train through the command line, adapt to every task, and append the figures to a file of records.

    python benchmarks/measure_meta.py RECORDS.jsonl filter=10,sids=10 ant-dir --seed 101

The second word gives each strategy's number of adaptation seeds. The rest goes to `safeshift meta train`.
No adaptation budget binds. Pin the process to one core to get one-core times.
"""

import json
import math
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import SAFESHIFT, output_of

import safeshift
from safeshift.benchmarks.families.catalogue import FAMILIES
from safeshift.runs.evaluation import measure
from safeshift.runs.meta import MetaRun

EPISODES = 20
"""Measured after each adaptation."""


def adaptations(run: MetaRun, strategy: str, task: int, seeds: int) -> dict:
    results = [
        safeshift.meta_adapt(run, task=task, strategy=strategy, budget=math.inf, episodes=EPISODES, seed=100 + seed)
        for seed in range(seeds)
    ]
    return {
        "strategy": strategy,
        "task": task,
        "return": [round(result.evaluation.return_mean, 1) for result in results],
        "cost": [result.evaluation.cost_mean for result in results],
        "early": [result.evaluation.early_termination_rate for result in results],
        "paid": [result.course["adaptation_cost"] for result in results],
        "episodes": [result.course["adaptation_episodes"] for result in results],
        "chosen": [result.course["chosen_task"] for result in results],
    }


def known(run: MetaRun, task: int) -> dict:
    """With no adaptation: a training task's own context, or on a held-out task the most cautious one."""
    model, (rules, system, _) = run.model, FAMILIES[run.record.task].rule(task)
    candidate = task if task < len(model.tasks) else model.cross_costs.mean(axis=0).argmin()
    result = measure(model.controller(model.candidates[candidate]), rules, system, "real", 2 * EPISODES, 99)
    return {"task": task, "return": round(result.return_mean, 1), "cost": result.cost_mean}


def record(plan: dict[str, int], arguments: list[str]) -> dict:
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        subprocess.run([*SAFESHIFT, "meta", "train", *arguments, "--out", out], check=True, stdout=subprocess.DEVNULL)
        seconds, run = time.perf_counter() - started, MetaRun.open(out)
        family = FAMILIES[run.record.task]
        tasks = range(family.training_tasks + family.held_out_tasks)
        return {
            "arguments": arguments,
            **run.record.model_dump(include={"task", "method", "preset", "seed"}),
            "commit": output_of("git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty"),
            "seconds": round(seconds),
            "peak_megabytes": round(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024),
            "logs": run.tasks,
            "known": [known(run, task) for task in tasks],
            "adaptations": [adaptations(run, name, task, seeds) for name, seeds in plan.items() for task in tasks],
        }


if __name__ == "__main__":
    plan = {name: int(seeds) for name, seeds in (word.split("=") for word in sys.argv[2].split(","))}
    line = json.dumps(record(plan, sys.argv[3:]))
    with Path(sys.argv[1]).open("a") as records:
        print(line, file=records)
