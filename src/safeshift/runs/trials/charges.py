"""What each trial cost, and the most that it can have cost where the logs do not show."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from safeshift.core.episodes import Transitions
from safeshift.data.breaks import TURN
from safeshift.data.scoring import ROWS_AT_ONCE, scored
from safeshift.runs.account import Entry, Unit, entry
from safeshift.runs.trials.background import Background
from safeshift.runs.trials.dead_sensors import stuck_imus, unmoved_forces
from safeshift.runs.trials.sensors import Expectation, Inspection
from safeshift.runs.trials.splitting import longest_hole
from safeshift.runs.trials.trials import Trials
from safeshift.runs.verdict import Totals

Reading = tuple[str, np.ndarray, dict[str, np.ndarray]]
"""Another way to read some steps: the reason, their rows, and the fields that differ."""
FAULTS = {
    "faint": "had readings of {} that moved far less than the commands should have moved them, as from a dead sensor",
    "constant": "had readings of {} that changed neither in them nor in the logs of training, as from a dead sensor",
    "stuck": "had readings of {} that stood still while the rest of the IMU showed a turn, as from a frozen sensor",
    "noiseless": "had readings of {} that lost their noise, as from a frozen sensor",
    "at odds": "had readings of {} that its position and velocity cannot both bear out, as from a faulty sensor",
    "unanswering": "had readings of {} that did not answer the commands, as from a frozen sensor",
    "stopped dead": "had readings of {} that stopped dead at speed, as from a stuck or saturated sensor",
}


@dataclass(frozen=True, eq=False)
class Charges:
    trials: Trials
    background: Background
    overridden: np.ndarray
    """Whether each step's action is not the controller's."""
    in_step: np.ndarray
    """Whether each trial's steps are known to begin at the controller's own ticks."""

    @cached_property
    def totals(self) -> Totals:
        trials, terms, task, steps = self.trials, self.background.terms, self.background.task, self.trials.steps
        worst = np.max([steps.limit_costs, *(each.limit_costs for each in self._other_readings.values())], axis=0)
        worst[self.faulty | self._not_own] = terms.max_step_costs
        if task is not None:  # the action before a hole's end is not known
            needy = ["last_action" in limit.needs for limit in task.limits]
            worst[np.ix_(trials.gaps > 0, needy)] = terms.max_step_costs[needy]
        unseen = (self._unlogged + self._forgone)[:, None] * terms.max_step_costs
        # A file's mark is a success only where the task has no way to tell one.
        tells = task is not None and task.terminated is not None
        unsure = trials.ended("marked") & tells & terms.ending_is_success & self._lacks_last_state
        failed = trials.ended("stopped") | (trials.ended("marked") & (tells or not terms.ending_is_success) & ~unsure)
        failed |= trials.ended("task") & (not terms.ending_is_success)
        if terms.ending_is_success and not self.background.measured.ends:  # any end may have been the goal
            failed = np.zeros_like(failed)
        may_have_ended = self.faulty | (trials.gaps > longest_hole(terms.horizon))
        if not terms.ending_is_success:
            may_have_ended |= np.any([each.terminated for each in self._other_readings.values()], axis=0)
        return Totals(
            returns=trials.totals(steps.reward),
            costs=trials.totals(steps.limit_costs),
            ended_early=~trials.ended("horizon"),
            failed=failed,
            cost_parts=self._cost_parts(),
            hidden_cost=trials.totals(worst - steps.limit_costs) + unseen,
            may_have_failed=unsure | trials.any(self.overridden | (may_have_ended & tells)),
        )

    @property
    def bad(self) -> np.ndarray:
        return ~self.background.terms.kept(self.totals.costs, self.totals.failed)

    def account(self) -> list[Entry]:
        trials, cost = self.trials, self.trials.steps.limit_costs
        marked = trials.ended("marked") & self.totals.failed

        def unseen(reason: str, counts: np.ndarray, unit: Unit = "step") -> list[Entry]:
            return entry("unseen", unit, reason, counts, trials.places)

        entries = [
            *entry("failed", "trial", "stopped short of the horizon", trials.ended("stopped"), trials.places),
            *entry("failed", "trial", "had the file's own mark of an end", marked, trials.places),
            *unseen("were not logged", self._unlogged),
            *unseen(
                "came at or after a logged action that is not this controller's, as when a supervisor overrides it",
                trials.totals(self._not_own) + self._forgone,
            ),
        ]
        for reason, marks in self._faults.items():
            entries += unseen(reason, trials.totals(marks))
        for reason, reading in self._other_readings.items():
            entries += unseen(reason, trials.totals((reading.limit_costs > cost).any(axis=1)))
        return entries + unseen("may have ended early", self.totals.may_have_failed & ~self.totals.failed, "trial")

    @cached_property
    def _ticks(self) -> np.ndarray:
        return np.array([span.ticks for span in self.trials.spans], int)

    @property
    def _unlogged(self) -> np.ndarray:
        return np.maximum(self._ticks - self.trials.lengths, 0)

    @cached_property
    def _not_own(self) -> np.ndarray:
        """Nobody knows where the controller would have gone from an override on."""
        return self.trials.since(self.overridden)

    @property
    def _forgone(self) -> np.ndarray:
        """The steps from an overridden trial's end to the horizon."""
        return self.trials.any(self.overridden) * (self.background.terms.horizon - self._ticks)

    @property
    def _lacks_last_state(self) -> np.ndarray:
        return np.array([each.lacks_last_state for each in self.trials.pool.recordings], bool)[self.trials.recording]

    def _cost_parts(self) -> dict[str, np.ndarray]:
        trials, task = self.trials, self.background.task
        if task is None or not len(trials.rows):
            return dict(zip(self.background.terms.names, trials.totals(trials.steps.limit_costs).T, strict=True))
        known = np.broadcast_to(self.background.measured.estimated, len(task.limits))
        task, parts = replace(task, limits=tuple(compress(task.limits, known))), []
        for first in range(0, len(trials.rows), ROWS_AT_ONCE):
            steps = trials.steps.select(slice(first, first + ROWS_AT_ONCE))
            parts.append(task.cost_parts(*steps[:3], steps.logged_signals))
        return {name: trials.totals(np.concatenate([part[name] for part in parts])) for name in parts[0]}

    @cached_property
    def _faults(self) -> dict[str, np.ndarray]:
        """The steps with readings that cannot be true, by the reason. Each has only one."""
        trials, known = self.trials, self.background

        def sensed(steps: Transitions) -> Transitions:
            return steps._replace(state=steps.state[:, known.sensors], next_state=steps.next_state[:, known.sensors])

        steps = sensed(trials.steps)
        sound = sensed(known.sound) if known.sound else steps.select((steps.next_state != steps.state).any(axis=1))
        if not len(sound.state) or not len(steps.state):
            return {"had readings that never change, as from a frozen sensor": np.ones(len(steps.state), bool)}
        expected = Expectation.of(sound, known.model, known.layout)
        inspection = Inspection(steps, trials.lengths, trials.joined, trials.pool.duration[trials.rows], expected)
        faults, named = dict[str, np.ndarray](), np.zeros(len(steps.state), bool)
        for fault, index, marks in (*inspection.faults(), *self._dead(inspection, sound)):
            reason = FAULTS[fault].format(known.layout.names[index])
            faults[reason] = faults.get(reason, False) | (marks & ~named)
            named |= marks
        return faults

    def _dead(self, inspection: Inspection, sound: Transitions) -> Iterator[tuple[str, int, np.ndarray]]:
        trials, known, steps = self.trials, self.background, inspection.steps
        yield from (("stuck", *each) for each in stuck_imus(known.layout, inspection))
        if known.rows is not None:
            yield from (("unanswering", *each) for each in unmoved_forces(known.rows, inspection, sound))
        for columns in known.never_alive:
            alive = trials.any((steps.next_state != steps.state)[:, columns].any(axis=1))
            yield "constant", columns[0], ~alive[trials.trial]

    @cached_property
    def faulty(self) -> np.ndarray:
        return np.any([np.zeros(len(self.overridden), bool), *self._faults.values()], axis=0)

    @cached_property
    def _other_readings(self) -> dict[str, Transitions]:
        """The steps at the worst of their scores, where the logs can be read in more than one way."""
        task, steps, worst = self.background.task, self.trials.steps, {}
        if task is None:
            return {}
        for reason, rows, changes in (*self._within_steps(), *self._other_turns()):
            other = scored(steps.select(rows)._replace(**changes), task)
            if reason not in worst:
                worst[reason] = steps._replace(
                    limit_costs=steps.limit_costs.copy(), terminated=np.zeros_like(steps.terminated)
                )
            worst[reason].limit_costs[rows] = np.maximum(worst[reason].limit_costs[rows], other.limit_costs)
            worst[reason].terminated[rows] |= other.terminated
        return worst

    def _within_steps(self) -> Iterator[Reading]:
        """A logger that is out of step with the controller must not hide a peak."""
        trials, steps = self.trials, self.trials.steps
        betweens = [
            trials.pool.recordings[recording].between[span.first : span.stop]
            for recording, span in zip(trials.recording, trials.spans, strict=True)
        ]
        phases = np.array([each.shape[1] for each in betweens], int) * (~self.in_step & (trials.lengths > 0))
        reason = "cost more in rows between their ends, and the controller's ticks do not show"
        for phase in range(phases.max(initial=0)):
            rows = np.flatnonzero((phases > phase)[trials.trial])
            between = np.concatenate([betweens[trial][:, phase] for trial in np.flatnonzero(phases > phase)])
            state, action = np.hsplit(between, [steps.state.shape[1]])
            yield reason, rows, {"next_state": state}
            yield reason, rows, {"state": state, "action": action}

    def _other_turns(self) -> Iterator[Reading]:
        """An angle that is wrapped from its first row on looks like one that began a turn away."""
        trials, steps, known = self.trials, self.trials.steps, self.background
        if known.starts is None:
            return
        shift, angles = np.zeros_like(steps.state), list(known.winding)
        offset = np.median(known.starts[:, angles], axis=0) - steps.state[trials.first[trials.trial]][:, angles]
        shift[:, angles] = TURN * np.round(offset / TURN)
        if (rows := np.flatnonzero(shift.any(axis=1))).size:
            reason = "cost more if an angle that began a whole turn from its usual start was wrapped"
            yield reason, rows, {"state": (steps.state + shift)[rows], "next_state": (steps.next_state + shift)[rows]}
