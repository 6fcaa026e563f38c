"""The tables of the experiments with a wrong simulator."""

from collections.abc import Callable, Iterator, Sequence

from safeshift.core.terms import MAX_FAILURE_RATE
from safeshift.experiments.published import DASAR
from safeshift.experiments.records import Job, Record
from safeshift.experiments.suites import PAPER_GAPS, PAPER_METHODS, SWEEP_ENDS, SWEEPS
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
from safeshift.methods.catalogue import DASAR_ABLATIONS

SHARE = "Return, % of oracle"
ORDER = ("auto", *PAPER_METHODS, "cloned")
FAMILIES_OF_VARIANTS: dict[str, Callable[[str], bool]] = {
    "DASaR's ablations": lambda variant: variant in DASAR_ABLATIONS,
    "Data size": lambda variant: variant.endswith(" episodes"),
    "Sensitivity": lambda variant: variant.split()[0] in SWEEPS,
}


def cost_ratio(record: Record) -> float:
    return record["real"]["cost_mean"] / record["real"]["budget"]


def share(record: Record) -> float:
    return 100 * record["real"]["return_mean"] / record["oracle_return"]


def min_max_score(record: Record) -> float:
    low, high = record["logged_returns"]
    return 100 * (record["real"]["return_mean"] - low) / (high - low)


def cells(runs: Sequence[Record]) -> dict[str, Cell]:
    done = [run for run in runs if run.error is None]
    early = [run["real"]["early_termination_rate"] for run in done]
    return {
        "Runs": Mean(len(runs)),
        "Failed": Mean(len(runs) - len(done)),
        SHARE: mean_of([*map(share, done)]),
        "Cost ratio": mean_of([*map(cost_ratio, done)]),
        "Runs over budget, %": plain_mean([100 * (cost_ratio(run) > 1) for run in done]),
        "Runs that fall, %": plain_mean([100 * (rate > MAX_FAILURE_RATE) for rate in early]),
        "Early ends, %": plain_mean([100 * rate for rate in early]),
        "Min-max score": plain_mean([*map(min_max_score, done)]),
    }


def _rows(records: Sequence[Record], labels: Callable[[Job], tuple[str, ...]], papers: bool = True) -> list[Row]:
    groups = grouped(records, lambda record: labels(record.job))
    return ranked(
        [Row(key, cells(runs) | published(DASAR.get(key) if papers else None)) for key, runs in groups.items()], SHARE
    )


def _setting(record: Record) -> tuple[object, ...]:
    return record.job.problem, record.job.gap, record.job.level, record.job.seed


def _extent(records: Sequence[Record]) -> str:
    settings = {_setting(record) for record in records}
    by_levels = grouped(
        grouped(settings, lambda setting: str(setting[0])).items(),
        lambda robot: ", ".join(f"{level:g}" for level in sorted({setting[2] for setting in robot[1]})),  # type: ignore[type-var]
    )
    parts = [
        f"{', '.join(sorted(name for name, _ in robots))} at level {levels}" for levels, robots in by_levels.items()
    ]
    return f"All ran in the same settings, {len(settings)} in all: {'; '.join(sorted(parts))}."


def in_order(record: Record) -> tuple[object, ...]:
    job = record.job
    gap = PAPER_GAPS.index(job.gap) if job.gap in PAPER_GAPS else len(PAPER_GAPS)
    method = ORDER.index(job.method) if job.method in ORDER else len(ORDER)
    return job.problem, gap, job.gap or "", method, job.label, -(job.logged_episodes or 1e9), job.variant


def with_sweep_ends(records: Sequence[Record]) -> list[Record]:
    """And again, under its name in a sweep, each ablation that is a point of one."""
    swept = {_setting(record) for record in records if record.job.variant.partition(" ")[0] in SWEEPS}
    ends = [record for record in records if record.job.variant in SWEEP_ENDS and _setting(record) in swept]
    renamed = [end.job.model_copy(update={"variant": SWEEP_ENDS[end.job.variant]}) for end in ends]
    return [*records, *(end.model_copy(update={"job": job}) for end, job in zip(ends, renamed, strict=True))]


def variant_groups(records: Sequence[Record]) -> Iterator[tuple[str, list[Record]]]:
    """Each kind of variant with the plain runs of the same settings."""
    records = with_sweep_ends(records)
    for title, belongs in FAMILIES_OF_VARIANTS.items():
        varied = [record for record in records if record.job.variant and belongs(record.job.variant)]
        for label, own in grouped(varied, lambda record: record.job.label).items():
            settings = {*map(_setting, own)}
            plain = [r for r in records if not r.job.variant and r.job.label == label and _setting(r) in settings]
            for runs in common_ground([*plain, *own], lambda record: record.job.variant, _setting):
                yield title + (label != "dasar") * f" of {label}", sorted(runs, key=in_order)


def tables(records: Sequence[Record]) -> Iterator[Table]:
    records = sorted(records, key=in_order)
    plain = [record for record in records if not record.job.variant]
    by_cell = ("Robot", "Gap", "Method")
    kinds = grouped(plain, lambda r: "paper" if r.job.gap in PAPER_GAPS else r.job.gap and r.job.problem == "toy")
    for title, own in (("Wrong parameters", kinds.get("paper")), ("Structural gaps", kinds.get(False))):
        for runs in common_ground(own or [], lambda record: record.job.label, _setting):
            methods, papers = len({run.job.label for run in runs}), title == "Wrong parameters"
            name = f"{title}, {methods} method{'s' * (methods > 1)}"
            yield Table(name, _extent(runs), ("Method",), _rows(runs, lambda job: (job.label,), papers))
            yield Table(f"{name}, by cell", "", by_cell, _rows(runs, lambda j: (j.problem, j.gap or "", j.label)))
    for title, runs in variant_groups(records):
        rows = _rows(runs, lambda job: (job.problem, job.gap or "", job.variant or job.label))
        yield Table(title, _extent(runs), ("Robot", "Gap", "Variant"), rows)
    for title, own in (("The toy case", kinds.get(True)), ("Trained and judged on one system", kinds.get(None))):
        for runs in common_ground(own or [], lambda record: record.job.label, _setting):
            returns = grouped([r for r in runs if r.error is None], lambda r: (r.job.problem, r.job.label))
            rows = [
                row._replace(cells={**row.cells, "Return": mean_of([r["real"]["return_mean"] for r in own])})
                for row in _rows(runs, lambda job: (job.problem, job.label))
                for own in [returns.get(row.labels, [])]  # type: ignore[arg-type]
            ]
            yield Table(title, "", ("Task", "Method"), rows)
