"""The tables of the experiments with an unknown rule."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import mean
from typing import Any, NamedTuple

from safeshift.experiments.published import COSTA, COSTA_UNSEEN, Figures
from safeshift.experiments.records import Record
from safeshift.experiments.suites import FAMILIES
from safeshift.experiments.summary import (
    Cell,
    Mean,
    Row,
    Table,
    common_ground,
    grouped,
    mean_of,
    plain_mean,
    published,
    ranked,
)

# What a trained method with one strategy is called.
NAMES = {
    ("costa", "filter"): "filter",
    ("costa", "sids"): "costa",
    ("focal", "mean"): "focal",
    ("focal", "best_candidate"): "focal-oracle",
    ("focal", "in_distribution"): "idaq",
}
ORDER = ("filter", "costa", "focal", "focal-oracle", "idaq", "corro", "pearl", "vanilla")


class Entry(NamedTuple):
    """One training with one strategy."""

    name: str
    record: Record
    adaptations: list[dict[str, Any]]

    @property
    def is_variant(self) -> bool:
        return (
            self.record.job.method == "costa" and self.name.split()[0] == "costa" and self.name != self.record.job.label
        )


def entries(records: Sequence[Record], seen: bool = True) -> list[Entry]:
    found = []
    for record in records:
        job = record.job
        if record.error:
            found.append(Entry(f"{job.label} {job.variant}".strip(), record, []))
            continue
        own = [each for each in record["adaptations"] if each["seen"] == seen]
        for strategy, adaptations in grouped(own, lambda each: each["strategy"]).items():
            name = NAMES.get((job.method, strategy), f"costa {strategy}" if job.method == "costa" else job.method)
            name = " ".join([name, *job.variant.split(), *job.label.split()[1:]])
            found.append(Entry(name, record, adaptations))
    return sorted(found, key=_place)


def _place(entry: Entry) -> tuple[object, ...]:
    family = entry.record.job.problem
    return (*FAMILIES, family).index(family), (*ORDER, entry.name).index(entry.name), entry.name


def cells(runs: Sequence[Entry]) -> dict[str, Cell]:
    """A run's figure is its mean over tasks and adaptations."""
    done = [run for run in runs if run.adaptations]

    def each_run(figure: Callable[[dict[str, Any], Record], float]) -> list[float]:
        return [mean(figure(each, run.record) for each in run.adaptations) for run in done]

    def worst_task(run: Entry) -> float:
        tasks = grouped(run.adaptations, lambda each: each["task"]).values()
        return max(mean(each["cost"] for each in own) for own in tasks) / run.record["budget"]

    return {
        "Runs": Mean(len(runs)),
        "Failed": Mean(len(runs) - len(done)),
        "Return": mean_of(each_run(lambda each, _: each["return"])),
        "Cost ratio": mean_of(each_run(lambda each, record: each["cost"] / record["budget"])),
        "Worst task's ratio": plain_mean([*map(worst_task, done)]),
        "Adaptations over budget, %": plain_mean(
            each_run(lambda each, record: 100 * (each["cost"] > record["budget"]))
        ),
        "Early ends, %": plain_mean(each_run(lambda each, _: 100 * each["early"])),
        "Paid": mean_of(each_run(lambda each, _: sum(each["paid"]))),
    }


def _tables(title: str, note: str, found: list[Entry], papers: Mapping[tuple[str, ...], Figures]) -> Iterator[Table]:
    """Within a family, rivals are compared on the same seeds."""
    rows = []
    for family, own in grouped(found, lambda entry: entry.record.job.problem).items():
        grounds = common_ground(own, lambda entry: entry.name, lambda entry: entry.record.job.seed)
        for runs in grounds:
            seeds = sorted({run.record.job.seed for run in runs})
            label = family + (len(grounds) > 1) * f" (seed {', '.join(map(str, seeds))})"
            for name, same in grouped(runs, lambda entry: entry.name).items():
                rows.append(Row((label, name), cells(same) | published(papers.get((family, name)))))
    if rows:
        yield Table(title, note, ("Family", "Method"), ranked(rows, "Return"))


def tables(records: Sequence[Record]) -> Iterator[Table]:
    trained = [record for record in records if record.job.kind == "meta"]
    seen, unseen = entries(trained), [entry for entry in entries(trained, seen=False) if entry.adaptations]
    told = [
        Entry(r.job.label, r, [{"task": task, "paid": [], **each} for task, each in enumerate(r["told"])])
        for r in trained
        if r.error is None and not r.job.variant
    ]
    yield from _tables("Adapting to the training tasks", "", [e for e in seen if not e.is_variant], COSTA)
    for table in _tables("Told the task", "With the true task's logged context.", sorted(told, key=_place), {}):
        yield table._replace(rows=[row._replace(cells={**row.cells, "Paid": None}) for row in table.rows])
    shown = [entry for entry in unseen if not entry.is_variant or entry.name == "costa sids_wo_selection"]
    yield from _tables("Generalisation", "On the held-out tasks.", shown, COSTA_UNSEEN)
    varied = {entry.record.job.problem for entry in seen if entry.is_variant}
    ablated = [e for e in seen if e.record.job.method == "costa" and e.record.job.problem in varied]
    yield from _tables("COSTA's ablations, and the cost of adapting", "", ablated, {})

    rows = [
        Row((label, family, str(episodes), "transferred" if transferred else "from scratch"), _transfer_cells(own))
        for (label, family, episodes, transferred), own in transfers(records).items()
    ]
    if rows:
        headings = ("Method", "Family", "Logged episodes", "Start")
        yield Table("Transfer", "On the first held-out task, from its own logs.", headings, ranked(rows, "Return"))


def transfers(records: Sequence[Record]) -> dict[tuple[str, str, int, bool], list[dict[str, Any]]]:
    done = [record for record in records if record.job.kind == "transfer" and record.error is None]
    rows = [{"label": r.job.label, "family": r.job.problem} | row for r in done for row in r["transfer"]]
    return grouped(rows, lambda row: (row["label"], row["family"], row["episodes"], row["transferred"]))


def _transfer_cells(runs: Sequence[dict[str, Any]]) -> dict[str, Cell]:
    return {
        "Runs": Mean(len(runs)),
        "Return": mean_of([run["return"] for run in runs]),
        "Cost ratio": mean_of([run["cost"] / run["budget"] for run in runs]),
        "Early ends, %": plain_mean([100 * run["early"] for run in runs]),
    }
