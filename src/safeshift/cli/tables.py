"""Figures in columns, on standard output."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table


def show_rows(rows: Mapping[str, str]) -> None:
    width = max(map(len, rows))
    for name, text in rows.items():
        print(f"{name:<{width}}  {text}")


def show_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    _console().print(_table(header, rows))


def show_limits(table: Sequence[Sequence[str]]) -> None:
    """The header comes first. Only a terminal wraps it, and no name or figure is ever cut short."""
    console = _console()
    if not console.is_terminal:
        console.width = 10_000
    console.print(_table([Column(title, overflow="fold") for title in table[0]], table[1:]))


def _table(header: Sequence[str | Column], rows: Iterable[Sequence[Any]]) -> Table:
    table = Table(*header, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    return table


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)
