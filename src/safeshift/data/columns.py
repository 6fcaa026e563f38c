"""Which columns of a table hold what."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal

from safeshift.core.errors import InputError
from safeshift.core.layout import numbered
from safeshift.data.csv_header import folded
from safeshift.data.toml_file import Section, Words

STATE_GROUPS = ("qpos", "qvel", "act", "state")


class Columns(Section):
    """A group that is left out has the default names, such as qpos_0 and qpos_1."""

    time: str | Literal[False] = "time"
    """False if the rows are one control period apart."""
    episode: str | None = None
    qpos: Words | None = None
    qvel: Words | None = None
    act: Words | None = None
    state: Words | None = None
    action: Words | None = None

    def names(self, sizes: Mapping[str, int]) -> list[str]:
        """Those of each group in `sizes`, in order."""
        if unused := [group for group in STATE_GROUPS if getattr(self, group) and group not in sizes]:
            raise InputError(f"columns.{unused[0]} has no use: the state consists of {', '.join(list(sizes)[:-1])}")
        names: list[str] = []
        for group, size in sizes.items():
            given = getattr(self, group) or numbered(group, size)
            if len(given) != size:
                raise InputError(f"columns.{group} names {len(given)} columns, but the simulator's {group} has {size}")
            names += given
        return names


def require_distinct(names: list[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"the columns name {twice[0]!r} twice")


def sizes_in(header: tuple[str, ...], columns: Columns) -> dict[str, int]:
    """Where no simulator says: as many columns as are named, or as the header has under the default names."""
    keys, sizes = set(map(folded, header)), {}
    for group in (*STATE_GROUPS, "action"):
        sizes[group] = len(getattr(columns, group) or keys.intersection(numbered(group, len(header))))
    named = [group for group in STATE_GROUPS if getattr(columns, group)]
    groups = named or [group for group in STATE_GROUPS if sizes[group]] or ["state"]
    return {group: max(sizes[group], 1) for group in (*groups, "action")}
