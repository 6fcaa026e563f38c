"""How training tells of its progress, and marks the work that a resumed run need not do again."""

from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np


class Remembering(Protocol):
    @property
    def memory(self) -> tuple[str, ...]:
        """The attributes that change as a loop runs. Each is a tree of arrays and numbers."""
        ...


class Carried(SimpleNamespace):
    """A loop's own variables."""

    @property
    def memory(self) -> tuple[str, ...]:
        return tuple(vars(self))


class Journal:
    """This one stores nothing.

    A resumed run calls its method again from the top. Work that is not marked here is simply done again, and gives
    the same result, since `rng` is put back as it was after each piece of marked work.
    """

    def __init__(self, listener: Callable[[str, Any], None] | None = None) -> None:
        self._listener = listener

    def report(self, stage: str, progress: Any = None) -> None:
        """`progress` is a learner's latest snapshot, or the share of the stage that is done."""
        if self._listener is not None:
            self._listener(stage, progress)

    def once[T](self, rng: np.random.Generator, work: Callable[[], T]) -> T:
        """The result of `work`, which must change nothing but `rng`."""
        return work()

    def iterations(self, count: int, rng: np.random.Generator, *parts: Remembering) -> Iterable[int]:
        """For a loop that changes nothing but `rng`, `parts` and the latest `notes`."""
        return range(count)

    def notes(self) -> list[Any]:
        """A list that is remembered with the next loop."""
        return []
