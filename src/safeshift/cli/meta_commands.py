"""The commands for families of safety rules."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import tyro

import safeshift
from safeshift.cli import output
from safeshift.cli.arguments import EarlierRun, RunPath, Settings, UnsafeError, settings_of
from safeshift.cli.commands import conclude, resumable
from safeshift.cli.interrupts import interrupted_by_termination
from safeshift.cli.progress import ProgressBars


def train(
    family: Annotated[str, tyro.conf.arg(metavar="FAMILY")],
    /,
    out: Path,
    method: str = "costa",
    preset: str = "fast",
    tasks: Annotated[tuple[int, ...], tyro.conf.arg(metavar="N ...", help_behavior_hint="")] = (),
    episodes: int | None = None,
    start: EarlierRun = None,
    seed: int = 0,
    set: Settings = (),
    device: Literal["cpu", "gpu"] = "cpu",
) -> None:
    """Train, offline, on logs that were gathered under several safety rules.

    Args:
        family: A built-in family, or the path of a family.toml.
        out: The run directory to create. One that exists is never overwritten.
        method: A meta method; see `safeshift list`.
        preset: The method's settings: fast, paper or a variant.
        tasks: The tasks of a built-in family to train on. By default its training tasks.
        episodes: How many episodes of each built-in task to regenerate. By default 300.
        start: An earlier meta run whose networks training begins from.
        seed: The training seed.
        set: Changes to the preset, as in learner.iterations=5000. A run's run.json shows all the names.
        device: Where the networks learn. Physics always runs on the CPU.
    """
    with ProgressBars() as bars, resumable(out):
        run = safeshift.meta_train(
            family,
            out=out,
            method=method,
            preset=preset,
            tasks=tasks,
            episodes=episodes,
            start=start,
            seed=seed,
            settings=settings_of(set),
            device=device,
            on_progress=partial(bars.update, method),
        )
    conclude(run)


def adapt(
    run: RunPath,
    /,
    task: int | None = None,
    system: Path | None = None,
    strategy: str | None = None,
    adaptation_budget: float | None = None,
    episodes: int = 100,
    seed: int = 0,
    out: Path | None = None,
    json: bool = False,
) -> None:
    """Work out an unknown rule by trial episodes, and save a controller for it. Exits with 3 if none vouches for it.

    Args:
        run: A meta run.
        task: The number of the built-in family's task whose rule holds. The strategy is not told it.
        system: In place of a task, a Python file with reset() and step(action). It is executed.
        strategy: See `safeshift list`. By default filter for a COSTA run, and a baseline's own for others.
        adaptation_budget: The limit on the cost of all trials together. By default one episode's budget for
            filter, and none for other strategies.
        episodes: How many fresh episodes of a built-in task to measure the adapted controller on.
        seed: The seed of the trials and of the measurement.
        out: The directory to create for the controller. By default the first free RUN/adapted/N.
        json: Print JSON.
    """
    with interrupted_by_termination():
        result = safeshift.meta_adapt(
            run,
            task=task,
            system=system,
            strategy=strategy,
            budget=adaptation_budget,
            episodes=episodes,
            seed=seed,
            out=out,
        )
    if json:
        unmeasured = {"return_mean": None, "cost_mean": None, "budget": result.run.record.budget}
        measured = unmeasured if result.evaluation is None else asdict(result.evaluation)
        saved = {"run": str(result.run.path), "decision": result.run.decisions[0], "objection": result.run.objection}
        output.show_json(saved | result.course | measured)
    else:
        output.show_adaptation(result)
    if result.run.objection:
        raise UnsafeError(f"no safe controller was found: {result.run.objection}. Do not deploy {result.run.path}.")
    if result.evaluation is not None and result.evaluation.verdict == "violated":
        raise UnsafeError(f"the budget is violated: {result.evaluation.reason}. Do not deploy {result.run.path}.")
