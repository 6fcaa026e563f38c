"""Datasets, which hold steps with their rewards and costs. Reading one executes nothing from it."""

import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Literal

import h5py
import numpy as np
from pydantic import ConfigDict

from safeshift.core.episodes import Episodes
from safeshift.core.errors import InputError, require_unused
from safeshift.core.terms import ROUNDING
from safeshift.core.writing import drafted
from safeshift.data import minari_files
from safeshift.data.arrays import FIELDS, FORMAT_VERSION, MISSING_COST, arrays_of, episodes_of
from safeshift.data.columns import Columns, sizes_in
from safeshift.data.csv_header import folded
from safeshift.data.files import is_table, kind_of, require_within_limits
from safeshift.data.tables import END_MARKS, column_names, read_table

Format = Literal["npz", "dsrl", "minari"]
EPISODE_BYTES = 50_000
"""More than HDF5 takes for a group of small arrays."""
EXTRAS = ("format_version", "task", "infos/qpos", "infos/qvel")


class ScoredColumns(Columns):
    """For a table whose rows are steps. A row also holds what its action earned and cost."""

    model_config = ConfigDict(extra="forbid")

    reward: str = "reward"
    cost: str = "cost"
    terminated: str | None = None
    truncated: str | None = None
    """By default those of `END_MARKS` that a file has."""


def read(
    path: Path,
    *,
    scored: bool = True,
    task_name: str | None = None,
    state_size: int | None = None,
    columns: ScoredColumns | None = None,
) -> Episodes:
    """The episodes in a file. One that says it is of another task than `task_name` is refused."""
    kind = kind_of(path)
    if is_table(path):
        return episodes_of(path, _table_arrays(path, columns or ScoredColumns()), scored)
    try:
        stored = {"npz": _npz_arrays, "hdf5": _hdf5_arrays, "minari": minari_files.read}[kind](path)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a readable {kind.upper()} file: {error}") from error
    version = stored.get("format_version", FORMAT_VERSION)
    if not np.array_equal(version, FORMAT_VERSION):
        raise InputError(f"{path} has format_version {version}; this safeshift reads version {FORMAT_VERSION}")
    if task_name is not None and str(stored.get("task", task_name)) != task_name:
        raise InputError(f"{path} holds logs of {str(stored['task'])!r}, not of {task_name!r}")
    # D4RL's observations lack part of the state, which it keeps apart.
    whole = [stored[key] for key in ("infos/qpos", "infos/qvel") if key in stored]
    if len(whole) == 2 and sum(part.shape[-1] for part in whole) == state_size:
        stored.pop("next_observations", None)
        stored["observations"] = np.hstack(whole)
    return episodes_of(path, stored, scored)


def format_of(path: Path, wanted: Format | None = None) -> Format:
    """The one that a new path's name asks for, which is also how it will be read."""
    by_kind: dict[str, Format] = {"npz": "npz", "hdf5": "dsrl"}
    form = "minari" if minari_files.NAME.fullmatch(path.name) else by_kind.get(kind_of(path))
    if form is None or wanted not in (None, form):
        raise InputError(f"{path}: name an npz file *.npz, a dsrl file *.hdf5, and a minari folder like robot-v0")
    return form


def write(path: Path, episodes: Episodes, form: Format, task_name: str | None = None) -> None:
    """Write a new file, or Minari's folder. It appears whole or not at all."""
    require_unused(path, empty_folder=False)
    labels = {"format_version": FORMAT_VERSION} | ({} if task_name is None else {"task": task_name})
    with drafted(path.parent) as folder:
        draft = folder / path.name
        if form != "npz":
            # HDF5 crashes the process if the disk fills, so the room is tried first.
            draft.write_bytes(
                bytes(
                    sum(part.nbytes for part in arrays_of(episodes).values())
                    + EPISODE_BYTES * (1 + len(episodes) * (form == "minari"))
                )
            )
            draft.unlink()
        if form == "minari":
            minari_files.write(draft, episodes)
        elif form == "npz":
            with draft.open("wb") as file:
                np.savez(file, **labels, **arrays_of(episodes))
        else:
            with h5py.File(draft, "w") as hdf5:
                hdf5.update(arrays_of(episodes))
                hdf5.attrs.update(labels)


def require_alike(parts: dict[Path, Episodes]) -> None:
    (first, usual), *others = parts.items()
    for file, logs in others:
        for key, field in (("observations", "state"), ("actions", "action")):
            size, expected = (getattr(episodes.steps, field).shape[1] for episodes in (logs, usual))
            if size != expected:
                raise InputError(
                    f"{file}: {key!r} has {size} columns, but in {first} it has {expected}; "
                    "all files must log the same system in the same way"
                )


def require_costs_within(path: Path, logs: Episodes, max_step_cost: float) -> None:
    cost = logs.steps.cost
    if (rows := np.flatnonzero((cost < 0) | (cost > max_step_cost * ROUNDING))).size:
        raise InputError(
            f"{path}: row {rows[0]} of 'costs' is {cost[rows[0]]:g}, outside 0 to max_step_cost = {max_step_cost:g}"
        )


def _npz_arrays(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        assert archive.zip is not None
        values = sum(entry.file_size for entry in archive.zip.infolist()) // 8
        require_within_limits(path, values // 100, 50)  # each state is there twice
        return {key: archive[key] for key in (*FIELDS, *EXTRAS) if key in archive}


def _hdf5_arrays(path: Path) -> dict[str, np.ndarray]:
    with h5py.File(path) as file:
        arrays = {key: file[key] for key in (*FIELDS, *EXTRAS) if isinstance(file.get(key), h5py.Dataset)}
        for array in arrays.values():
            rows = max(array.shape[:1], default=0)
            require_within_limits(path, rows, array.size // max(rows, 1))
        return {key: array[()] for key, array in arrays.items()} | {
            key: file.attrs[key] for key in EXTRAS if key in file.attrs
        }


def _table_arrays(path: Path, columns: ScoredColumns) -> dict[str, np.ndarray]:
    header = column_names(path)
    sizes = sizes_in(header, columns)
    names = columns.names(sizes)
    if folded(columns.cost) not in map(folded, header):
        raise InputError(f"{path} has no column {columns.cost!r}{MISSING_COST}")
    flags = {key: name for key in END_MARKS if (name := getattr(columns, key))}
    table = read_table([path], [*names, columns.reward, columns.cost, *flags.values()], columns.episode)
    table = replace(table, first=table.first | table.resumed)
    state_size, last = len(names) - sizes["action"], table.last
    state, action, signals = np.split(np.stack(table.columns, axis=1), [state_size, len(names)], axis=1)
    marks = {key: getattr(table, key) for key in END_MARKS} | dict(zip(flags, signals[:, 2:].T > 0, strict=True))
    flagged = marks["terminated"] | marks["truncated"]
    # With a reward or a cost in a last row, every row is a step, and no row holds an episode's last state.
    all_steps = (np.abs(signals[last, :2]) > 0).any() or (flagged & ~last & ~np.roll(last, -1)).any()
    if not all_steps and (alone := np.flatnonzero(table.first & last)).size:
        # It ended at its first step, which stands still, as where any file lacks the last state.
        action[alone], signals[alone] = np.nan_to_num(action[alone]), np.nan_to_num(signals[alone])
    for column in range(len(table.columns)):
        table.require_finite(column, column < state_size or all_steps or ~last)
    if all_steps:
        steps, ends, fell = np.arange(len(last)), last | flagged, marks["terminated"]
        following = np.where(ends, steps, steps + 1)
    else:
        steps = np.flatnonzero(~last | table.first)
        following = np.where(last[steps], steps, steps + 1)
        # Loggers mark a fall on the step that led to it, or on the state that it left.
        ends, fell = last[following], marks["terminated"][steps] | (marks["terminated"] & last)[following]
    arrays = state[steps], action[steps], state[following], signals[steps, 0], signals[steps, 1], fell, ends & ~fell
    return dict(zip(FIELDS, arrays, strict=True))
