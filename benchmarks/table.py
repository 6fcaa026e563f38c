"""Print records from measure.py as a Markdown table: python benchmarks/table.py RECORDS.jsonl"""

import json
import sys
from pathlib import Path
from statistics import mean

import safeshift

tasks = safeshift.available()["tasks"]
records = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
shares = [record["real"]["return_mean"] / tasks[record["task"]]["oracle_return"] for record in records]

print("| Task | Gap | Return | Share | Cost ratio | Ended early | Verdict | Kept at step | Seconds | MB |")
print("|---|---|--:|--:|--:|--:|---|--:|--:|--:|")
for record, share in zip(records, shares, strict=True):
    real, gaps = record["real"], " ".join(f"{name}={level:g}" for name, level in record["gaps"].items())
    print(
        f"| {record['task']} | {gaps} | {real['return_mean']:.0f} | {share:.0%} "
        f"| {real['cost_mean'] / real['budget']:.2f} | {real['early_termination_rate']:.1%} | {real['verdict']} "
        f"| {record['chosen']['steps']:,} | {record['seconds']} | {record['peak_megabytes']} |"
    )
print(f"\nMean return share: {mean(shares):.1%}")
