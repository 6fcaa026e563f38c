"""The commands that make, describe and convert logs."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import tyro

import safeshift
from safeshift.cli import output
from safeshift.cli.progress import ProgressBars


def data_make(
    task: Annotated[str, tyro.conf.arg(metavar="TASK")], /, out: Path, episodes: int = 100, seed: int = 0
) -> None:
    """Record a built-in task's behaviour policies on its real system.

    Args:
        task: A built-in task with one limit, since a dataset holds one cost.
        out: The dataset to create: *.npz, *.hdf5, or a Minari folder like hopper-v0.
        episodes: How many episodes, shared evenly among the five policies.
        seed: The seed of the starts and of the policies' noise.
    """
    output.show_data(out, safeshift.make_data(task, out=out, episodes=episodes, seed=seed))


def data_info(
    files: Annotated[tuple[str, ...], tyro.conf.arg(metavar="FILE ...")],
    /,
    budget: float | None = None,
    problem: Path | None = None,
    json: bool = False,
) -> None:
    """Describe the episodes in datasets.

    Args:
        files: NPZ, DSRL or D4RL HDF5, Minari, CSV or Parquet.
        budget: Count the episodes that are safe under this budget. Not for a problem with several limits.
        problem: A problem.toml whose task scores the steps, for logs with no costs. Its code is executed.
        json: Print JSON.
    """
    summary = safeshift.describe_data(files, budget=budget, problem=problem)
    if json:
        output.show_json(asdict(summary))
    else:
        output.show_data(files[0] if len(files) == 1 else f"{len(files)} files", summary)


def data_convert(
    files: Annotated[tuple[str, ...], tyro.conf.arg(metavar="FILE ...")],
    /,
    out: Path,
    format: Literal["npz", "dsrl", "minari"] | None = None,
    problem: Path | None = None,
) -> None:
    """Write datasets or logs as one dataset of another format.

    Args:
        files: NPZ, DSRL or D4RL HDF5, Minari, CSV or Parquet.
        out: What to create: *.npz, *.hdf5 for DSRL, or a folder like robot-v0 for Minari.
        format: By default the one that the name of --out gives.
        problem: A problem.toml with one limit, to score logs that have no costs. Its code is executed.
    """
    output.show_data(out, safeshift.convert_data(files, out=out, format=format, problem=problem))


def data_behaviours(
    task: Annotated[str, tyro.conf.arg(metavar="TASK")], /, out: Path, steps: int | None = None, seed: int = 0
) -> None:
    """Train a task's five behaviour policies with CPO, as the shipped ones were.

    Args:
        task: A built-in task; or ant-gait or cheetah-gait, to train with PPO the policy behind the families' logs.
        out: The safetensors file to create.
        steps: Steps for each of the three CPO runs. By default those of the shipped policies.
        seed: The training seed.
    """
    with ProgressBars() as bars:
        safeshift.train_behaviours(task, out=out, steps=steps, seed=seed, on_progress=partial(bars.update, task))
    print(f"Saved {out}")


def data_family(
    family: Annotated[str, tyro.conf.arg(metavar="FAMILY")], /, out: Path, episodes: int = 300, seed: int = 0
) -> None:
    """Record a built-in family's logs, with a family.toml that names them.

    Args:
        family: A built-in family.
        out: The directory to create.
        episodes: How many episodes of each training task.
        seed: The seed of the starts and of the behaviours' noise.
    """
    for file, summary in safeshift.make_family(family, out=out, episodes=episodes, seed=seed).items():
        output.show_data(file, summary)
        print()
    print(f"Saved {out / 'family.toml'}")
