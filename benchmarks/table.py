"""Print records from measure.py as a Markdown table: python benchmarks/table.py RECORDS.jsonl ...

Columns that say nothing about the given records are left out.
"""

import json
import sys
from pathlib import Path

import safeshift

TASKS = safeshift.available()["tasks"]


def share(record: dict) -> float:
    return record["real"]["return_mean"] / TASKS[record["task"]]["oracle_return"]


def forecast_upper(record: dict) -> float:
    return record["forecast"]["cost_interval"][1]


def row(record: dict) -> dict[str, str]:
    real, arguments = record["real"], record["arguments"]
    return {
        "Task": record["task"],
        "Gap": " ".join(f"{name}={level:g}" for name, level in record["gaps"].items()),
        "Logs": Path(arguments[arguments.index("--logs") + 1]).stem.split("_")[0] if "--logs" in arguments else "",
        "Sensor noise": arguments[arguments.index("--sensor-noise") + 1] if "--sensor-noise" in arguments else "",
        "Method": " ".join([record["method"], *[record["preset"]] * (record["preset"] != "fast")]),
        "Seed": str(record["seed"]),
        "Return": f"{real['return_mean']:.0f}",
        "Share": f"{share(record):.0%}",
        "Cost ratio": f"{real['cost_mean'] / real['budget']:.2f}",
        "Forecast up to": f"{forecast_upper(record) / real['budget']:.2f}" if record.get("forecast") else "",
        "Ended early": f"{real['early_termination_rate']:.1%}",
        "Verdict": real["verdict"],
        "Exit": str(record.get("exit_code") or ""),
        "Seconds": str(record["seconds"] or ""),
    }


def print_table(records: list[dict]) -> None:
    rows = [row(record) for record in records]
    one_method = len({record["method"] for record in records}) == 1
    columns = [name for name in rows[0] if any(r[name] for r in rows) and not (name == "Method" and one_method)]
    rule = ["---" if name in ("Task", "Gap", "Logs", "Method", "Verdict") else "--:" for name in columns]
    for cells in (columns, rule, *([r[name] for name in columns] for r in rows)):
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    all_records = [json.loads(line) for file in sys.argv[1:] for line in Path(file).read_text().splitlines()]
    all_records.sort(key=lambda record: (record["task"], record["method"], record["arguments"][-1], record["seed"]))
    print_table(all_records)
