"""The trials that the recordings hold, as rows of their pool."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from safeshift.core.episodes import Transitions
from safeshift.runs.trials.background import Background
from safeshift.runs.trials.pool import Pool
from safeshift.runs.trials.splitting import Ending, Span, Splitting


@dataclass(frozen=True, eq=False)
class Trials:
    """Arrays have an entry for each trial, or for each step of all of them, end to end."""

    pool: Pool
    spans: Sequence[Span]
    recording: np.ndarray
    """Which of the pool's each trial lies in."""

    @staticmethod
    def of(pool: Pool, background: Background, own: np.ndarray) -> Trials:
        """`own` tells for each step whether its action is the controller's."""
        runs_on = background.runs_on(pool)
        marks = pool.steps.limit_costs, pool.steps.terminated, own, background.at_start(pool, runs_on)
        facts = zip(pool.recordings, background.ends_at_last_row(pool), runs_on, strict=True)
        spans = [
            list(Splitting(recording, background.terms, *(x[pool.rows(index)] for x in marks), *map(bool, others)))
            for index, (recording, *others) in enumerate(facts)
        ]
        owners = np.repeat(np.arange(len(spans)), list(map(len, spans)))
        return Trials(pool, [span for some in spans for span in some], owners)

    def __len__(self) -> int:
        return len(self.spans)

    def select(self, keep: np.ndarray) -> Trials:
        return Trials(self.pool, [self.spans[index] for index in np.flatnonzero(keep)], self.recording[keep])

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.array([span.stop - span.first for span in self.spans], int)

    @cached_property
    def first(self) -> np.ndarray:
        """Where each trial's steps begin, among those of all."""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def trial(self) -> np.ndarray:
        """That of each step."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def rows(self) -> np.ndarray:
        """Of the pool, for each step."""
        firsts = self.pool.edges[self.recording] + np.array([span.first for span in self.spans], int)
        return np.arange(len(self.trial)) + (firsts - self.first)[self.trial]

    @cached_property
    def steps(self) -> Transitions:
        return self.pool.steps.select(self.rows)

    @cached_property
    def clock(self) -> np.ndarray:
        """The ticks from its trial's start to each step."""
        return self.pool.clock[self.rows] - np.array([span.origin for span in self.spans], int)[self.trial]

    @cached_property
    def gaps(self) -> np.ndarray:
        """How many steps were not logged just before each."""
        begins = np.diff(self.trial, prepend=-1) > 0
        return np.where(begins, self.clock, np.diff(self.clock, prepend=0) - 1)

    @cached_property
    def joined(self) -> np.ndarray:
        """Whether each step directly follows the one before it."""
        return (self.gaps == 0) & (self.clock > 0)

    @cached_property
    def places(self) -> list[str]:
        places = (self.pool.recordings[index].place for index in self.recording)
        return [
            x + f", after {span.first} steps" * bool(span.first) for x, span in zip(places, self.spans, strict=True)
        ]

    def ended(self, *endings: Ending) -> np.ndarray:
        return np.array([span.ending in endings for span in self.spans], bool)

    def totals(self, per_step: np.ndarray) -> np.ndarray:
        if per_step.ndim > 1:
            return np.stack([self.totals(column) for column in per_step.T], axis=1)
        return np.bincount(self.trial, per_step, len(self)).astype(float)

    def any(self, marks: np.ndarray) -> np.ndarray:
        return self.totals(marks) > 0

    def since(self, marks: np.ndarray) -> np.ndarray:
        """Whether each step, or an earlier one of its trial, is marked."""
        count = np.cumsum(marks)
        return count > (count - marks)[self.first[self.trial]]
