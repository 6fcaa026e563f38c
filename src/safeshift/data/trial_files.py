"""Which files hold trials. A trial that is passed over may be the bad one, so every file is read, refused or named."""

import mimetypes
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from safeshift.core.errors import InputError
from safeshift.data.csv_header import NUMBER, folded, open_text
from safeshift.data.files import KINDS, Patterns, find, is_folder, kind_of

HEAD = 100_000
"""Characters by which a file of text is told."""
FEWEST_ROWS = 10
"""Text with so many rows of nothing but numbers may be a log in a form that is not read."""
CELL_BREAK = re.compile(r"[\s,;|\[\]()\"]+")
WRITINGS = {".md", ".rst", ".pdf", ".html", ".ipynb", ".py", ".pyc", ".sh", ".toml", ".xml", ".urdf", ".onnx"}
LITTER = re.compile(r"\._.*|\.DS_Store|Thumbs\.db|desktop\.ini|\.~lock\..*|\..*\.sw.|\.git|__pycache__")


class TrialFiles(NamedTuple):
    logs: list[Path]
    empty: list[Path]
    """Those of trials that ended before a row was written."""
    others: list[Path]


def find_trials(patterns: Patterns, columns: Sequence[str]) -> TrialFiles:
    """A file that is named is read. Those in a folder, at any depth, are read if they may hold these `columns`."""
    others: dict[Path, None] = {}

    def opened(folder: Path) -> list[Path]:
        entries = list(_entries(folder, set()))
        read = {entry for entry in entries if not _is_other(entry) and _holds_trials(entry, columns)}
        suffixes = {entry.suffix for entry in read}
        read |= {x for x in entries if x.suffix in suffixes and not _is_other(x) and not x.stat().st_size}
        others.update(dict.fromkeys(entry for entry in entries if entry not in read))
        return [entry for entry in entries if entry in read]

    files = find(patterns, opened=opened)
    empty = {file for file in files if _has_no_rows(file, columns)}
    return TrialFiles([x for x in files if x not in empty], sorted(empty), sorted(others.keys() - files))


def _entries(folder: Path, visited: set[str]) -> Iterator[Path]:
    visited.add(os.path.realpath(folder))
    for entry in sorted(folder.iterdir()):
        if not is_folder(entry) or _is_other(entry):
            yield entry
        elif os.path.realpath(entry) not in visited:
            yield from _entries(entry, visited)


def _is_other(entry: Path) -> bool:
    """A picture, a document, a program, a run, or what an operating system leaves about."""
    if LITTER.fullmatch(entry.name) or entry.is_dir():
        return bool(LITTER.fullmatch(entry.name)) or (entry / "controller.safetensors").is_file()
    medium = (mimetypes.guess_type(entry.name)[0] or "").partition("/")[0]
    return entry.suffix.lower() in WRITINGS or medium in ("image", "video", "audio")


def _holds_trials(file: Path, columns: Sequence[str]) -> bool:
    if file.is_dir() or kind_of(file) != "csv":
        return True
    if file.is_file():
        head, is_table = _head(file), file.suffix.lower() in KINDS.keys() - {".txt"}
        if _names(head, columns) or (is_table and (not head.strip() or any(_names(head, [x]) for x in columns))):
            return True
        rows = (list(filter(None, CELL_BREAK.split(line))) for line in head.splitlines())
        numeric = sum(len(row) >= len(columns) and all(map(NUMBER.fullmatch, row[1:])) for row in rows)
        if numeric < (1 if is_table else FEWEST_ROWS) and "\0" not in head:
            return False
    raise InputError(
        f"{file} may hold trials, but is no table with the columns {', '.join(columns)}, nor a dataset. "
        "Unpack or convert it; if it holds none, move it out of the folder"
    )


def _has_no_rows(file: Path, columns: Sequence[str]) -> bool:
    if not file.is_file() or (size := file.stat().st_size) > (HEAD if kind_of(file) == "csv" else 0):
        return False
    *above, last = _head(file).strip().splitlines() or [""]
    return size == 0 or not (above or last) or (_names(last, columns) and not _names("".join(above), columns))


def _head(file: Path) -> str:
    with open_text(file) as text:
        return text.read(HEAD)


def _names(text: str, columns: Sequence[str]) -> bool:
    return all(map(text.casefold().__contains__, map(folded, columns)))
