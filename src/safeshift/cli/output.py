"""Results on standard output."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safeshift.cli.streams import result_stream
from safeshift.cli.tables import show_limits, show_rows, show_table
from safeshift.runs import wording

if TYPE_CHECKING:
    from safeshift.api.checking import Checkup
    from safeshift.api.datasets import DataSummary
    from safeshift.api.meta import Adapted
    from safeshift.runs.calibration import Calibrated
    from safeshift.runs.directory import Run
    from safeshift.runs.export import Exported
    from safeshift.runs.meta import MetaRun
    from safeshift.runs.results import Evaluation

MOST_SHOWN = 20


def show_json(content: Mapping[str, Any]) -> None:
    print(json.dumps(content, indent=2), file=result_stream())


def show_built_ins(built_ins: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> None:
    show_table(
        ["task", "goal", "steps", "budget", "oracle", "gaps"],
        (
            [
                name,
                t["summary"],
                t["horizon"],
                f"{t['budget']:g}" if wording.is_one_cost(t["budgets"]) else "below",
                f"{t['oracle_return']:g}",
                ", ".join(t["gaps"]),
            ]
            for name, t in built_ins["tasks"].items()
        ),
    )
    several = {name: t["budgets"] for name, t in built_ins["tasks"].items() if not wording.is_one_cost(t["budgets"])}
    show_table(
        ["task", "limit", "budget"],
        ([name, limit, f"{budget:g}"] for name, budgets in several.items() for limit, budget in budgets.items()),
    )
    show_table(
        ["method", "what it does", "presets"],
        ([name, method["summary"], ", ".join(method["presets"])] for name, method in built_ins["methods"].items()),
    )
    show_table(
        ["family", "goal", "training tasks", "held out", "budget"],
        ([name, *family.values()] for name, family in built_ins["families"].items()),
    )
    show_table(
        ["meta method", "what it does", "presets", "adapts by"],
        ([name, m["summary"], ", ".join(m["presets"]), m["strategy"]] for name, m in built_ins["meta_methods"].items()),
    )
    show_table(["strategy", "what it does"], ([name, s["summary"]] for name, s in built_ins["strategies"].items()))
    show_table(
        ["suite", "what it measures", "methods"],
        ([name, suite["summary"], ", ".join(suite["methods"])] for name, suite in built_ins["suites"].items()),
    )


def show_meta_run(run: MetaRun) -> None:
    print(f"Saved {run.path} after {run.record.seconds:.0f} s. The logs, at a budget of {run.record.budget:g}:")
    show_table(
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
    show_table(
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
    chosen, one_cost = record.evidence["chosen"], wording.is_one_cost(record.budgets)
    trials = _trials(chosen, record.reliability, f" against a budget of {record.budget:g} per episode")
    print(f"Kept the checkpoint at {chosen['steps']:,} steps. {trials}.")
    if run.forecast is not None:
        show_forecast(run.forecast, record.reliability)
    for advice in record.evidence.get("advice", ()):
        print(advice)
    if record.logged is not None:
        print(f"The controller that made the logs: {wording.logged_controller(record.logged, record.reliability)}.")
    if not one_cost:
        print("Mean costs per episode:")
        show_limits(wording.expected_limits(record))


def show_forecast(forecast: Mapping[str, Any], reliability: float | None) -> None:
    figures = ["return {:.4g} ({:.4g} to {:.4g})".format(forecast["return_mean"], *forecast["return_interval"])]
    if wording.is_one_cost(forecast.get("costs", ())):
        figures.append("cost {:.2f} ({:.2f} to {:.2f})".format(forecast["cost_mean"], *forecast["cost_interval"]))
    if reliability is not None:
        figures.append(f"{forecast['within_every_budget']:.1%} within every budget")
    figures.append(f"{forecast['early_termination_rate']:.0%} ending early")
    print(f"Forecast for the real system, not a measurement: {', '.join(figures)}.")


def show_evaluation(result: Evaluation) -> None:
    place = "on the real system" if result.measured_on == "real" else "in the simulator"
    tabled = wording.needs_table(result.limits)
    rows = {
        "verdict": f"{result.verdict} ({result.reason})",
        "measured": f"{result.episodes} episodes {place}, with the deployed controller",
        "return": wording.return_of(result),
        **_cost_rows(result),
        "ended early": f"{result.early_termination_rate:.1%} of episodes",
    }
    if result.early_termination_upper is not None:
        rows["failed"] = (
            f"{result.failure_rate:.1%} of episodes, and at most {result.early_termination_upper:.1%} (95%)"
        )
    if result.reliability is not None:
        rows["reliability"] = wording.reliability_of(result, result.reliability)
    if result.logged is not None:
        rows["logged"] = (
            f"the controller that made the logs: {wording.logged_controller(result.logged, result.reliability)}"
        )
    if not result.episodes:
        rows = {"verdict": rows["verdict"]}
    if result.rules is not None:
        rows["rules"] = f"{result.rules.name} ({result.rules.sha256[:12]})"
    if result.verdict == "undecided" and result.cost_interval is not None and not tabled:
        rows["ordinary interval"] = "{:.2f} to {:.2f} (95%; blind to rare failures)".format(*result.cost_interval)
    if result.more_episodes_to_decide is not None:
        rows["to decide"] = f"about {result.more_episodes_to_decide} more episodes like these"
    show_rows(rows)
    if tabled and result.episodes:
        show_limits(wording.judged_limits(result.limits, result.logged))
    for line in dict.fromkeys([*map(str, result.account), *result.notes]):
        print(line)


def _cost_rows(result: Evaluation) -> dict[str, str]:
    """Those that no table of limits has."""
    if wording.needs_table(result.limits):
        parts = ", ".join(f"{name} {x:.2f}" for name, x in result.cost_parts.items() if name not in result.limits)
        return {"parts of cost": parts} if parts else {}
    parts = ", ".join(f"{name} {cost:.2f}" for name, cost in result.cost_parts.items())
    return {
        "cost": f"{result.cost_mean:.2f} ({parts})",
        "budget": f"{result.budget:g} undiscounted cost per episode",
        "cost bounds": f"{result.cost_lower:.2f} to {result.cost_upper:.2f} (one-sided, 97.5% and 95%)",
        "over budget": f"{result.over_budget_rate:.1%} of episodes",
    }


def show_checkup(result: Checkup) -> None:
    logged, tabled = result.logged, wording.needs_table(result.logged.limits)
    within = f"at {result.budget:g} undiscounted cost per episode"
    if tabled:
        all_known = all(limit.cost_mean is not None for limit in logged.limits.values())
        within = "for every limit" if all_known else "for the limits that the logs measure"
    rows = {
        "logs": f"{result.episodes:,} episodes, {result.transitions:,} steps",
        "within budget": f"{result.safe_episodes:,} episodes, {within}",
        "logged": f"the controller that made the logs: {wording.logged_controller(logged, None)}",
    }
    if result.reliability is not None:
        rows["reliability"] = wording.reliability_of(logged, result.reliability)
    delay = f"about {result.delay_periods:.1f} control periods" if result.delay_periods else "none shows"
    rows["action delay"] = delay + (f" ({1000 * result.delay_seconds:.3g} ms)" if result.delay_seconds else "")
    if result.position_rmse:
        window = f" of {result.window_seconds:g} s" if result.window_seconds else ""
        rows["position error"] = (
            "{simulator:.3g} as given, {grounded:.3g} grounded".format(**result.position_rmse)
            + f", in open-loop replays{window}"
        )
    show_rows(rows)
    if tabled:
        show_limits(wording.judged_limits(logged.limits))
    if result.velocity_rmse:
        _show_fit(result)
    for line in [*result.decisions, *(f"Warning: {warning}" for warning in result.warnings)]:
        print(line)


def _show_fit(result: Checkup) -> None:
    print(f"\nRoot mean square error of one step, on {result.held_out_transitions:,} held-out steps:")
    show_table(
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
    show_table(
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


def _recovered(errors: Mapping[str, Any]) -> str:
    return f"{1 - errors['grounded'] / errors['simulator']:.0%}" if errors["simulator"] > 1e-9 else "-"


def show_calibrated(result: Calibrated) -> None:
    steps = f"{result.held_out_transitions:,} held-out steps"
    print(f"Root mean square error of open-loop replays, {result.window_seconds:g} s long, on {steps}:")
    show_limits(result.error_table)
    determined, corrected = sum(each.determined for each in result.parameters), result.corrected
    print(f"The logs determine {determined} of {len(result.parameters)} parameters, and correct {len(corrected)}.")
    if 0 < len(corrected) <= MOST_SHOWN:
        show_limits(result.parameter_table(corrected))
    for line in [*result.decisions, *result.advice, *(f"Warning: {warning}" for warning in result.warnings)]:
        print(line)
    print(f"Saved {', '.join(result.files.values())}")


def show_export(exported: Exported) -> None:
    print(
        f"Saved {exported.file}. Its actions differ from the original's by at most {exported.largest_difference:.1e}."
    )
    record = exported.record
    if "memory" in exported.inputs:
        inputs = ", ".join(f"{name} ({size})" for name, size in exported.inputs.items())
        print(f"It takes {inputs}. Start each episode with a memory of zeros, and then feed next_memory back.")
    for note in exported.unlike_the_logs:
        print(note)
    if exported.controller == "distilled" and exported.simulated is not None:
        trials = _trials(exported.simulated, record.reliability)
        print(f"It is the distilled network, and so another controller. {trials}.")
    if exported.measurement is None:
        print("Nothing is measured of it on the real system yet.")
        if not wording.is_one_cost(record.budgets):
            print("Mean costs per episode, as training found them in simulation:")
            show_limits(wording.expected_limits(record))
        if record.reliability is not None:
            print(f"The task asks that {wording.percent(record.reliability)} of episodes keep every budget.")
    else:
        show_evaluation(exported.measurement)


def _trials(row: Mapping[str, Any], reliability: float | None, budget: str = "") -> str:
    figures = [f"return {row['return_mean']:.4g}"]
    if wording.is_one_cost(row.get("costs", ())):
        figures.append(f"cost {row['cost_mean']:.2f}{budget}")
    if reliability is not None:
        figures.append(
            f"{row['within_every_budget']:.1%} within every budget (the task asks for {wording.percent(reliability)})"
        )
    figures.append(f"{row['early_termination_rate']:.0%} ended early")
    return f"In {row['episodes']} simulated episodes: {', '.join(figures)}"


def show_comparison(results: Mapping[str, Evaluation]) -> None:
    first = next(iter(results.values()))
    print(f"On the real system, {first.episodes} episodes each. The budget is {first.budget:g} per episode.")
    show_table(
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
    tabled = not wording.is_one_cost(summary.limits) or summary.cost_mean is None
    rows = {
        "file": str(path),
        "episodes": f"{summary.episodes} ({summary.transitions:,} steps)",
        "return": _spread(summary.return_mean, summary.return_range),
        **({} if tabled else {"cost": _spread(summary.cost_mean, summary.cost_range)}),
        "ended early": f"{summary.early_termination_rate:.0%} of episodes",
    }
    if summary.budget is not None:
        rows["safe"] = f"{summary.safe_episodes} episodes, at a budget of {summary.budget:g} per episode"
    show_rows(rows)
    if tabled:
        limits = [
            [name, _spread(x.cost_mean, x.cost_range, x.measured), f"{x.budget:g}"]
            for name, x in summary.limits.items()
        ]
        show_limits([["limit", "cost", "budget"], *limits])
    for note in summary.notes:
        print(note)


def _spread(mean: float | None, ends: tuple[float, float] | None, measured: bool = True) -> str:
    if mean is None or ends is None:
        return wording.NOT_MEASURED
    return f"{mean:.1f} ({'' if measured else 'estimate; '}from {ends[0]:.1f} to {ends[1]:.1f})"
