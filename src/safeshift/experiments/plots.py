"""The papers' figures, drawn from records. Each function gives None if there are none for it."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from safeshift.experiments import meta_tables
from safeshift.experiments.records import Record
from safeshift.experiments.sim_to_real_tables import cost_ratio, in_order, share, variant_groups, with_sweep_ends
from safeshift.experiments.suites import ROBOTS, SWEEPS
from safeshift.experiments.summary import grouped
from safeshift.runs.report.charts import BLUE, GREY, RED, STYLE
from safeshift.tasks.catalogue import benchmark
from safeshift.tasks.datasets import record_logs
from safeshift.tasks.toy import in_hazard

Records = Sequence[Record]
ORANGE = "#e08a1e"


def _panels(rows: int, columns: int, width: float = 3.0, height: float = 2.5) -> tuple[Figure, Any]:
    figure = Figure((max(width * columns, 5), height * rows + 0.3))
    return figure, figure.subplots(rows, columns, squeeze=False)


def _bars(panels: Mapping[str, Mapping[str, Sequence[tuple[float, float]]]], unit: str) -> Figure | None:
    """A column for each panel. Each bar is the mean of its runs' (return, cost ratio), and each dot is a run."""
    if not panels:
        return None
    figure, axes = _panels(2, len(panels), 3.8)
    for (top, bottom), (title, bars) in zip(axes.T, panels.items(), strict=True):
        for place, runs in enumerate(map(np.array, bars.values())):
            for panel, values in zip((top, bottom), runs.T, strict=True):
                panel.bar(place, values.mean(), color=BLUE if panel is top else GREY)
                panel.scatter([place] * len(values), values, s=6, color="black", zorder=3)
        top.set(title=title, ylabel=unit, xticks=[])
        bottom.axhline(1, color=RED, linestyle="--")
        bottom.set(ylabel="cost over budget", ylim=(0, None))
        bottom.set_xticks(range(len(bars)), list(bars), rotation=35, ha="right")
    return figure


def _variant_bars(kind: str) -> Callable[[Records], Figure | None]:
    def draw(records: Records) -> Figure | None:
        runs = next((runs for title, runs in variant_groups(records) if title.startswith(kind)), [])
        panels = {
            robot: {
                name: [(share(run), cost_ratio(run)) for run in same]
                for name, same in grouped(own, lambda run: run.job.variant or run.job.label).items()
            }
            for robot, own in grouped(runs, lambda run: run.job.problem).items()
        }
        return _bars(panels, "return, % of oracle")

    return draw


def _with(records: Records, figure: str, robot: str) -> list[Record]:
    """The first run of each method and variant that has this figure."""
    own = sorted((r for r in records if figure in (r.figures or {}) and r.job.problem == robot), key=in_order)
    return [same[0] for same in grouped(own, lambda r: (r.job.label, r.job.variant, r.job.gap)).values()]


def _state_maps(robot: str) -> Callable[[Records], Figure | None]:
    def draw(records: Records) -> Figure | None:
        if not (runs := _with(records, "states", robot)):
            return None
        columns = min(len(runs), 4)
        figure, axes = _panels(-(-len(runs) // columns), columns)
        for panel in axes.flat[len(runs) if robot == "toy" else 0 :]:
            panel.set_axis_off()
        for panel, run in zip(axes.flat, runs, strict=False):
            if robot == "toy":
                grid = np.stack(np.meshgrid(np.linspace(-2, 22, 200), np.linspace(-6, 10, 200)), axis=-1)
                panel.contourf(grid[..., 0], grid[..., 1], in_hazard(grid), [0.5, 1.5], colors=[RED], alpha=0.15)
            for (name, points), colour in zip(run["states"].items(), (ORANGE, BLUE), strict=True):
                panel.scatter(*np.transpose(points), s=7, color=colour, alpha=0.7, linewidths=0, label=name)
            panel.set_title(run.job.label)
        figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2, markerscale=2)
        return figure

    return draw


def _curve(run: Record, name: str) -> tuple[np.ndarray, np.ndarray]:
    return np.array([point["steps"] / 1000 for point in run["curve"]]), np.array(
        [point[name] for point in run["curve"]]
    )


def sensitivity(records: Records) -> Figure | None:
    runs = [run for run in _with(with_sweep_ends(records), "curve", "ant") if run.job.gap == "gravity"]
    if not (swept := [name for name in SWEEPS if any(run.job.variant.startswith(name) for run in runs)]):
        return None
    figure, axes = _panels(2, len(swept), 3.8)
    for (top, bottom), name in zip(axes.T, swept, strict=True):
        own = {run.job.variant.removeprefix(name) or " x1": run for run in runs}
        for label, run in sorted(item for item in own.items() if item[0].startswith(" x")):
            top.plot(*_curve(run, "return"), label=label)
            bottom.plot(*_curve(run, "cost"))
        top.set(title=name, ylabel="real return")
        top.legend(fontsize=8, ncols=2)
        bottom.axhline(run["real"]["budget"], color=RED, linestyle="--")
        bottom.set(xlabel="thousand steps", ylabel="real cost")
    return figure


def uncertainty(records: Records) -> Figure | None:
    if not (runs := [run for run in _with(records, "curve", "ant") if not run.job.variant]):
        return None
    figure, axes = _panels(1, len(runs), 3.8)
    for panel, run in zip(axes[0], runs, strict=True):
        panel.plot(*_curve(run, "return"), color=BLUE)
        panel.set(title=f"ant {run.job.gap}", xlabel="thousand steps")
        panel.set_ylabel("real return", color=BLUE)
        (twin := panel.twinx()).plot(*_curve(run, "uncertainty"), color=ORANGE)
        twin.set_ylabel("inverse models' spread", color=ORANGE)
    return figure


def logged_episodes(records: Records) -> Figure | None:
    if not (robots := [robot for robot in ROBOTS if any(run.job.problem == robot for run in records)]):
        return None
    figure, axes = _panels(1, len(robots))
    for panel, robot in zip(axes[0], robots, strict=True):
        task, system = benchmark(robot).build()
        logs = record_logs(task, system)
        panel.scatter(logs.costs, logs.returns, s=9, color=BLUE, alpha=0.7, linewidths=0)
        panel.axvline(task.budget, color=RED, linestyle="--")
        panel.set(title=robot, xlabel="cost", ylabel="return")
    return figure


def _entry_bars(panels: Mapping[str, list[meta_tables.Entry]]) -> Figure | None:
    def figures(entry: meta_tables.Entry) -> list[tuple[float, float]]:
        return [(each["return"], each["cost"] / entry.record["budget"]) for each in entry.adaptations]

    bars = {
        title: {name: [*chain(*map(figures, same))] for name, same in grouped(own, lambda entry: entry.name).items()}
        for title, own in panels.items()
        if own
    }
    return _bars(bars, "return")


def _meta(records: Records, seen: bool = True) -> list[meta_tables.Entry]:
    return meta_tables.entries([record for record in records if record.job.kind == "meta"], seen)


def generalisation(records: Records) -> Figure | None:
    runs = [record for record in records if record.job.problem == "cheetah-vel"]
    kinds = (("unseen limits", False), ("seen limits", True))
    return _entry_bars({title: [e for e in _meta(runs, seen) if not e.is_variant] for title, seen in kinds})


def contrastive_ablation(records: Records) -> Figure | None:
    sampled = [entry for entry in _meta(records) if entry.name.startswith("costa thompson")]
    families = grouped(sampled, lambda entry: entry.record.job.problem)
    return _entry_bars({family: own for family, own in families.items() if any(e.record.job.variant for e in own)})


def adaptation_cost(records: Records) -> Figure | None:
    own = [entry for entry in _meta(records) if entry.record.job.method == "costa" and not entry.record.job.variant]
    if not (families := list(grouped(own, lambda entry: entry.record.job.problem).items())[:2]):
        return None
    figure, axes = _panels(1, len(families), 5, 3.6)
    for panel, (family, found) in zip(axes[0], families, strict=True):
        for name, same in grouped(found, lambda entry: entry.name).items():
            paid = [each["paid"] for entry in same for each in entry.adaptations]
            totals = [np.mean([sum(own[:count]) for own in paid]) for count in range(1 + max(map(len, paid)))]
            panel.plot(totals, label=name)
        panel.set(title=family, xlabel="trials", ylabel="cost paid so far", yscale="symlog")
        panel.yaxis.set_major_formatter("{x:g}")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2, fontsize=8)
    return figure


def transfer(records: Records) -> Figure | None:
    groups = grouped(meta_tables.transfers(records).items(), lambda item: (*item[0][:2], item[0][3]))
    if not groups:
        return None
    figure, ((returns, costs),) = _panels(1, 2, 4)
    for (label, family, transferred), items in groups.items():
        episodes, name = [key[2] for key, _ in items], f"{label}, {'transferred' if transferred else 'from scratch'}"
        returns.plot(episodes, [np.mean([run["return"] for run in own]) for _, own in items], marker="o", label=name)
        costs.plot(episodes, [np.mean([run["cost"] / run["budget"] for run in own]) for _, own in items], marker="o")
        returns.set(title=family, xlabel="logged episodes", ylabel="return", xscale="log")
    costs.axhline(1, color=RED, linestyle="--")
    costs.set(xlabel="logged episodes", ylabel="cost over budget", xscale="log")
    for panel in (returns, costs):
        panel.set_xticks(episodes, map(str, episodes))
        panel.minorticks_off()
    returns.legend(fontsize=8)
    return figure


def task_contexts(records: Records) -> Figure | None:
    if not (runs := _with(records, "contexts", "ant-dir") or _with(records, "contexts", "point")):
        return None
    figure, axes = _panels(1, len(runs), 2.4)
    for panel, run in zip(axes[0], runs, strict=True):
        for task, points in enumerate(run["contexts"]):
            panel.scatter(*np.transpose(points), s=12, alpha=0.7, linewidths=0, label=f"rule {task}")
        panel.set(title=f"{run.job.label} {run.job.variant}", xticks=[], yticks=[])
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


PLOTS: dict[str, tuple[str, Callable[[Records], Figure | None]]] = {
    "ablations": ("DASaR's ablations (its Fig. 1a, b)", _variant_bars("DASaR's ablations")),
    "data-size": ("Data size (DASaR's Fig. 1c)", _variant_bars("Data size")),
    "states": ("t-SNE of Ant's states under doubled gravity (DASaR's Fig. 2)", _state_maps("ant")),
    "sensitivity": ("Checkpoints under multiples of three settings (DASaR's Fig. 3)", sensitivity),
    "logs": ("The logged episodes (DASaR's Fig. 5)", logged_episodes),
    "toy": ("Paths around the toy's hazard (DASaR's Fig. 6)", _state_maps("toy")),
    "uncertainty": ("Real return and uncertainty (DASaR's Fig. 7)", uncertainty),
    "generalisation": ("Unseen and seen speed limits (COSTA's Fig. 3a)", generalisation),
    "transfer": ("Transfer to an unseen task (COSTA's Fig. 3b, c)", transfer),
    "contexts": ("t-SNE of one behaviour's contexts under each rule (COSTA's Fig. 4)", task_contexts),
    "contrastive": ("Thompson sampling with and without the contrastive loss (COSTA's Fig. 6a)", contrastive_ablation),
    "adaptation-cost": ("Cost paid while adapting (COSTA's Fig. 6b)", adaptation_cost),
}


def draw_all(records: Records, folder: Path) -> dict[str, Path]:
    """The files, by their titles."""
    folder.mkdir(parents=True, exist_ok=True)
    files = {}
    with matplotlib.rc_context(STYLE):
        for name, (title, draw) in PLOTS.items():
            if (figure := draw(records)) is not None:
                files[title] = folder / f"{name}.png"
                figure.suptitle(title, fontweight="bold", fontsize=10)
                figure.savefig(files[title], dpi=90, metadata={"Software": None})
    return files
