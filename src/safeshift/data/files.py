"""Finding log files, and the limits on their size."""

import glob
import os
from collections.abc import Sequence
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


def user_path(text: str | Path) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111  Path's own refuses a name such as ~old.csv


def listed(patterns: Patterns) -> list[str]:
    return [str(patterns)] if isinstance(patterns, str | Path) else list(map(str, patterns))


def find(patterns: Patterns, directory: Path = Path()) -> list[Path]:
    """The files that paths, globs or folders name from `directory`, each once."""
    paths: dict[str, Path] = {}
    for pattern in map(user_path, listed(patterns)):
        if (directory / pattern).exists():
            matches = _contents(directory / pattern)
        else:
            names = sorted(glob.glob(str(pattern), root_dir=directory, recursive=True))  # noqa: PTH207
            matches = [file for name in names for file in _contents(directory / name)]
        if not matches:
            raise InputError(f"no log file matches {directory / pattern}")
        paths |= {os.path.realpath(match): match for match in matches}
    if len(paths) > MOST_FILES:
        raise InputError(f"{len(paths):,} log files match, over the limit of {MOST_FILES:,}")
    if (size := sum(path.stat().st_size for path in paths.values())) > MOST_BYTES:
        raise InputError(f"the logs hold {size / 1e9:.1f} GB, over the limit of {MOST_BYTES / 1e9:g} GB")
    return list(paths.values())


def _contents(path: Path) -> list[Path]:
    if not path.is_dir() or any(_is_minari(folder) for folder in (path, path / "data")):
        return [path]
    return sorted(file for file in path.iterdir() if file.suffix.lower() in KINDS and not file.name.startswith("."))


def _is_minari(folder: Path) -> bool:
    return (folder / "metadata.json").is_file() and ((folder / "main_data.hdf5").is_file() or (folder / "0").is_dir())


def require_within_limits(path: Path, rows: int, columns: int) -> None:
    if rows > MOST_ROWS or rows * columns > MOST_VALUES:
        raise InputError(
            f"{path} takes the logs to {rows:,} rows of {columns} columns; "
            f"the limits are {MOST_ROWS:,} rows and {MOST_VALUES:,} values"
        )
