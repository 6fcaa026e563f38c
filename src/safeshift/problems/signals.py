"""Which signals a problem's logs hold, which its controller reads, and its commands."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from safeshift.core.commands import Command
from safeshift.core.episodes import Episodes
from safeshift.core.errors import InputError
from safeshift.core.hidden import hidden_size
from safeshift.core.layout import Layout
from safeshift.core.protocols import Simulator
from safeshift.core.seeds import generator
from safeshift.core.signals import ACTION_SIGNALS, WHOLE_STATE, needs_of, split
from safeshift.data.columns import STATE_GROUPS
from safeshift.data.csv_header import folded
from safeshift.data.files import is_table
from safeshift.data.tables import column_names
from safeshift.problems.definition import Definition
from safeshift.problems.rows import Rows
from safeshift.sims.instruments import instruments_of

MOST_CHOICES = 20_000


def rows_for(definition: Definition, simulator: Simulator, layout: Layout, files: Sequence[Path]) -> Rows:
    """The logs hold the signals that [logs.columns] names, and those that the first file has under default names."""
    spec, columns, instruments = definition.spec, definition.spec.logs.columns, instruments_of(simulator, layout)
    sizes = instruments.sizes
    for name in spec.commands:
        if name in (*sizes, *ACTION_SIGNALS, *STATE_GROUPS, WHOLE_STATE, "memory", "time", "episode"):
            raise InputError(f"{definition.origin}: commands.{name}: that name has another use; choose another")
    for name in columns.signals:
        if name not in (*sizes, *spec.commands, *STATE_GROUPS):
            valid = ", ".join(["time", "episode", "action", *sizes, *spec.commands])
            raise InputError(f"{definition.origin}: logs.columns.{name}: unknown key; choose from {valid}")
    rules = (
        definition.functions[name] for name in ("reward", "terminated", *spec.budgets) if name in definition.functions
    )
    wanted = {
        *(spec.controller.reads if spec.controller else ()),
        *(x for rule in rules for x in needs_of(rule).signals),
    }
    named = [name for name in columns.signals if name in sizes]
    header = set(map(folded, column_names(files[0]))) if files and is_table(files[0]) else None

    def in_header(name: str, size: int) -> bool:
        return header is not None and header >= set(map(folded, columns.of(name, size, layout)))

    held = {*named, *(name for name in sizes if name in (*wanted, *layout.groups) and in_header(name, sizes[name]))}
    # With only some of qvel's columns, the reader is to name a missing one.
    has_motion = header and "qpos" in held and ("qvel" in held or not _default_columns("qvel", header))
    if held <= set(layout.groups) and not has_motion:
        held = set(layout.groups)
    parts = instruments.state_parts(held)
    sensors = {name: sizes[name] for name in (*parts, *(name for name in sizes if name in held - set(parts)))}

    commands = {}
    for name, command in spec.commands.items():
        size = len(command.low or columns.model_extra.get(name, ()) or _default_columns(name, header or set()))  # type: ignore[union-attr]
        if size and (command.low is None or in_header(name, size) or (header is None and name in columns.signals)):
            commands[name] = size
    return Rows(simulator, layout, sensors, commands)


def _default_columns(name: str, header: set[str]) -> list[str]:
    numbered = (f"{name}_{index}" for index in range(len(header)))
    return [each for each in (name, *numbered) if folded(each) in header]


def commands_for(definition: Definition, rows: Rows, logs: Episodes | None) -> tuple[Command, ...]:
    logged = {} if logs is None else split(logs.steps.state, rows.layout.groups)
    commands = []
    for name, spec in definition.spec.commands.items():
        if spec.low is not None:
            commands.append(Command(name, np.array(spec.low), np.array(spec.high), spec.every))
        elif name in logged:
            values = logged[name]
            choices = values[(values != np.roll(values, 1, axis=0)).any(axis=1) | (logs.clocks == 0)]  # type: ignore[union-attr]
            choices = choices[:: -(-len(choices) // MOST_CHOICES)]
            commands.append(Command.logged(name, spec.every, choices, generator("inspection", 0)))
        else:
            raise InputError(
                f"{definition.origin}: commands.{name} has no low and high, and no logs hold values to draw it from; "
                "give its range, or name its columns under [logs.columns]"
            )
    return tuple(commands)


def reads_for(definition: Definition, rows: Rows, has_logs: bool) -> list[str]:
    """The controller's sensors. There are none if it reads the state, and has no memory."""
    spec, sizes = definition.spec, rows.instruments.sizes
    if spec.controller is None:
        if rows.whole:
            return rows.instruments.state_parts(rows.sensors) if spec.commands or hidden_size(rows.simulator) else []
        return [name for name in rows.sensors if name != "actuator_force"]
    # It always has these.
    reads = [name for name in dict.fromkeys(spec.controller.reads) if name not in (*spec.commands, "last_action")]
    for name in reads:
        if name not in sizes:
            raise InputError(
                f"{definition.origin}: controller.reads: unknown signal {name!r}; choose from {', '.join(sizes)}"
            )
        if has_logs and name not in rows.known:
            raise InputError(
                f"{definition.origin}: the controller reads {name!r}, which the logs do not give. Name its columns "
                f"under [logs.columns], or choose from {', '.join(x for x in sizes if x in rows.known)}"
            )
    if not reads:
        raise InputError(f"{definition.origin}: controller.reads names no sensor; choose from {', '.join(sizes)}")
    return reads
