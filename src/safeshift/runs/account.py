"""The account of the evidence: what became of each file, trial and step that a verdict was given."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

Unit = Literal["file", "trial", "step"]
Treatment = Literal["scored", "failed", "unseen", "doubtful", "left out"]
CONSEQUENCES: dict[Treatment, str] = {
    "scored": "Scored",
    "failed": "Scored as ending early",
    "unseen": "Taken at the worst in the upper bounds",
    "doubtful": "Counted only in a bound that this loosens",
    "left out": "Left out",
}
NAMED = 3


@dataclass(frozen=True)
class Entry:
    treatment: Treatment
    count: int
    unit: Unit
    reason: str
    """What follows "3 trials", in the past tense."""
    places: tuple[str, ...] = ()
    """Each file, with the row at which the trial begins if the file has several."""

    def __str__(self) -> str:
        subject = f"{self.count:,} {self.unit}s {self.reason}"
        if self.count == 1:
            subject = f"1 {self.unit} {self.reason.replace('were ', 'was ', 1)}"
        more = [f"and {len(self.places) - NAMED:,} more"] * (len(self.places) > NAMED)
        places = f" ({'; '.join([*self.places[:NAMED], *more])})" * bool(self.places)
        return f"{CONSEQUENCES[self.treatment]}: {subject}{places}."


def entry(treatment: Treatment, unit: Unit, reason: str, counts: Iterable[int], places: Sequence[str]) -> list[Entry]:
    """One for `counts` at each of the `places`, or none if there is nothing to count."""
    numbers = np.fromiter(counts, int)
    named = tuple(dict.fromkeys(places[index] for index in np.flatnonzero(numbers)))
    return [Entry(treatment, int(numbers.sum()), unit, reason, named)] if named else []
