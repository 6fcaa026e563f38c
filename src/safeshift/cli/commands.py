"""One function per command. Its signature gives the flags, and its docstring the help."""

import json as json_format
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

import safeshift
from safeshift.cli import output
from safeshift.cli.progress import ProgressBars
from safeshift.core.errors import InputError

# Both `--gap a=1 b=2` and `--gap a=1 --gap b=2`: a repeated flag must not silently drop the first.
Words = tyro.conf.UseAppendAction[tuple[tuple[str, ...], ...]]


class NoSafeControllerError(Exception):
    """Training ran to its end, and its best controller should not be deployed."""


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
    """List the built-in tasks, gaps, families, methods, presets and strategies.

    Args:
        json: Print JSON.
    """
    built_ins = safeshift.available()
    if json:
        output.show_json(built_ins)
    else:
        output.show_built_ins(built_ins)


def train(
    problem: Annotated[str, tyro.conf.arg(metavar="PROBLEM")],
    /,
    out: Path,
    gap: Annotated[Words, tyro.conf.arg(metavar="NAME=LEVEL ...", help_behavior_hint="")] = (),
    method: str = "auto",
    preset: str = "fast",
    logs: Annotated[Words, tyro.conf.arg(metavar="FILE ...", help_behavior_hint="")] = (),
    budget: float | None = None,
    sensor_noise: float = 0.0,
    seed: int = 0,
    set: Annotated[Words, tyro.conf.arg(metavar="NAME=VALUE ...", help_behavior_hint="")] = (),
) -> None:
    """Train a controller from a simulator and logs of the real system.

    Args:
        problem: A built-in task; see `safeshift list`.
        out: The run directory to create. One that exists is never overwritten.
        gap: How the simulator is wrong, as in gravity=2.
        method: See `safeshift list`.
        preset: The method's settings: fast, paper or an ablation.
        logs: NPZ files or globs. By default the task's standard 100 episodes are regenerated.
        budget: The limit on mean undiscounted cost per episode. By default the task's own.
        sensor_noise: The level of noise in the regenerated logs, and in what the controller sees when evaluated.
        seed: The training seed.
        set: Changes to the preset, as in learner.steps=100000. A run's run.json shows all the names.
    """
    gaps = {name: _level(name, text) for name, text in _assignments("--gap", gap)}
    with ProgressBars() as bars:
        run = safeshift.train(
            problem,
            out=out,
            gap=gaps,
            method=method,
            preset=preset,
            logs=sum(logs, ()),
            budget=budget,
            sensor_noise=sensor_noise,
            seed=seed,
            settings=settings_of(set),
            on_progress=partial(bars.update, method),
        )
    output.show_run(run)
    if run.objection:
        raise NoSafeControllerError(f"{run.objection}. The least unsafe one is kept in {run.path}; do not deploy it.")
    print(f"Nothing is measured on the real system yet: safeshift evaluate {shlex.quote(str(run.path))}")


def evaluate(
    run: Annotated[Path, tyro.conf.arg(metavar="RUN")],
    /,
    episodes: int = 1000,
    seed: int = 0,
    on: Literal["real", "simulator"] = "real",
    json: bool = False,
) -> None:
    """Measure a run's controller, and say whether it meets its budget.

    Args:
        run: A run directory.
        episodes: How many episodes to measure.
        seed: The seed of the episodes' starts, which training never sees.
        on: Where to measure. Only the real system can give the verdict `met`.
        json: Print JSON.
    """
    result = safeshift.evaluate(run, episodes=episodes, seed=seed, on=on)
    if json:
        output.show_json(asdict(result))
    else:
        output.show_evaluation(result)


def data_make(
    task: Annotated[str, tyro.conf.arg(metavar="TASK")], /, out: Path, episodes: int = 100, seed: int = 0
) -> None:
    """Record a built-in task's behaviour policies on its real system.

    Args:
        task: A built-in task.
        out: The NPZ file to create.
        episodes: How many episodes, shared evenly among the five policies.
        seed: The seed of the starts and of the policies' noise.
    """
    output.show_data(out, safeshift.make_data(task, out=out, episodes=episodes, seed=seed))


def data_info(
    file: Annotated[Path, tyro.conf.arg(metavar="FILE")], /, budget: float | None = None, json: bool = False
) -> None:
    """Describe the episodes in an NPZ file.

    Args:
        file: The NPZ file.
        budget: Count the episodes that are safe under this budget.
        json: Print JSON.
    """
    summary = safeshift.describe_data(file, budget=budget)
    if json:
        output.show_json(asdict(summary))
    else:
        output.show_data(file, summary)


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


def settings_of(words: tuple[tuple[str, ...], ...]) -> dict[str, Any]:
    return {name: _value(text) for name, text in _assignments("--set", words)}


def _assignments(flag: str, words: tuple[tuple[str, ...], ...]) -> Iterator[tuple[str, str]]:
    seen = []
    for word in sum(words, ()):
        name, equals, text = word.partition("=")
        if not equals:
            raise InputError(f"{flag} takes NAME=VALUE, not {word!r}")
        if name in seen:
            raise InputError(f"{flag} gives {name!r} twice")
        seen.append(name)
        yield name, text


def _level(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"the level of gap {name!r} must be a number, not {text!r}") from None


def _value(text: str) -> Any:
    """JSON, or else a bare word such as `sampled`."""
    try:
        return json_format.loads(text)
    except ValueError:
        return text
