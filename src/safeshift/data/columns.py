"""Which columns of a table hold what."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal

from pydantic import ConfigDict, Field

from safeshift.core.errors import InputError
from safeshift.core.layout import Layout, numbered
from safeshift.data.csv_header import folded
from safeshift.data.toml_file import Section, Words

STATE_GROUPS = ("qpos", "qvel", "act", "state")


class Columns(Section):
    """Each further key is a signal. A group that is left out has the default names, such as qpos_0 and qpos_1."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Words] = Field(init=False)

    time: str | Literal[False] = "time"
    """False if the rows are one control period apart."""
    episode: str | None = None
    qpos: Words | None = None
    qvel: Words | None = None
    act: Words | None = None
    state: Words | None = None
    action: Words | None = None

    @property
    def signals(self) -> list[str]:
        """Those whose columns are named."""
        return [*(group for group in STATE_GROUPS if getattr(self, group)), *(self.model_extra or ())]

    def of(self, group: str, size: int, layout: Layout | None = None) -> Sequence[str]:
        """A pattern is filled with the `layout`'s names. A signal of one entry is by default just its own name."""
        fixed = group in (*STATE_GROUPS, "action")
        given = getattr(self, group) if fixed else (self.model_extra or {}).get(group)
        if given is None:
            return (group,) if size == 1 and not fixed else numbered(group, size)
        if layout is not None and len(given) == 1:
            joints = layout.driven if group in ("action", "actuator_force") else layout.joints
            for field, names in (("{joint}", joints), ("{actuator}", layout.actuators)):
                if field in given[0]:
                    if len(names) != size or not all(names):
                        raise InputError(
                            f"columns.{group} needs {size} names, but {field} stands for {list(names)}; list them"
                        )
                    return [given[0].replace(field, name) for name in names]
        if len(given) != size:
            raise InputError(f"columns.{group} names {len(given)} columns, but the simulator's {group} has {size}")
        return given

    def names(self, sizes: Mapping[str, int], layout: Layout | None = None) -> list[str]:
        """Those of each group in `sizes`, in order."""
        if unused := [group for group in STATE_GROUPS if getattr(self, group) and group not in sizes]:
            raise InputError(f"columns.{unused[0]} has no use: the state consists of {', '.join(list(sizes)[:-1])}")
        return [name for group, size in sizes.items() for name in self.of(group, size, layout)]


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
