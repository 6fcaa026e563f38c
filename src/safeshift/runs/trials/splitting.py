"""Where the trials lie in a recording, and how each of them ended."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from safeshift.core.terms import Terms
from safeshift.data.recordings import Recording
from safeshift.data.scoring import slack

Ending = Literal["horizon", "task", "marked", "stopped"]
"""At its horizon; by the task's `terminated`; by the file's mark of a termination; or its log just stops."""
SHORTEST_PAUSE, PAUSE_SHARE = 3, 0.1


def longest_hole(horizon: int) -> float:
    """In steps. A longer gap may be a pause between two trials."""
    return max(SHORTEST_PAUSE, PAUSE_SHARE * horizon)


class Span(NamedTuple):
    """A trial's steps, by their places in its recording."""

    first: int
    stop: int
    origin: int
    """The tick at which it began."""
    ticks: int
    """The steps that it stands for, whether or not they were logged."""
    ending: Ending
    doubtful: bool = False


@dataclass(frozen=True, eq=False)
class Splitting:
    recording: Recording
    terms: Terms
    cost: np.ndarray
    """(steps, limits)."""
    ended: np.ndarray
    """Whether the task ends an episode at each step."""
    own: np.ndarray
    """Whether its action is the controller's."""
    at_start: np.ndarray
    """Whether its state is one that trials begin in."""
    ends_at_last_row: bool
    """Whether the task ends an episode there, between two ticks."""
    runs_on: bool
    """Whether the recording takes up where another stopped, as when a logger begins a new file."""

    def __iter__(self) -> Iterator[Span]:
        clock, first = self.recording.clock, self._idle_steps()
        span = self._trial(first, int(clock[first]) if first else 0)
        yield (span := span._replace(doubtful=self.runs_on))
        for pause in self._pauses:
            if pause < span.stop or pause <= span.first:
                continue
            following = self._trial(pause, int(clock[pause]))
            if self.at_start[pause] or self.own[pause : following.stop].mean() > 0.5:
                yield from self._bad_sequels(span.stop, pause)
                # It may be no more than the rest of a logger's running on.
                yield (span := following._replace(doubtful=not self.at_start[pause]))
        yield from self._bad_sequels(span.stop, len(clock))

    @cached_property
    def _pauses(self) -> list[int]:
        """The steps that follow one."""
        gaps = np.diff(self.recording.clock) - 1
        return (np.flatnonzero(gaps > longest_hole(self.terms.horizon)) + 1).tolist()

    def _tick_before(self, step: int) -> int:
        """That of the last row before the pause at `step`, or before the recording's end."""
        clock = self.recording.clock
        return self.recording.ticks if step == len(clock) else int(clock[step - 1]) + 1

    def _idle_steps(self) -> int:
        """Those that the logger wrote before the controller was switched on, if nothing happened in them."""
        recording, horizon = self.recording, self.terms.horizon
        idle = int(np.argmax((recording.action != recording.action[:1]).any(axis=1))) if len(self.own) else 0
        if self.own[:idle].all() or self.cost[:idle].any() or self.ended[:idle].any() or not self.at_start[idle]:
            return 0
        marked = np.r_[recording.terminated, recording.truncated] < recording.clock[idle]
        whole = recording.ticks - recording.clock[idle] >= horizon - slack(horizon)
        return idle if (whole or self.ended.any()) and not marked.any() else 0

    def _trial(self, first: int, origin: int) -> Span:
        recording, clock, horizon = self.recording, self.recording.clock, self.terms.horizon
        parts = [part for part in pairwise([*self._pauses, len(clock)]) if part[0] > first]
        # A pause is a hole in this trial, unless what follows lies past its horizon or is plainly another.
        stop = next(
            (
                pause
                for pause, end in parts
                if clock[pause] >= origin + horizon
                or abs(self._tick_before(end) - clock[pause] - horizon) <= slack(horizon)
                or (self.at_start[pause] and not self.at_start[pause - 1])
            ),
            len(clock),
        )
        last_tick = self._tick_before(stop)
        unfinished = self.ends_at_last_row and stop == len(clock)
        ends: list[tuple[int, Ending]] = [
            *((tick + 1, "task") for tick in clock[first:stop][self.ended[first:stop]][:1]),
            *((tick + 1, "task") for tick in [last_tick] * unfinished),
            *((tick + 1, "marked") for tick in self._marks(recording.terminated, origin, last_tick)),
            # Some loggers flag the first row of an episode for the end of the one before.
            *((tick + 1, "stopped") for tick in self._marks(recording.truncated, origin + 1, last_tick)),
            (origin + horizon, "horizon"),
        ]
        tick, ending = min(ends, key=lambda end: end[0])
        if ending in ("horizon", "stopped"):
            ending = "stopped" if min(tick, last_tick) < origin + horizon - slack(horizon) else "horizon"
        stop = min(stop, int(np.searchsorted(clock, tick)))
        ticks = (
            min(tick, last_tick + (unfinished or recording.lacks_last_state)) - origin
            if ending in ("task", "marked")
            else horizon
        )
        return Span(first, stop, origin, int(ticks), ending)

    def _marks(self, ticks: np.ndarray, first_tick: int, last_tick: int) -> np.ndarray:
        """The first of them. Many loggers mark the time limit too."""
        return ticks[(first_tick <= ticks) & (ticks <= min(last_tick, first_tick + self.terms.horizon - 2))][:1]

    def _bad_sequels(self, first: int, stop: int) -> Iterator[Span]:
        """Steps after a trial's end, in which the controller took the robot from a start into trouble."""
        clock = self.recording.clock
        begins = self.at_start & self.own & ~np.roll(self.ended, 1) & ~np.isin(clock, self.recording.terminated)
        while (later := np.flatnonzero(begins[first:stop])).size:
            first += int(later[0])
            span = self._trial(first, int(clock[first]))
            end = first + int(np.argmin(np.r_[self.own[first : min(span.stop, stop)], False]))
            fell = end == span.stop and span.ending in ("task", "marked")
            fell &= span.ending == "marked" or not self.terms.ending_is_success
            if fell or (self.cost[first:end].sum(axis=0) > self.terms.amounts).any():
                yield Span(first, end, span.origin, end - first, span.ending if fell else "horizon", doubtful=True)
            first = max(end, first + 1)
