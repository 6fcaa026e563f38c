"""Finding log files, and the limits on their size."""

import glob
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from safeshift.core.errors import InputError

MOST_ROWS = 20_000_000
MOST_VALUES = 400_000_000
"""Rows times the columns that are read."""
MOST_BYTES = 8_000_000_000
MOST_FILES = 100_000

Kind = Literal["csv", "parquet", "npz", "hdf5", "minari"]
KINDS: dict[str, Kind] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
    ".dat": "csv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".npz": "npz",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
}
Patterns = str | Path | Sequence[str | Path]


def kind_of(path: Path) -> Kind:
    """By the suffix. Loggers give text many, so any other is taken for CSV."""
    return "minari" if path.is_dir() or path.name == "main_data.hdf5" else KINDS.get(path.suffix.lower(), "csv")


def is_table(path: Path) -> bool:
    return kind_of(path) in ("csv", "parquet")


def user_path(text: str | Path) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111  Path's own refuses a name such as ~old.csv


def listed(patterns: Patterns) -> list[str]:
    return [str(patterns)] if isinstance(patterns, str | Path) else list(map(str, patterns))


def _logs_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.suffix.lower() in KINDS and not file.name.startswith("."))


def find(patterns: Patterns, directory: Path = Path(), opened: Callable[[Path], list[Path]] = _logs_in) -> list[Path]:
    """The files that paths, globs or folders name from `directory`, each once. `opened` gives those of a folder."""

    def contents(path: Path) -> list[Path]:
        return opened(path) if is_folder(path) else [path]

    paths: dict[str, Path] = {}
    for pattern in map(user_path, listed(patterns)):
        if (directory / pattern).exists():
            matches = contents(directory / pattern)
        else:
            names = sorted(glob.glob(str(pattern), root_dir=directory, recursive=True))  # noqa: PTH207
            matches = [file for name in names for file in contents(directory / name)]
        if not matches:
            raise InputError(f"no log file matches {directory / pattern}")
        paths |= {os.path.realpath(match): match for match in matches}
    if len(paths) > MOST_FILES:
        raise InputError(f"{len(paths):,} log files match, over the limit of {MOST_FILES:,}")
    if (size := sum(path.stat().st_size for path in paths.values())) > MOST_BYTES:
        raise InputError(f"the logs hold {size / 1e9:.1f} GB, over the limit of {MOST_BYTES / 1e9:g} GB")
    return list(paths.values())


def is_folder(path: Path) -> bool:
    """One of files, and not a dataset of Minari's."""
    return path.is_dir() and not any(_is_minari(folder) for folder in (path, path / "data"))


def _is_minari(folder: Path) -> bool:
    return (folder / "metadata.json").is_file() and ((folder / "main_data.hdf5").is_file() or (folder / "0").is_dir())


def require_within_limits(path: Path, rows: int, columns: int) -> None:
    if rows > MOST_ROWS or rows * columns > MOST_VALUES:
        raise InputError(
            f"{path} takes the logs to {rows:,} rows of {columns} columns; "
            f"the limits are {MOST_ROWS:,} rows and {MOST_VALUES:,} values"
        )
