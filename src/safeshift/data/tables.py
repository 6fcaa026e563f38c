"""Named columns of numbers from CSV and Parquet files, with the place that each came from."""

import difflib
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from safeshift.core.errors import InputError
from safeshift.core.limits import LARGEST_SIGNAL
from safeshift.data.csv_header import Header, cells_of, folded, is_comment, open_text, read_header
from safeshift.data.files import kind_of, require_within_limits

BLOCK = 8_000_000
"""Characters parsed at once. Small files are joined up to this, since each call of the parser costs a millisecond."""
COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
TRUTH = {"false": "0", "true": "1"}
DATE = r"^\d{4}-\d\d-\d\d[ T]\d"
END_MARKS = {
    "terminated": ("terminated", "terminal", "terminals", "terminations"),
    "truncated": ("truncated", "timeout", "timeouts", "truncations", "done", "dones"),
}
"""The names of columns that mark an episode's end. `done` may be either kind, so it vouches for no more."""
UNMARKED = r"(?i)^(-?0+([.,]0*)?(e[-+]?\d+)?|false|no|none|nan)$"


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of several recordings, end to end. A cell that holds no number is NaN."""

    columns: list[np.ndarray]
    first: np.ndarray
    """Whether each row begins a recording."""
    file_starts: np.ndarray
    place: Callable[[int, int], str]
    """The file, row and column of a cell, in words."""
    text: Callable[[int, int], str]
    """A cell as the file has it."""
    paths: Sequence[Path]
    terminated: np.ndarray
    truncated: np.ndarray
    """Whether the file marks each row as an episode's end."""
    resumed: np.ndarray
    """Whether each row takes up an episode's number again, after other episodes' rows."""

    @property
    def last(self) -> np.ndarray:
        return np.roll(self.first, -1)

    def path(self, row: int) -> Path:
        return self.paths[np.searchsorted(self.file_starts, row, "right") - 1]

    def require_finite(self, column: int, rows: np.ndarray | bool = True) -> None:
        if (bad := np.flatnonzero(~(np.abs(self.columns[column]) < LARGEST_SIGNAL) & rows)).size:
            text = self.text(bad[0], column)
            problem = f"is {text[:40]!r}, not a finite number" if text else "is empty, or the row is cut short"
            if np.isfinite(self.columns[column][bad[0]]):
                problem = f"comes to {self.columns[column][bad[0]]:g}, which is too large to be a reading"
            elif re.fullmatch(r"[-+]?[\d.,]*\d[.,][\d.,]+", text):
                problem += " with the decimal mark of the rest of the file"
            raise InputError(f"{self.place(bad[0], column)} {problem}")


class Wanted(NamedTuple):
    names: Sequence[str]
    episode: str | None
    """By default `episode`, in a file that has it."""

    @property
    def required(self) -> list[str]:
        return [*self.names, *filter(None, [self.episode])]

    def among(self, header: Sequence[str], path: Path) -> tuple[list[int], int | None]:
        keys = list(map(folded, header))

        def index_of(name: str) -> int:
            matches = [index for index, key in enumerate(keys) if key == folded(name)]
            if len(matches) > 1:
                matches = [index for index in matches if header[index] == name] or matches
            if len(matches) > 1:
                raise InputError(f"{path}: {len(matches)} columns have the name {name!r}")
            if not matches:
                near = difflib.get_close_matches(name, header, 12, 0)
                raise InputError(f"{path} has no column {name!r}; the nearest are {', '.join(map(repr, near))}")
            return matches[0]

        episode = self.episode or ("episode" if "episode" in keys else None)
        return list(map(index_of, self.names)), None if episode is None else index_of(episode)


def column_names(path: Path) -> tuple[str, ...]:
    return tuple(_parquet(path).collect_schema()) if kind_of(path) == "parquet" else read_header(path).names


def read_table(paths: Sequence[Path], names: Sequence[str], episode: str | None = None) -> Table:
    """One recording for each file, or for each value of its episode column."""
    wanted, frames, rows = Wanted(names, episode), [], 0
    for parquet, group in groupby(enumerate(paths), lambda entry: kind_of(entry[1]) == "parquet"):
        for frame in (_parquet_frames if parquet else _csv_frames)(dict(group), wanted):
            frames.append(frame)
            rows += len(frame)
            require_within_limits(paths[frame["file"].max() or 0], rows, len(names))  # type: ignore[index]
    if empty := set(range(len(paths))).difference(*(frame["file"].unique() for frame in frames)):
        raise InputError(f"{paths[min(empty)]} has no rows of numbers")
    table = pl.concat(frames, rechunk=False)
    frames.clear()
    if table["episode"].null_count():
        file, line = table.filter(pl.col("episode").is_null()).select("file", "line").row(0)
        raise InputError(f"{paths[file]}: row {line}, column {episode or 'episode'!r} is empty")
    # Several robots may have logged into one file at once.
    recording = table.with_row_index().select(pl.col("index").min().over("file", "episode")).to_series().to_numpy()
    order: np.ndarray | slice = np.argsort(recording, kind="stable")
    files, lines = (table[name].to_numpy()[order] for name in ("file", "line"))
    first = np.diff(recording[order].astype(int), prepend=-1) != 0
    resumed = (np.diff(np.arange(len(first))[order], prepend=-1) != 1) & ~first
    # Rows that keep taking turns are of several robots.
    resumed &= (np.bincount(files, resumed) < np.bincount(files) / 3)[files]
    order = order if (recording[1:] < recording[:-1]).any() else slice(None)
    columns = [table.drop_in_place(f"value {index}").to_numpy(writable=True)[order] for index in range(len(names))]

    def text(row: int, column: int) -> str:
        if kind_of(path := paths[files[row]]) == "parquet":
            return str(columns[column][row])
        header = read_header(path, wanted.required)
        with open_text(path) as file:
            cells = cells_of(next(islice(file, lines[row] - 1, None)), header.separator)
        return "".join(cells[wanted.among(header.names, path)[0][column] :][:1])

    return Table(
        columns,
        first=first,
        file_starts=np.flatnonzero(np.diff(files, prepend=-1)),
        place=lambda row, column: f"{paths[files[row]]}: row {lines[row]}, column {names[column]!r}",
        text=text,
        paths=paths,
        terminated=table["terminated"].to_numpy()[order],
        truncated=table["truncated"].to_numpy()[order],
        resumed=resumed,
    )


def _chosen(values: Sequence[pl.Expr], episode: pl.Expr | None, header: Sequence[str]) -> list[pl.Expr]:
    numbers = [value.alias(f"value {index}") for index, value in enumerate(values)]
    label = pl.lit(0, pl.UInt64) if episode is None else pl.when(episode.is_not_null()).then(episode.hash())

    def marked(names: tuple[str, ...]) -> pl.Expr:
        cells = [pl.nth(index).cast(pl.String) for index, name in enumerate(header) if folded(name) in names]
        return pl.any_horizontal(False, *(~cell.str.contains(UNMARKED).fill_null(True) for cell in cells))

    marks = [marked(names).alias(kind) for kind, names in END_MARKS.items()]
    return [*numbers, *marks, label.alias("episode"), pl.col("file", "line").cast(pl.Int32)]


def _number(cell: pl.Expr, kind: pl.DataType) -> pl.Expr:
    """Dates and durations are in seconds."""
    if kind.is_temporal():
        return (cell.dt.total_nanoseconds() if kind == pl.Duration else cell.dt.epoch("ns")) / 1e9
    return cell.cast(pl.Float64, strict=False)


def _parquet(path: Path) -> pl.LazyFrame:
    """Each entry of a list is a column: `qpos` gives qpos_0, qpos_1 and so on."""
    try:
        scan = pl.scan_parquet(path.absolute(), glob=False)
        for name, kind in scan.collect_schema().items():
            if kind.base_type() in (pl.List, pl.Array):
                entries = pl.col(name).cast(pl.List(kind.inner)).list  # type: ignore[attr-defined]
                size = scan.head(1).select(entries.len()).collect().sum().item()
                parts = {f"{name}_{index}": entries.get(index, null_on_oob=True) for index in range(size)}
                scan = scan.with_columns(**parts).drop(name)
        return scan
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path} is not a readable Parquet file: {str(error).splitlines()[0]}") from error


def _parquet_frames(paths: dict[int, Path], wanted: Wanted) -> Iterator[pl.DataFrame]:
    for file, path in paths.items():
        schema = (scan := _parquet(path)).collect_schema()
        indices, episode = wanted.among(schema.names(), path)
        values = [_number(pl.nth(index), schema.dtypes()[index]) for index in indices]
        try:
            require_within_limits(path, scan.select(pl.len()).collect().item(), len(indices))
            places = {"file": pl.lit(file), "line": pl.int_range(1, pl.len() + 1)}
            # Renamed, since the file may have a column of its own called `line`.
            scan = scan.select(pl.all().name.prefix("own "), **places)
            yield scan.select(_chosen(values, None if episode is None else pl.nth(episode), schema.names())).collect()
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{path} is not a readable Parquet file: {str(error).splitlines()[0]}") from error


class _Piece(NamedTuple):
    file: int
    line: int
    count: int  # type: ignore[assignment]
    text: str


def _csv_frames(paths: dict[int, Path], wanted: Wanted) -> Iterator[pl.DataFrame]:
    for header, files in groupby(paths, lambda file: read_header(paths[file], wanted.required)):
        pieces, size = [], 0
        for piece in (piece for file in files for piece in _pieces(file, paths[file], header)):
            pieces.append(piece)
            if (size := size + len(piece.text)) >= BLOCK:
                yield _parsed(pieces, header, wanted, paths)
                pieces, size = [], 0
        if pieces:
            yield _parsed(pieces, header, wanted, paths)


def _pieces(file: int, path: Path, header: Header) -> Iterator[_Piece]:
    """Whole lines. Comments are left as empty lines, so that each row keeps its number."""

    def uncommented(line: re.Match[str]) -> str:
        return "" if is_comment(line[0], header.separator, len(header.names)) else line[0]

    with open_text(path) as lines:
        line = 1 + len([*islice(lines, header.lines)])
        while text := lines.read(BLOCK) + lines.readline(BLOCK):
            text += "\n" * (not text.endswith("\n"))
            count = text.count("\n")
            yield _Piece(file, line, count, COMMENT.sub(uncommented, text) if "#" in text else text)
            line += count


def _parsed(pieces: list[_Piece], header: Header, wanted: Wanted, paths: dict[int, Path]) -> pl.DataFrame:
    indices, episode = wanted.among(header.names, paths[pieces[0].file])
    width, text = len(header.names), "".join(piece.text for piece in pieces)
    files = np.repeat([piece.file for piece in pieces], [piece.count for piece in pieces])
    lines = np.concatenate([piece.line + np.arange(piece.count) for piece in pieces])
    if '"' in text and (odd := [row for row, line in enumerate(text.split("\n")) if line.count('"') % 2]):
        raise InputError(f"{paths[files[odd[0]]]}: row {lines[odd[0]]} opens a quote and does not close it")
    # One column more than the header has, to catch rows that are too long.
    schema = dict.fromkeys(map(str, range(width + 1)), pl.String)
    try:
        with warnings.catch_warnings(action="error"):
            cells = pl.read_csv(
                (header.separator * width + "\n" + text).encode(),
                has_header=False,
                separator=header.separator,
                schema=schema,
                truncate_ragged_lines=True,
            )[1:].with_columns(file=files, line=lines)
    except (pl.exceptions.PolarsError, UserWarning) as error:
        raise InputError(
            f"{paths[files[0]]}, or a file after it, is not well-formed CSV: {str(error).splitlines()[0]}"
        ) from error
    if " " in text or "\t" in text:
        cells = cells.with_columns(pl.col(*schema).str.strip_chars(' \t"').replace("", None))
    if len(long := cells.filter(pl.nth(width).is_not_null())):
        hint = "; decimal commas need semicolons between the cells" * (header.separator == ",")
        raise InputError(
            f"{paths[long['file'][0]]}: row {long['line'][0]} has more cells than the header's {width}{hint}"
        )
    # Files that were joined end to end repeat their header.
    repeated = pl.all_horizontal(pl.nth(index).eq_missing(header.names[index]) for index in indices)
    cells = cells.filter(pl.any_horizontal(pl.col(*schema).is_not_null()) & ~repeated)
    texts = [pl.nth(index) for index in indices]
    if ('"' if header.separator == "," else ",") in text:
        # Beside decimal commas a point would be a mark of thousands, so it must not parse.
        commas = pl.any_horizontal(cell.str.contains(",", literal=True) for cell in texts).any().over("file")
        cells = cells.with_columns(commas=commas)
        texts = [pl.when("commas").then(cell.str.replace_many({".": "?", ",": "."})).otherwise(cell) for cell in texts]
    if (
        flags := [place for place, index in enumerate(indices) if folded(cells[0, index] or "") in TRUTH]
        if len(cells)
        else []
    ):
        texts = [cell.str.to_lowercase().replace(TRUTH) if place in flags else cell for place, cell in enumerate(texts)]
    values = [_number(cell, pl.String()) for cell in texts]
    if cells.head(1).select(pl.nth(indices[0]).str.contains(DATE).any()).item():
        values[0] = _number(
            pl.nth(indices[0]).str.to_datetime(time_unit="ns", time_zone="UTC", strict=False), pl.Datetime()
        )
    return cells.select(_chosen(values, None if episode is None else pl.nth(episode), header.names))
