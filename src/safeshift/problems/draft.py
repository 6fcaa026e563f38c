"""A first problem.toml and task.py, guessed from a model and its logs' header."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from safeshift.core.errors import InputError
from safeshift.core.layout import Layout, numbered
from safeshift.data.csv_header import folded
from safeshift.data.files import kind_of, user_path
from safeshift.data.tables import column_names, read_table

HINTS = {
    "qvel": r"vel|speed|rate|dot|omega|(?<![a-z])(dq|qd|v|w)(?![a-z])",
    "action": r"action|ctrl|control|cmd|command|tau|torque|force|effort|thrust|(?<![a-z])[ua](?![a-z])",
    "act": r"activation|(?<![a-z])act(?![a-z])",
    "qpos": r"pos|angle|theta|(?<![a-z])q(?![a-z])",
}
TIME = r"(t|time|time_?stamp|stamp|secs?|seconds|elapsed)(?![a-z]).*"
EPISODE = r"(episode|ep|trial|run|rollout|traj|trajectory)([ _]?(id|index|idx|no|number))?"
USUAL_PERIOD, SHORTEST_PERIOD = 0.02, 0.0075
USUAL_HORIZON, LONGEST_HORIZON = 300, 1000
SAMPLED_FILES = 20
UNKNOWN = "?"

PROBLEM = """\
# Paths are relative to this file.
[simulator]
mjcf = {mjcf}
control_period = {period:.8g}  # seconds between two actions of the controller

[task]
module = "task.py"
horizon = {horizon}  # steps per episode
budget = 5  # choose this: the limit on mean undiscounted cost per episode
max_step_cost = 1

[logs]
files = {files}

[logs.columns]
{columns}
"""
TASK = '''\
"""What is good and what is safe. Each function takes batches of (state, action, next_state).

Replace both examples with your own rules. Define terminated(state, action, next_state) if a fall ends an episode.
"""

import numpy as np

{entries}


def reward(state, action, next_state):
    """Example: move the first joint forward."""
    return next_state[:, {first}]


def cost(state, action, next_state):
    """Example: keep every velocity under 10. A dict's costs add up, and are reported apart."""
    return {{"speed": (np.abs(next_state[:, {first}:{end}]) > 10).any(axis=1)}}
'''


class Draft(NamedTuple):
    problem: str
    task: str
    unmatched: list[str]
    """The groups of columns that the user must name."""


def draft(mjcf: Path, layout: Layout, patterns: list[str], files: Sequence[Path], folder: Path) -> Draft:
    tables = [file for file in files if kind_of(file) in ("csv", "parquet")][:SAMPLED_FILES]
    header = column_names(tables[0]) if tables else ()
    lines, unmatched, period, horizon = [], [], USUAL_PERIOD, USUAL_HORIZON
    if tables:
        time, episode = (
            next((name for name in header if re.fullmatch(form, folded(name))), None) for form in (TIME, EPISODE)
        )
        lines = [
            f"time = {_text(time)}" if time else "time = false  # no such column: rows are one control period apart"
        ]
        lines += [f"episode = {_text(episode)}"] if episode else []
        guesses = _guesses([name for name in header if name not in (time, episode)], layout)
        if guesses["qpos"] and not any(_kind(name) == "qvel" for name in header):
            del guesses["qvel"]
            lines += ["# No column looks like a velocity. Unless you name them as qvel, they are derived from qpos."]
        for group, options in guesses.items():
            size = layout.groups.get(group, len(layout.actuators))
            lines += [
                f"{group} = {_text(options[0] if options else [UNKNOWN] * size)}",
                *(f"# or {_text(x)}" for x in options[1:]),
            ]
            unmatched += [group] * (not options)
        lines += [f"# The logs have {_text(header)}"] * bool(unmatched)
        with suppress(InputError):  # `check` names whatever is wrong with the rows
            period, horizon = _timing(tables, time, episode, header[0])

    def relative(path: str | Path) -> str:
        return Path(os.path.relpath(user_path(path), folder)).as_posix()

    logs = [relative(pattern) for pattern in patterns]
    problem = PROBLEM.format(
        mjcf=_text(relative(mjcf)),
        period=period,
        horizon=horizon,
        files=_text(logs[0] if len(logs) == 1 else logs),
        columns="\n".join(lines),
    )
    kinds = {"state": layout.names, "action": layout.actuators}
    entries = [f"# {kind}[:, {index}] is {name!r}" for kind, names in kinds.items() for index, name in enumerate(names)]
    first, end = layout.velocities.start, layout.velocities.stop
    return Draft(problem, TASK.format(entries="\n".join(entries), first=first, end=end), unmatched)


def _text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # TOML writes strings and lists of them as JSON does


def _kind(column: str) -> str | None:
    return next((kind for kind, hint in HINTS.items() if re.search(hint, folded(column))), None)


def _guesses(header: list[str], layout: Layout) -> dict[str, list[list[str]]]:
    """For each group, the sets of columns that could be it, likeliest first."""
    by_key = {folded(name): name for name in header}
    starts = np.cumsum([0, *layout.groups.values()])
    meanings = {group: layout.names[a:b] for group, a, b in zip(layout.groups, starts, starts[1:], strict=False)}
    guesses = {}
    for group, entries in (meanings | {"action": layout.actuators}).items():
        own, series = [name for name in header if _kind(name) == group], defaultdict(list)
        for name in sorted(own, key=lambda name: [int(digits) for digits in re.findall(r"\d+", name)]):
            series[re.sub(r"\d+", "", folded(name))].append(name)
        parts = [folded(entry if group == "action" else entry.rsplit(" ", 1)[0]) for entry in entries]
        named = [
            [name for name in own if re.search(rf"(?<![a-z\d]){re.escape(part)}(?![a-z\d])", folded(name))]
            for part in parts
        ]
        options = [
            [by_key[name] for name in numbered(group, len(entries)) if name in by_key],
            [names[0] for names in named if names],
            *series.values(),
            own,
        ]
        fitting = (tuple(names) for names in options if len(set(names)) == len(names) == len(entries))
        guesses[group] = [list(names) for names in dict.fromkeys(fitting)]
    return guesses


def _timing(files: Sequence[Path], time: str | None, episode: str | None, any_column: str) -> tuple[float, int]:
    """Logs are taken to be at the control period, unless they are much faster than controllers like ours run."""
    table = read_table(files, [time or any_column], episode)
    clock = table.columns[0] if time else USUAL_PERIOD * np.arange(len(table.first))
    intervals = np.diff(clock)[~table.first[1:]]
    if not len(intervals) or not 0 < (usual := np.median(intervals)) < 1:
        return USUAL_PERIOD, USUAL_HORIZON
    steady = intervals[np.abs(intervals - usual) < usual / 2]
    # A round period or a round rate, whichever is nearer, unless the stamps are exact.
    mean = steady.mean()
    period = min(float(f"{mean:.2g}"), 1 / round(1 / mean), key=lambda period: abs(period - mean))
    period = USUAL_PERIOD if usual < SHORTEST_PERIOD else mean if steady.std() < 1e-3 * usual else period
    steps = np.quantile(clock[table.last] - clock[table.first], 0.9) / period
    return period, round(steps) if 2 <= steps <= LONGEST_HORIZON else USUAL_HORIZON
