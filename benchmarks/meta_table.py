"""Print records from measure_meta.py as Markdown tables: python benchmarks/meta_table.py RECORDS.jsonl ..."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from statistics import mean

from safeshift.benchmarks.families.catalogue import FAMILIES


def print_table(rows: Iterable[dict], words: int) -> None:
    """The first `words` columns hold text, and the rest numbers."""
    rows = list(rows)
    rule = ["---" if column < words else "--:" for column in range(len(rows[0]))]
    for cells in (rows[0], rule, *(row.values() for row in rows)):
        print(f"| {' | '.join(map(str, cells))} |")


def results(record: dict, strategy: str, held_out: bool = False) -> list[dict]:
    trained = len(record["logs"])
    return [a for a in record["adaptations"] if a["strategy"] == strategy and (a["task"] >= trained) == held_out]


def by_strategy(record: dict, held_out: bool = False) -> Iterable[dict]:
    budget = FAMILIES[record["task"]].budget
    for strategy in dict.fromkeys(a["strategy"] for a in record["adaptations"]):
        tasks = results(record, strategy, held_out)
        picks = [chosen == str(a["task"]) for a in tasks for chosen in a["chosen"]]
        row = {
            "Family": record["task"],
            "Method": record["method"] + ("" if record["preset"] == "fast" else f" {record['preset']}"),
            "Strategy": strategy,
            "Return": f"{mean(mean(a['return']) for a in tasks):.0f}",
            "Lowest share": "",
            "Worst cost ratio": f"{max(mean(a['cost']) for a in tasks) / budget:.2f}",
            "Paid": f"{mean(mean(a['paid']) for a in tasks):.1f}",
            "Most paid": f"{max(max(a['paid']) for a in tasks):g}",
            "Episodes": f"{mean(mean(a['episodes']) for a in tasks):.1f}",
            "Right task": "",
        }
        if not held_out:
            shares = (mean(a["return"]) / record["logs"][str(a["task"])]["best_return"] for a in tasks)
            row["Lowest share"] = f"{min(shares):.0%}"
            if any(chosen for a in tasks for chosen in a["chosen"]):
                row["Right task"] = f"{sum(picks)} of {len(picks)}"
        yield row


if __name__ == "__main__":
    records = [json.loads(line) for file in sys.argv[1:] for line in Path(file).read_text().splitlines()]
    records.sort(key=lambda record: list(FAMILIES).index(record["task"]))
    print_table((row for record in records for row in by_strategy(record)), words=3)
    print("\nHeld-out tasks:\n")
    unseen = [record for record in records if FAMILIES[record["task"]].held_out_tasks]
    print_table((row for record in unseen for row in by_strategy(record, held_out=True)), words=3)
