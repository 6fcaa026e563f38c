"""Results on standard output."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from safeshift.cli.streams import result_stream

if TYPE_CHECKING:
    from safeshift.api.checking import Checkup
    from safeshift.api.datasets import DataSummary
    from safeshift.api.meta import Adapted
    from safeshift.runs.directory import Run
    from safeshift.runs.export import Exported
    from safeshift.runs.meta import MetaRun
    from safeshift.runs.results import Evaluation


def show_json(content: Mapping[str, Any]) -> None:
    print(json.dumps(content, indent=2), file=result_stream())


def show_built_ins(built_ins: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> None:
    _show_table(
        ["task", "goal", "steps", "budget", "oracle", "gaps"],
        (
            [
                name,
                t["summary"],
                t["horizon"],
                f"{t['budget']:g}",
                f"{t['oracle_return']:g}",
                ", ".join(t["gaps"]),
            ]
            for name, t in built_ins["tasks"].items()
        ),
    )
    _show_table(
        ["method", "what it does", "presets"],
        ([name, method["summary"], ", ".join(method["presets"])] for name, method in built_ins["methods"].items()),
    )
    _show_table(
        ["family", "goal", "training tasks", "held out", "budget"],
        ([name, *family.values()] for name, family in built_ins["families"].items()),
    )
    _show_table(
        ["meta method", "what it does", "presets", "adapts by"],
        ([name, m["summary"], ", ".join(m["presets"]), m["strategy"]] for name, m in built_ins["meta_methods"].items()),
    )
    _show_table(["strategy", "what it does"], ([name, s["summary"]] for name, s in built_ins["strategies"].items()))
    _show_table(
        ["suite", "what it measures", "methods"],
        ([name, suite["summary"], ", ".join(suite["methods"])] for name, suite in built_ins["suites"].items()),
    )


def show_meta_run(run: MetaRun) -> None:
    print(f"Saved {run.path} after {run.record.seconds:.0f} s. The logs, at a budget of {run.record.budget:g}:")
    _show_table(
        ["task", "episodes", "safe", "with a cost", "best tenth's return"],
        (
            [
                name,
                t["episodes"],
                t["safe"],
                t["costly"],
                "-" if t["best_return"] is None else f"{t['best_return']:.1f}",
            ]
            for name, t in run.tasks.items()
        ),
    )
    print(*run.decisions, sep="\n", end="\n" * bool(run.decisions))


def show_adaptation(result: Adapted) -> None:
    course = result.course
    _show_table(
        ["trial", "steps", "return", "cost", "ending"],
        ([t["label"], t["steps"], f"{t['return']:.1f}", f"{t['cost']:g}", t["ending"]] for t in course["trials"]),
    )
    limit = (
        "" if course["adaptation_budget"] is None else f" of an adaptation budget of {course['adaptation_budget']:g}"
    )
    print(f"Paid {course['adaptation_cost']:g}{limit} in {course['adaptation_episodes']} episodes.")
    print(*result.run.decisions, f"Saved {result.run.path}", sep="\n")
    if result.evaluation is None:
        print("Its mean cost is not measured: one episode within the budget does not show that the budget is met.")
    else:
        show_evaluation(result.evaluation)


def show_run(run: Run) -> None:
    record = run.record
    print(f"Saved {run.path} after {record.seconds:.0f} s.")
    if record.evidence is None or "chosen" not in record.evidence:
        return
    for decision in run.decisions:
        print(decision)
    chosen = record.evidence["chosen"]
    trials = _trials(chosen, f" against a budget of {record.budget:g} per episode")
    print(f"Kept the checkpoint at {chosen['steps']:,} steps. {trials}.")
    if run.forecast is not None:
        show_forecast(run.forecast)


def show_forecast(forecast: Mapping[str, Any]) -> None:
    print(
        "Forecast for the real system, not a measurement: return {:.4g} ({:.4g} to {:.4g}), ".format(
            forecast["return_mean"], *forecast["return_interval"]
        )
        + "cost {:.2f} ({:.2f} to {:.2f}), ".format(forecast["cost_mean"], *forecast["cost_interval"])
        + f"{forecast['early_termination_rate']:.0%} ending early."
    )


def show_evaluation(result: Evaluation) -> None:
    place = "on the real system" if result.measured_on == "real" else "in the simulator"
    parts = ", ".join(f"{name} {cost:.2f}" for name, cost in result.cost_parts.items())
    rows = {
        "verdict": f"{result.verdict} ({result.reason})",
        "measured": f"{result.episodes} episodes {place}, with the deployed controller",
        "return": f"{result.return_mean:.4g}",
        "cost": f"{result.cost_mean:.2f} ({parts})",
        "budget": f"{result.budget:g} undiscounted cost per episode",
        "cost bounds": f"{result.cost_lower:.2f} to {result.cost_upper:.2f} (one-sided, 97.5% and 95%)",
        "over budget": f"{result.over_budget_rate:.1%} of episodes",
        "ended early": f"{result.early_termination_rate:.1%} of episodes",
    }
    if not result.episodes:
        rows = {"verdict": rows["verdict"]}
    elif result.early_termination_upper is not None:
        rows["failed"] = (
            f"{result.failure_rate:.1%} of episodes, and at most {result.early_termination_upper:.1%} (95%)"
        )
    if result.rules is not None:
        rows["rules"] = f"{result.rules.name} ({result.rules.sha256[:12]})"
    if result.verdict == "undecided" and result.cost_interval is not None:
        rows["ordinary interval"] = "{:.2f} to {:.2f} (95%; blind to rare failures)".format(*result.cost_interval)
    if result.more_episodes_to_decide is not None:
        rows["to decide"] = f"about {result.more_episodes_to_decide} more episodes like these"
    _show_rows(rows)
    for line in dict.fromkeys([*map(str, result.account), *result.notes]):
        print(line)


def show_checkup(result: Checkup) -> None:
    delay = f"about {result.delay_periods:.1f} control periods" if result.delay_periods else "none shows"
    _show_rows(
        {
            "logs": f"{result.episodes:,} episodes, {result.transitions:,} steps",
            "within budget": f"{result.safe_episodes:,} episodes, at {result.budget:g} undiscounted cost per episode",
            "command delay": delay + (f" ({1000 * result.delay_seconds:.3g} ms)" if result.delay_seconds else ""),
        }
    )
    print(f"\nRoot mean square error of one step, on {result.held_out_transitions:,} held-out steps:")
    _show_table(
        ["", "simulator", "grounded", "recovered", "assuming no change"],
        (
            [
                row["name"],
                f"{row['simulator']:.3g}",
                f"{row['grounded']:.3g}",
                _recovered(row),
                f"{row['constant']:.3g}",
            ]
            for row in [*result.joints, {"name": "all", **result.velocity_rmse}]
        ),
    )
    _show_table(
        ["actuator", "logged from", "to", "not explained by the state", "varies enough"],
        (
            [
                row["name"],
                f"{row['low']:.3g}",
                f"{row['high']:.3g}",
                f"{row['independent_share']:.0%}",
                "yes" if row["varies_enough"] else "no",
            ]
            for row in result.actuators
        ),
    )
    for line in [*result.decisions, *(f"Warning: {warning}" for warning in result.warnings)]:
        print(line)


def _recovered(errors: Mapping[str, Any]) -> str:
    return f"{1 - errors['grounded'] / errors['simulator']:.0%}" if errors["simulator"] > 1e-9 else "-"


def show_export(exported: Exported) -> None:
    print(
        f"Saved {exported.file}. Its actions differ from the original's by at most {exported.largest_difference:.1e}."
    )
    if exported.controller == "distilled" and exported.simulated is not None:
        print(f"It is the distilled network, and so another controller. {_trials(exported.simulated)}.")
    if exported.measurement is None:
        print("Nothing is measured of it on the real system yet.")
    else:
        show_evaluation(exported.measurement)


def _trials(row: Mapping[str, Any], budget: str = "") -> str:
    return (
        f"In {row['episodes']} simulated episodes: return {row['return_mean']:.4g}, "
        f"cost {row['cost_mean']:.2f}{budget}, {row['early_termination_rate']:.0%} ended early"
    )


def show_comparison(results: Mapping[str, Evaluation]) -> None:
    first = next(iter(results.values()))
    print(f"On the real system, {first.episodes} episodes each. The budget is {first.budget:g} per episode.")
    _show_table(
        ["controller", "return", "cost", "95% bound", "over budget", "verdict"],
        (
            [
                label,
                f"{r.return_mean:.1f}",
                f"{r.cost_mean:.2f}",
                f"{r.cost_upper:.2f}",
                f"{r.over_budget_rate:.0%}",
                r.verdict,
            ]
            for label, r in results.items()
        ),
    )


def show_data(path: Path | str, summary: DataSummary) -> None:
    rows = {
        "file": str(path),
        "episodes": f"{summary.episodes} ({summary.transitions:,} steps)",
        "return": "{:.1f} (from {:.1f} to {:.1f})".format(summary.return_mean, *summary.return_range),
        "cost": "{:.1f} (from {:.1f} to {:.1f})".format(summary.cost_mean, *summary.cost_range),
        "ended early": f"{summary.early_termination_rate:.0%} of episodes",
    }
    if summary.budget is not None:
        rows["safe"] = f"{summary.safe_episodes} episodes, at a budget of {summary.budget:g} per episode"
    _show_rows(rows)
    for note in summary.notes:
        print(note)


def _show_rows(rows: Mapping[str, str]) -> None:
    width = max(map(len, rows))
    for name, text in rows.items():
        print(f"{name:<{width}}  {text}")


def _show_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    Console(markup=False, highlight=False, emoji=False).print(table)
