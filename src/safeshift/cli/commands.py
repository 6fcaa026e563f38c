"""The commands that lead to a run. A function's signature gives the flags, and its docstring the help."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import safeshift
from safeshift.cli import output
from safeshift.cli.arguments import (
    EarlierRun,
    Files,
    Gaps,
    ProblemName,
    RunPath,
    Settings,
    UnsafeError,
    gaps_of,
    settings_of,
)
from safeshift.cli.progress import ProgressBars

if TYPE_CHECKING:
    from safeshift.runs.directory import Run
    from safeshift.runs.meta import MetaRun


def demo(out: Path | None = None, seed: int = 0) -> None:
    """Train a cheetah in a wrong simulator, with `auto` and naively, and compare both on the real system.

    Args:
        out: A new directory for the runs and the picture. By default the first free runs/demo-N.
        seed: The training seed.
    """
    with ProgressBars() as bars:
        result = safeshift.demo(out, seed=seed, on_progress=bars.update)
    print(*result.decisions, sep="\n")
    output.show_comparison(result.evaluations)
    print(f"Picture: {result.picture}")


def list_built_ins(json: bool = False) -> None:
    """List the built-in tasks with their budgets, and the gaps, families, methods, presets, strategies and suites.

    Args:
        json: Print JSON.
    """
    built_ins = safeshift.available()
    if json:
        output.show_json(built_ins)
    else:
        output.show_built_ins(built_ins)


def init(mjcf: Path, logs: Files = (), out: Path = Path()) -> None:
    """Draft problem.toml and task.py from a model and the header of its logs.

    Args:
        mjcf: The robot's MJCF file.
        logs: CSV or Parquet files, or globs.
        out: The folder to write the two files in. Neither is ever overwritten.
    """
    drafted = safeshift.init(mjcf=mjcf, logs=sum(logs, ()), out=out)
    print(f"Saved {drafted.problem} and {drafted.task}. Before you go on:")
    print(f"- Write your reward and cost in {drafted.task}. Those in it are only examples.")
    print(f"- Choose the budget in {drafted.problem}, and confirm its control period, horizon and columns.")
    if drafted.unmatched:
        print(f"- Name the columns of {', '.join(drafted.unmatched)} there, which could not be guessed.")
    print(f"Then: safeshift check {shlex.quote(str(drafted.problem))}")


def check(
    problem: ProblemName,
    /,
    logs: Files = (),
    held_out: Files = (),
    gap: Gaps = (),
    seed: int = 0,
    set: Settings = (),
    json: bool = False,
) -> None:
    """Say how wrong the simulator is, how much grounding recovers, and whether the logs will do.

    It also shows how the logged controller does on each limit.

    Args:
        problem: A problem.toml, whose Python files are executed, or a built-in task.
        logs: Files or globs, in place of those that the problem names.
        held_out: Files to measure the errors on, which nothing is fitted to. By default a tenth of the logs.
        gap: How a built-in task's simulator is wrong, as in gravity=2.
        seed: The seed of the fits.
        set: Changes to the settings of `auto`.
        json: Print JSON.
    """
    with ProgressBars() as bars:
        result = safeshift.check(
            problem,
            logs=sum(logs, ()),
            held_out=sum(held_out, ()),
            gap=gaps_of(gap),
            seed=seed,
            settings=settings_of(set),
            on_progress=partial(bars.update, "check"),
        )
    if json:
        output.show_json(asdict(result))
    else:
        output.show_checkup(result)


def calibrate(
    problem: ProblemName,
    /,
    out: Path,
    logs: Files = (),
    held_out: Files = (),
    gap: Gaps = (),
    seed: int = 0,
    set: Settings = (),
    json: bool = False,
) -> None:
    """Fit an MJCF model to its logs. Write it for any MuJoCo tool, with its parameters and a report.

    Args:
        problem: A problem.toml, which needs no task, or a built-in task. Any Python files that it names are executed.
        out: The directory to create. One that exists is never overwritten.
        logs: Files or globs, in place of those that the problem names.
        held_out: Files to measure the errors on, which nothing is fitted to. By default a fifth of the logs.
        gap: How a built-in task's simulator is wrong, as in gravity=2.
        seed: The seed of the fits.
        set: Changes to the settings of the fit, as in calibration.steps=3000.
        json: Print JSON.
    """
    with ProgressBars() as bars:
        result = safeshift.calibrate(
            problem,
            out=out,
            logs=sum(logs, ()),
            held_out=sum(held_out, ()),
            gap=gaps_of(gap),
            seed=seed,
            settings=settings_of(set),
            on_progress=partial(bars.update, "calibrate"),
        )
    if json:
        output.show_json(asdict(result))
    else:
        output.show_calibrated(result)


def train(
    problem: ProblemName,
    /,
    out: Path,
    gap: Gaps = (),
    method: str = "auto",
    preset: str = "fast",
    logs: Files = (),
    start: EarlierRun = None,
    budget: float | None = None,
    sensor_noise: float = 0.0,
    seed: int = 0,
    set: Settings = (),
    tensorboard: bool = False,
    device: Literal["cpu", "gpu"] = "cpu",
) -> None:
    """Train a controller from a simulator and logs of the real system.

    Args:
        problem: A problem.toml, whose Python files are executed, or a built-in task; see `safeshift list`.
        out: The run directory to create. One that exists is never overwritten.
        gap: How a built-in task's simulator is wrong, as in gravity=2.
        method: See `safeshift list`. Your own is module:attribute, which is imported.
        preset: The method's settings: fast, paper or an ablation.
        logs: Files or globs, in place of those that the problem names or a built-in task regenerates.
        start: An earlier run, whose controller is refined and whose logs are added.
        budget: The limit on mean undiscounted cost per episode, for a task with one limit. By default its own.
        sensor_noise: For a built-in task, the level of noise in its logs and in what the evaluated controller sees.
        seed: The training seed.
        set: Changes to the preset, as in learner.steps=100000. A run's run.json shows all the names.
        tensorboard: Also log the metrics for TensorBoard, in the run directory.
        device: Where the networks learn. Physics always runs on the CPU.
    """
    with ProgressBars() as bars, resumable(out):
        run = safeshift.train(
            problem,
            out=out,
            gap=gaps_of(gap),
            method=method,
            preset=preset,
            logs=sum(logs, ()),
            start=start,
            budget=budget,
            sensor_noise=sensor_noise,
            seed=seed,
            settings=settings_of(set),
            tensorboard=tensorboard,
            device=device,
            on_progress=partial(bars.update, method),
        )
    conclude(run)


def resume(run: RunPath, /, device: Literal["cpu", "gpu"] | None = None) -> None:
    """Continue a stopped run of `train` or `meta train` from its last checkpoint.

    Args:
        run: A run directory. Its copies of your Python files are executed.
        device: Where the networks learn. By default where the run began, or the CPU if there is no GPU.
    """
    with ProgressBars() as bars, resumable(run):
        finished = safeshift.resume(run, device=device, on_progress=partial(bars.update, "resume"))
    conclude(finished)


@contextmanager
def resumable(run: Path) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt, OSError:
        if (run / "run.json").is_file():
            print(f"To go on from the last checkpoint: safeshift resume {shlex.quote(str(run))}", file=sys.stderr)
        raise


def conclude(run: Run | MetaRun) -> None:
    """Shows a finished run, and the command to go on with."""
    from safeshift.runs.meta import MetaRun

    path, record = shlex.quote(str(run.path)), run.record
    if isinstance(run, MetaRun):
        output.show_meta_run(run)
        target = "--system FILE.py" if record.logs and record.logs.files else f"--task {run.model.tasks[0]}"
        advice, next_step = (
            f"The run is kept in {run.path}; do not trust it on that task",
            f"meta adapt {path} {target}",
        )
    else:
        output.show_run(run)
        advice = f"The best one found is kept in {run.path}; do not deploy it"
        next_step = f"evaluate {path}" if record.problem is None else f"assess {path} --logs 'trials/*.csv'"
    if run.objection:
        raise UnsafeError(f"no controller fit to deploy was found: {run.objection}. {advice}.")
    print(f"Training measures nothing on the real system. For that: safeshift {next_step}")
