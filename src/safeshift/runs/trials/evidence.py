"""Which of a run's trials are evidence about a controller, and the verdict that they give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from safeshift.control.controller import Deployed, OnboardController
from safeshift.runs.account import Entry, entry
from safeshift.runs.measurements import Which
from safeshift.runs.results import Evaluation
from safeshift.runs.trials.attribution import FEWEST_STEPS, Attribution
from safeshift.runs.trials.background import Background
from safeshift.runs.trials.campaign import Kept
from safeshift.runs.trials.charges import Charges
from safeshift.runs.trials.command_range import missed_range
from safeshift.runs.trials.pool import Pool
from safeshift.runs.trials.repeats import copy_groups, trained_on
from safeshift.runs.trials.trials import Trials
from safeshift.runs.verdict import judge

NOT_OWN = "the logged actions are not this controller's; if they only pass through a filter, use --trust-logs"


@dataclass(frozen=True, eq=False)
class Evidence:
    """Masks have an entry for each trial that the run keeps."""

    kept: Sequence[Kept]
    given: Sequence[int]
    """The places among the kept of the recordings that the user gave this time."""
    campaign: int
    trust_given: bool
    background: Background
    controllers: Mapping[Which, Deployed]

    @cached_property
    def subjects(self) -> list[Which]:
        """The controllers that the given trials are of, or with none given, all trials. The main one is first."""
        own = self._current & ~self._trained_on
        owners = self._owner[own & self._given] if (own & self._given).any() else self._owner[own]
        counts = {which: np.sum(owners == which) for which in self.controllers}
        return sorted(filter(counts.get, counts), key=counts.__getitem__, reverse=True) or ["trained"]

    def bears_on(self, which: Which) -> bool:
        """Whether what was given, if anything, is about that controller."""
        about = self._given & self._current & ~self._trained_on & ~self._stray & (self._owner == which)
        return bool(about.any()) or not self.given

    def verdict(self, which: Which) -> Evaluation:
        """From all of the campaign's trials of that controller."""
        # Once the user vouches for changed actions, such trials may all be the controller's.
        changed = self._trials.any(self._attribution[1].overridden[self._trials.rows])
        strays = self._stray & ~(changed & self._trusted & self._current & ~self._trained_on).any()
        return self._judged(
            {
                "were given before the restart": ~self._current,
                "were in the logs that the controller was trained on": self._trained_on,
                **{f"were run by the {x} controller": self._owner == x for x in self.controllers if x != which},
                "had logged actions that are not this controller's": strays,
            }
        )

    def of_strays(self) -> Evaluation | None:
        """What the given trials show, if they are some other controller's. It says nothing of this one."""
        if not (self._in_foreign_batch & self._given).any():
            return None
        trusting = replace(
            self, kept=[self.kept[x] for x in self.given], given=range(len(self.given)), trust_given=True
        )
        result = trusting.verdict(self.subjects[0])
        note = (
            "These figures are no measurement of this controller, since the logged actions are not its own. "
            "Trials among them that went badly count against it all the same, until --trust-logs or --restart."
        )
        notes = (*result.notes, note)
        if result.verdict == "violated":
            return replace(result, notes=notes)
        return replace(result.undecided(NOT_OWN), more_episodes_to_decide=None, notes=notes)

    @cached_property
    def _pool(self) -> Pool:
        return Pool.of([each.recording for each in self.kept], self.background.task)

    @cached_property
    def _batches(self) -> np.ndarray:
        return np.array([each.batch for each in self.kept], int)

    @cached_property
    def _attribution(self) -> tuple[np.ndarray, Attribution]:
        known = self.background
        return Attribution.of_nearest(self.controllers, known, self._pool, self._batches)

    @cached_property
    def _trusted_recordings(self) -> np.ndarray:
        trusted = np.array([each.trusted for each in self.kept], bool)
        trusted[list(self.given)] = self.trust_given
        return trusted

    @cached_property
    def _overridden(self) -> np.ndarray:
        """For each step of the pool."""
        return self._attribution[1].overridden & ~np.repeat(self._trusted_recordings, np.diff(self._pool.edges))

    @cached_property
    def _trials(self) -> Trials:
        return Trials.of(self._pool, self.background, ~self._overridden)

    @property
    def _owner(self) -> np.ndarray:
        return self._attribution[0][self._trials.recording]

    @property
    def _trusted(self) -> np.ndarray:
        return self._trusted_recordings[self._trials.recording]

    @cached_property
    def _given(self) -> np.ndarray:
        return np.isin(self._trials.recording, self.given)

    @cached_property
    def _current(self) -> np.ndarray:
        return np.array([each.campaign == self.campaign for each in self.kept], bool)[self._trials.recording]

    @cached_property
    def _trained_on(self) -> np.ndarray:
        return trained_on(self._trials, self.background.logs, self.background.sensors)

    @cached_property
    def _foreign(self) -> np.ndarray:
        """Whether each is another controller's throughout."""
        return self._attribution[1].are_foreign(self._trials) & ~self._trusted

    @cached_property
    def _suspect(self) -> np.ndarray:
        """Those of a batch of mostly foreign ones that show no sure sign of this controller."""
        return self._in_foreign_batch & ~self._attribution[1].are_answers(self._trials)

    @cached_property
    def _stray(self) -> np.ndarray:
        """The suspects in which nothing went wrong. They say nothing of this controller."""
        strays = self._suspect.copy()
        if strays.any():
            charges = self._charges(self._trials.select(strays))
            strays[strays] = ~charges.bad & ~charges.trials.any(charges.faulty)
        return strays

    @cached_property
    def _in_foreign_batch(self) -> np.ndarray:
        trials, counted = self._trials, self._current & ~self._trained_on
        batch = self._batches[trials.recording]
        foreign, all_steps = (np.bincount(batch, trials.lengths * counted * each) for each in (self._foreign, 1))
        return counted & ~self._trusted & (2 * foreign > all_steps)[batch]

    def _charges(self, trials: Trials) -> Charges:
        return Charges(trials, self.background, self._overridden[trials.rows], self._attribution[1].are_exact(trials))

    def _judged(self, left_out: Mapping[str, np.ndarray]) -> Evaluation:
        keep, account = np.ones(len(self._trials), bool), []
        for reason, marks in left_out.items():
            account += entry(
                "left out", "trial", reason, marks & keep & (self._current | self._given), self._trials.places
            )
            keep &= ~marks
        trials, terms = self._trials.select(keep), self.background.terms
        charges = self._charges(trials)
        doubtful = np.zeros(len(trials), bool)
        for reason, marks in self._doubts(keep, charges).items():
            account += entry("doubtful", "trial", reason, marks & ~doubtful, trials.places)
            doubtful |= marks
        given = self._given[keep]
        account = [
            *entry("scored", "trial", "were given now", ~doubtful & given, trials.places),
            *entry("scored", "trial", "were kept from earlier", ~doubtful & ~given, trials.places),
            *entry("scored", "step", "were logged in them", ~doubtful * trials.lengths, trials.places),
            *charges.account(),
            *account,
            *_outside(trials),
        ]
        totals = charges.totals._replace(doubtful=doubtful)
        known = self.background
        result = judge(totals, terms, "real", known.measured)
        result = replace(result, account=tuple(account), notes=(*self._of_starts(trials), *self._of_resets(charges)))
        uncharged = judge(totals._replace(hidden_cost=0.0, may_have_failed=False), terms, "real", known.measured)
        if result.episodes and known.task is not None:
            commands = trials.steps.state[~doubtful[trials.trial], known.sensors.stop :]
            if missed := missed_range(known.task.commands, commands, result.episodes, terms.horizon):
                return replace(result.undecided(missed, ("met", "violated")), more_episodes_to_decide=None)
        if result.verdict == "undecided" and (self._foreign[keep] & given).any():
            return replace(result, reason=NOT_OWN)
        if result.verdict == "undecided" and uncharged.verdict == "met":
            return replace(result, reason="too much of the trials is unseen, or is not this controller's work")
        return result

    def _of_starts(self, trials: Trials) -> tuple[str, ...]:
        logged = np.flatnonzero(trials.lengths)
        firsts = trials.steps.state[trials.first[logged]]
        unusual = logged[~self.background.at_usual_start(firsts, self._pool)] if len(logged) else logged
        if 2 * len(unusual) <= len(logged):
            return ()
        return (
            f"{len(unusual):,} trials begin unlike those of training, as at {trials.places[unusual[0]]}. "
            "The verdict is about these starts; check that the logger did not begin late.",
        )

    def _of_resets(self, charges: Charges) -> tuple[str, ...]:
        """A memory that was not cleared shows only until the logged steps have filled it."""
        trials, controller = charges.trials, self.controllers["trained"]
        if not isinstance(controller, OnboardController):
            return ()
        # A difference that lasts is still marked for some steps after it.
        late = trials.clock > controller.observer.history + FEWEST_STEPS
        stale = np.flatnonzero(
            trials.any(charges.overridden & (trials.clock <= controller.observer.history))
            & trials.any(late)
            & ~trials.any(charges.overridden & late)
        )
        if not len(stale):
            return ()
        return (
            f"In {len(stale):,} trials only the first actions are not this controller's, as at "
            f"{trials.places[stale[0]]}. Call its reset() before each trial, and log from its first step.",
        )

    def _doubts(self, keep: np.ndarray, charges: Charges) -> dict[str, np.ndarray]:
        """Of the trials to `keep`, by the reason."""
        among = keep | ~self._current
        compared = self._trials.select(among)
        groups = copy_groups(compared, self._attribution[1].misfit[compared.rows])
        groups, earlier, trials = groups[keep[among]], groups[~keep[among]], self._trials.select(keep)
        sequel = np.array([span.doubtful for span in trials.spans], bool)
        # The worst of each group stands for it. Failures that are alike, but were stamped apart, all happened.
        bad, totals = charges.bad, charges.totals
        stamps = [
            (self.kept[x].recording.began, span.origin) for x, span in zip(trials.recording, trials.spans, strict=True)
        ]
        seen, copy = set(), np.zeros(len(trials), bool)
        least, most = (self.background.terms.loads(totals.costs + x).max(axis=1) for x in (0, totals.hidden_cost))
        for index in np.lexsort((-most, -least, ~totals.failed, sequel)):
            copy[index] = ((groups[index], stamps[index]) if bad[index] else groups[index]) in seen
            seen |= {groups[index], (groups[index], stamps[index])}
        return {
            "had logged actions that are not this controller's": (self._foreign | self._suspect)[keep],
            "may be no more than a logger running on after a trial": sequel,
            "repeated trials from before the restart": np.isin(groups, earlier),
            "repeated others, as copies do": copy & ~self._trusted[keep],
        }


def _outside(trials: Trials) -> list[Entry]:
    """The steps of the trials' recordings that lie in no trial."""
    recordings, firsts = np.unique(trials.recording, return_index=True)
    places = [trials.pool.recordings[index].place for index in recordings]
    idle = np.array([trials.spans[index].first for index in firsts], int)
    rest = np.diff(trials.pool.edges)[recordings] - np.bincount(trials.recording, trials.lengths)[recordings] - idle
    return [
        *entry("left out", "step", "came before the controller was switched on, and cost nothing", idle, places),
        *entry("left out", "step", "came after their trial's end", rest, places),
    ]
