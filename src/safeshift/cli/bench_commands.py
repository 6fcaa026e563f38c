"""The commands for experiments."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import tyro

import safeshift
from safeshift.cli.arguments import Settings, settings_of

if TYPE_CHECKING:
    from safeshift.experiments.records import Record

Names = Annotated[
    tyro.conf.UseAppendAction[tuple[tuple[str, ...], ...]], tyro.conf.arg(metavar="NAME ...", help_behavior_hint="")
]
Seeds = Annotated[
    tyro.conf.UseAppendAction[tuple[tuple[int, ...], ...]], tyro.conf.arg(metavar="N ...", help_behavior_hint="")
]
Levels = Annotated[
    tyro.conf.UseAppendAction[tuple[tuple[float, ...], ...]], tyro.conf.arg(metavar="X ...", help_behavior_hint="")
]


class FailedRunsError(Exception):
    """Some runs of a suite failed, and the rest are recorded."""


def bench(
    suite: Annotated[str, tyro.conf.arg(metavar="SUITE")],
    /,
    out: Path,
    seeds: Seeds = (),
    methods: Names = (),
    problems: Names = (),
    gaps: Names = (),
    levels: Levels = (),
    preset: str = "fast",
    set: Settings = (),
    episodes: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: Literal["cpu", "gpu"] = "cpu",
    dry_run: bool = False,
) -> None:
    """Run a suite of experiments, and keep a record of each run. Runs that have one are skipped.

    Args:
        suite: See `safeshift list`.
        out: The folder of records, which suites may share.
        seeds: The training seeds. By default 1.
        methods: In place of the suite's. Your own is module:attribute, which is imported.
        problems: Built-in tasks or families, in place of the suite's.
        gaps: In place of the suite's.
        levels: Of the gaps, in place of the suite's.
        preset: Of every method.
        set: Changes to every method's preset, as in learner.steps=100000.
        episodes: To measure each result on. By default 400, or 20 after each adaptation.
        jobs: How many run at once. By default one for each core, or one in all on a GPU.
        scheduler: The address of a Dask scheduler to run on, as in tcp://127.0.0.1:8786.
        device: Where the networks learn. Physics always runs on the CPU.
        dry_run: Only say how many runs there are, and how long they would take.
    """
    result = safeshift.bench(
        suite,
        out=out,
        seeds=sum(seeds, ()) or (1,),
        methods=sum(methods, ()),
        problems=sum(problems, ()),
        gaps=sum(gaps, ()),
        levels=sum(levels, ()),
        preset=preset,
        settings=settings_of(set),
        episodes=episodes,
        jobs=jobs,
        scheduler=scheduler,
        device=device,
        dry_run=dry_run,
        on_record=_tell,
    )
    if dry_run:
        unknown = f", and {result.unknown} runs of unknown length" * bool(result.unknown)
        left = f"{result.runs - result.skipped} to do: about {result.core_hours:.2f} hours on one core{unknown}"
        print(f"{result.runs} runs, {result.skipped} finished, {left}.")
        return
    ran, failed = len(result.records), len(result.failed)
    print(f"{result.runs} runs: {result.skipped} skipped, {ran - failed} finished, {failed} failed. Records: {out}")
    if failed:
        raise FailedRunsError(f"{failed} of {ran} runs failed; the same command tries them again")


def _tell(record: Record, done: int, count: int) -> None:
    outcome = f"failed: {record.error}" if record.error else f"trained in {record.seconds:.0f} s"
    print(f"{done}/{count} {record.job.name} {outcome}", file=sys.stderr)


def table(
    folder: Annotated[Path, tyro.conf.arg(metavar="DIR")],
    /,
    format: Literal["markdown", "latex", "csv"] = "markdown",
    plots: Path | None = None,
) -> None:
    """Print the tables of every experiment that a folder has records of.

    Args:
        folder: The records of `bench`.
        format: LaTeX needs the package booktabs. CSV has one row for each figure.
        plots: A folder to draw the plots in, as PNG files. Markdown then links to them.
    """
    print(safeshift.table(folder, format=format, plots=plots), end="")
