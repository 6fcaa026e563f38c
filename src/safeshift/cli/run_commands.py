"""The commands that measure a run, or take something out of it."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import tyro

import safeshift
from safeshift.cli import output
from safeshift.cli.arguments import (
    Files,
    RunPath,
    UnsafeError,
)


def evaluate(
    run: RunPath,
    /,
    episodes: int = 1000,
    seed: int = 0,
    on: Literal["real", "grounded", "simulator"] | None = None,
    mjcf: Path | None = None,
    distilled: bool = False,
    json: bool = False,
) -> None:
    """Run a stored controller, and say whether it meets the budget of each limit.

    Args:
        run: A run directory. Its copies of your Python files are executed.
        episodes: How many episodes to measure.
        seed: The seed of the episodes' starts.
        on: Where to measure. By default the first of these that the run has. Only the real system can give `met`.
        mjcf: Another model of the robot to measure in.
        distilled: Measure the one network that DASaR exports.
        json: Print JSON.
    """
    result = safeshift.evaluate(run, episodes=episodes, seed=seed, on=on, mjcf=mjcf, distilled=distilled)
    if json:
        output.show_json(asdict(result))
    else:
        output.show_evaluation(result)


def assess(
    run: RunPath,
    /,
    logs: Files = (),
    trust_logs: bool = False,
    problem: Path | None = None,
    restart: Annotated[str | None, tyro.conf.arg(metavar="REASON")] = None,
    json: bool = False,
) -> None:
    """Give the verdict from logs of real trials. Exits with 3 unless every limit is shown to be met.

    Args:
        run: A run directory. Its copies of your Python files are executed.
        logs: The trials, written as the training logs were. They join those that the run has kept.
        trust_logs: Count every trial, though its actions differ from the controller's or it repeats another.
        problem: A problem.toml with other rules to judge by. The result is kept apart.
        restart: Leave the earlier trials and their verdict behind, for this reason, as after a repair.
        json: Print JSON.
    """
    result = safeshift.assess(run, logs=sum(logs, ()), trust_logs=trust_logs, problem=problem, restart=restart)
    if json:
        output.show_json(asdict(result))
    else:
        output.show_evaluation(result)
    if result.verdict != "met":
        raise UnsafeError(f"the budget is not shown to be met: {result.reason}")


def export(run: RunPath, /, out: Path, episodes: int = 400, single_precision: bool = False) -> None:
    """Write a run's controller as one ONNX file, from raw readings to physical action, with a description.

    A controller of sensors or commands has an input for each, and `memory`, which is zeros when an episode starts.

    Args:
        run: A run directory.
        out: The directory to create.
        episodes: For DASaR on a built-in task, how many real episodes to measure the distilled network on.
        single_precision: Compute in float32, for a runtime that has no float64.
    """
    exported = safeshift.export(run, out=out, episodes=episodes, single_precision=single_precision)
    output.show_export(exported)
    if exported.objection:
        raise UnsafeError(f"do not deploy {exported.file}: {exported.objection}")


def report(run: RunPath, /, out: Path | None = None, video: bool = False) -> None:
    """Write one self-contained HTML page about a run.

    Args:
        run: A run directory.
        out: The file to create. By default report.html in the run, which is replaced.
        video: Add a simulated episode. It needs one of MuJoCo's renderers.
    """
    print(f"Saved {safeshift.report(run, out=out, video=video)}")
