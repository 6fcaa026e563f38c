"""Where a CSV file's header is, and how the file writes its cells."""

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from safeshift.core.errors import InputError

HEAD_LINES = 200
"""The header must lie within these."""
LONGEST_LINE = 100_000
SEPARATORS = ",;\t "
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
ERROR_CELL = re.compile(r"#[^\s\d.+-]\S*")


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    units: tuple[str, ...]
    separator: str
    lines: int
    """Those before the first row of numbers."""


class _Candidate(NamedTuple):
    matches: int
    line: int
    separator: str
    names: list[str]


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """Names match whatever their letter case, and the spaces or quotes around them."""
    return name.strip(" \t\"'").casefold()


def open_text(path: Path) -> TextIO:
    # A stray byte in a title or a unit does no harm, and one in a number still fails to parse.
    return path.open(encoding="utf-8-sig", errors="replace")


def cells_of(line: str, separator: str) -> list[str]:
    cells = [cell.strip() for cell in next(csv.reader([line.strip("\n ")], delimiter=separator))]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def is_comment(line: str, separator: str, width: int) -> bool:
    """A spreadsheet's errors begin with # too, as in #DIV/0! and ####, but they fill the first cell of a row."""
    if not (line := line.lstrip()).startswith("#"):
        return False
    first, *others = cells_of(line, separator)
    is_row = len(others) >= width - 1 and any(NUMBER.fullmatch(cell) or cell == first for cell in others)
    return not (is_row and ERROR_CELL.fullmatch(first))


def read_header(path: Path, wanted: Collection[str] = ()) -> Header:
    """The header is the first line with all the `wanted` names, or else the likeliest above the numbers."""
    keys, head = set(map(folded, wanted)), []
    candidates: list[_Candidate] = []
    widths = set()
    with open_text(path) as file:
        lines = islice(iter(lambda: file.readline(LONGEST_LINE), ""), HEAD_LINES)
        for line in lines:
            if "\0" in line or len(line) == LONGEST_LINE:
                raise InputError(f"{path} is not CSV in UTF-8; it may be UTF-16, a spreadsheet or an archive")
            head.append(line)
            for separator, cells, words in _splits(line):
                if len(words) > len(cells) / 2 or keys & words:
                    candidates.append(_Candidate(len(keys & words), len(head), separator, cells))
                else:
                    widths.add((separator, len(cells)))
            if (
                keys
                and line[0] not in "#%"
                and any(c.matches == len(keys) and c.line == len(head) for c in candidates[-4:])
            ):
                break
        head += islice(lines, 6)
    if not candidates:
        raise InputError(f"{path} has no header row that names its columns, within its first {HEAD_LINES} lines")

    def likelihood(each: _Candidate) -> tuple[int, ...]:
        fits, plain = (each.separator, len(each.names)) in widths, head[each.line - 1][0] not in "#%"
        return each.matches, fits or each.matches > 0, each.separator != " ", plain, len(set(each.names))

    _, skipped, separator, names = max(candidates, key=likelihood)
    # Rows of units, comments and empty rows may follow the names.
    units: list[str] = []
    for index in range(skipped, len(head)):
        if not is_comment(head[index], separator, len(names)):
            cells = cells_of(head[index], separator)
            if any(NUMBER.fullmatch(cell) or ERROR_CELL.fullmatch(cell) for cell in cells):
                skipped = index
                break
            units = cells or units
    return Header(tuple(names), tuple(units), separator, skipped)


@lru_cache(maxsize=HEAD_LINES)  # thousands of files may begin alike
def _splits(line: str) -> list[tuple[str, list[str], set[str]]]:
    """For each separator in a line: its cells, and those of them that could be names."""
    splits = []
    for separator in filter(line.__contains__, SEPARATORS):
        cells = cells_of(line.lstrip("#% "), separator)
        words = {folded(cell) for cell in cells if any(map(str.isalpha, cell)) and not NUMBER.fullmatch(cell)}
        splits.append((separator, cells, words))
    return splits
