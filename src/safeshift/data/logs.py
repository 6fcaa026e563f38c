"""Log files of any format, as steps that fit a simulator."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
from pydantic import field_validator

from safeshift.core.episodes import Episodes
from safeshift.core.errors import InputError
from safeshift.core.layout import Layout
from safeshift.core.protocols import ActionRange, Simulator
from safeshift.data import datasets
from safeshift.data.columns import Columns, require_distinct
from safeshift.data.csv_header import folded, read_header
from safeshift.data.files import is_table, kind_of
from safeshift.data.frames import BASE_VELOCITIES, Frame, Windows
from safeshift.data.readings import IN_DEGREES, Readings
from safeshift.data.resampling import Recorded, resampled
from safeshift.data.tables import Table, column_names, read_table
from safeshift.data.toml_file import Numbers, Section, Words

SAYS_DEGREES = re.compile(r"(?<![a-z])(deg|degs|degrees?|dps)(?![a-z])|°", re.IGNORECASE)


class LogFormat(Section):
    files: Words | None = None
    columns: Columns = Columns()
    scale: Mapping[str, float] = {}
    """By a column's name, the factor that takes it to the simulator's units."""
    linear_velocity_frame: Frame | None = None
    angular_velocity_frame: Frame | None = None
    """Those of a floating base. If they are not stated, they must be MuJoCo's."""
    action_scale: Numbers | None = None
    action_offset: Numbers | None = None
    """An actuator was sent the offset plus the scale times its logged action."""
    confirmed: Words | None = None
    """Columns that the user has found to be in their places and of the right sign."""

    @field_validator("action_scale")
    @classmethod
    def _keeps_the_actions(cls, scale: list[float] | None) -> list[float] | None:
        if scale is not None and not all(scale):
            raise ValueError("a scale of 0 would lose the action")
        return scale

    def action_map(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The scale and the offset of each actuator."""
        for key in ("action_scale", "action_offset"):
            if (given := getattr(self, key)) is not None and len(given) not in (1, count):
                raise InputError(f"logs.{key} has {len(given)} entries, but there are {count} actuators")
        return np.resize(self.action_scale or 1.0, count), np.resize(self.action_offset or 0.0, count)

    def for_file(self, path: Path) -> LogFormat:
        """A dataset is read as it is, so of the stated conventions only the model's own hold for one."""
        own = {each.key: each.native for each in BASE_VELOCITIES} | {"action_scale": [1.0], "action_offset": [0.0]}
        others = [key for key, value in own.items() if getattr(self, key) != value]
        return self if is_table(path) else self.model_copy(update=dict.fromkeys(others))

    def allowed(self, actions: ActionRange | None) -> ActionRange | None:
        """The range that logged actions must keep. A policy's raw output is logged before it is clipped."""
        if actions is None:
            return None
        scale, offset = self.action_map(actions.size)
        raw = (scale != 1) | (offset != 0)
        return ActionRange(np.where(raw, -np.inf, actions.low), np.where(raw, np.inf, actions.high))

    def require_frames(self, logs: Episodes, layout: Layout, file: Path) -> None:
        """Refuses a base's velocity that fits far better in the other frame than MuJoCo's, unless one is stated."""
        windows = Windows.of(logs, layout) if layout.quaternions else None
        for velocity in BASE_VELOCITIES:
            if windows and getattr(self, velocity.key) is None and windows.fits_other_frame(velocity) is not None:
                raise InputError(
                    f"{file}: the {velocity.kind} velocity seems to be in the {velocity.other}'s frame, unlike "
                    f'MuJoCo\'s; convert it, or for a table give {velocity.key} = "{velocity.other}" under [logs]'
                )

    def names(self, layout: Layout) -> list[str]:
        """Of the columns of the state and the action."""
        return self.columns.names({**layout.groups, "action": len(layout.actuators)}, layout)


def read_logs(
    paths: Sequence[Path],
    layout: Layout,
    actions: ActionRange | None,
    simulator: Simulator | None = None,
    form: LogFormat | None = None,
    task_name: str | None = None,
    period: float | None = None,
) -> Recorded:
    """`simulator` helps to tell a reset from an impact, and degrees from radians. `period` is that of earlier logs."""
    parts, form = [], form or LogFormat()
    for group in alike(paths):
        readings = readings_of(group, layout, form, task_name, period)
        readings.check(form.for_file(group[0]).allowed(actions))
        parts.append(resampled(readings, simulator))
        form.for_file(group[0]).require_frames(parts[-1].stretches, layout, group[0])
        period = period or readings.layout.period
    recorded = Recorded.join(parts)
    if actions is not None:
        recorded.stretches.steps.action.clip(actions.low, actions.high, out=recorded.stretches.steps.action)
    return recorded


def alike(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """The files that are read together: tables that follow each other, and each dataset alone."""
    for tables, group in groupby(paths, is_table):
        files = list(group)
        yield from [files] if tables else ([file] for file in files)


def readings_of(
    group: list[Path], layout: Layout, form: LogFormat, task_name: str | None, logged_period: float | None
) -> Readings:
    """`logged_period` is what other logs have shown of a simulator that has none."""
    if is_table(group[0]):
        return _of_tables(group, layout, form, logged_period)
    return _of_dataset(group[0], layout, task_name)


def _of_tables(paths: list[Path], layout: Layout, form: LogFormat, logged_period: float | None) -> Readings:
    names = form.names(layout)
    header = read_header(paths[0], names) if kind_of(paths[0]) == "csv" else None
    # A simulator with no period has no use for a clock, unless the logs have one to find holes by.
    has_clock = form.columns.time != "time" or "time" in map(
        folded, column_names(paths[0]) if header is None else header.names
    )
    timed = bool(form.columns.time and (layout.period or has_clock))
    require_distinct([str(form.columns.time)] * timed + names)
    # With no clock, the first column stands in for it until the rows are counted.
    names.insert(0, str(form.columns.time) if timed else names[0])
    factors = {folded(name): factor for name, factor in form.scale.items()}
    if unknown := factors.keys() - map(folded, names):
        raise InputError(f"logs.scale names {min(unknown)!r}, which is not a column that is read")
    if unknown := {*map(folded, form.confirmed or ())} - {*map(folded, names)}:
        raise InputError(f"logs.confirmed names {min(unknown)!r}, which is not a column that is read")
    units = {} if header is None else dict(zip(map(folded, header.names), header.units, strict=False))
    for name in map(
        folded,
        (names[1 + entry] for entry in [*layout.hinges, *map(layout.rates.get, layout.hinges)] if entry is not None),
    ):
        if name not in factors and SAYS_DEGREES.search(f"{name} {units.get(name, '')}"):
            raise InputError(f"{paths[0]}: the header puts column {name!r} in degrees; {IN_DEGREES}")
    table = read_table(paths, names, form.columns.episode)
    for name, column in zip(names, table.columns, strict=True):
        column *= factors.get(folded(name), 1)
    _to_model_conventions(Readings(table, layout), form)
    if not timed:
        table.columns[0] = np.arange(len(table.first)) * (layout.period or 1.0)
    vouched = frozenset(entry for entry, name in enumerate(names[1:]) if folded(name) in factors)
    if timed and layout.period is None:
        usual = float(np.median(Readings(table, layout).usual_interval))
        layout = replace(layout, period=logged_period or usual or None)
    if table.resumed.any():
        # An episode's number that comes back begins another episode, unless its clock just runs on.
        readings = Readings(table, layout)
        broken = np.roll(readings.hole | (readings.interval <= 0), 1) | (not timed)
        table = replace(table, first=table.first | (table.resumed & broken))
    return Readings(table, layout, vouched)


def _to_model_conventions(readings: Readings, form: LogFormat) -> None:
    """In place."""
    for column, scale, offset in zip(readings.action, *form.action_map(len(readings.action)), strict=True):
        column[:] = offset + scale * column
    for velocity in BASE_VELOCITIES:
        if getattr(form, velocity.key) != velocity.other:
            continue
        if not (places := velocity.places(readings.layout)):
            raise InputError(f"logs.{velocity.key} has no use: the logs hold no such velocity beside an orientation")
        for first, at in places.items():
            own = readings.state[first : first + 3]
            vector, attitude = np.column_stack(own), np.column_stack(readings.state[at : at + 4])
            # A cell that is no number must not spoil its neighbours, or the wrong one would be named.
            converted = velocity.converted(
                np.nan_to_num(vector, posinf=0, neginf=0), np.nan_to_num(attitude, posinf=0, neginf=0)
            )
            for column, values in zip(own, converted.T, strict=True):
                np.copyto(column, values, where=np.isfinite(column))


def _of_dataset(path: Path, layout: Layout, task_name: str | None) -> Readings:
    """The steps as rows. An episode's mark is on the row that its last step starts from."""
    logs = datasets.read(path, scored=False, task_name=task_name, state_size=len(layout.names))
    steps, last = logs.steps, logs.last_rows
    # Where D4RL has not kept an episode's last state, its last step only supplies the row before that.
    moves = (steps.next_state != steps.state).any(axis=1)
    known = moves[last] | ((logs.lengths > 1) & ~moves[last - 1])
    for key, given, size in (("observations", steps.state, layout.names), ("actions", steps.action, layout.actuators)):
        if given.shape[1] != len(size):
            raise InputError(f"{path}: {key!r} has {given.shape[1]} columns, but the simulator needs {len(size)}")
    rows = np.insert(np.arange(len(steps.state)), last[known] + 1, last[known])
    state = np.insert(steps.state, last[known] + 1, steps.next_state[last[known]], axis=0)
    columns = [np.arange(len(rows)) * (layout.period or 1.0), *state.T, *steps.action[rows].T]

    def place(row: int, column: int) -> str:
        entry = max(column - 1, 0)
        key, index = ("observations", entry) if entry < state.shape[1] else ("actions", entry - state.shape[1])
        return f"{path}: row {rows[row]}, column {index} of {key!r}"

    starts_step = np.diff(rows, prepend=-1) > 0
    table = Table(
        columns,
        first=starts_step & np.isin(rows, logs.first_rows),
        file_starts=np.zeros(1, int),
        place=place,
        text=lambda row, column: str(columns[column][row]),
        paths=[path],
        terminated=starts_step & steps.terminated[rows],
        truncated=starts_step & steps.truncated[rows],
        resumed=np.zeros(len(rows), bool),
    )
    return Readings(table, layout)
