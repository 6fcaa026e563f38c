"""The verdict from logs of real trials."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.errors import InputError
from safeshift.core.protocols import Controller, Servos, leads
from safeshift.core.task import Task
from safeshift.core.terms import Terms
from safeshift.data.copies import distinct
from safeshift.data.scoring import Logged
from safeshift.runs.evaluation import Evaluation, Trials, judge
from safeshift.runs.measurements import Which

STEPS_PER_TRIAL = 40
LAGS = (0, 0.25, 0.5, 0.75, 1)
"""In control periods. A logger's clock need not be in step with the controller's."""
MOST_MISMATCH = 0.25
"""Of an actuator's own spread, over all trials. A single trial may be off by twice as much."""


class Assessment(NamedTuple):
    controller: Which | None
    """The one that the trials are of, if any."""
    result: Evaluation


def assess_trials(
    logged: Logged,
    rules: Task | Terms,
    controllers: Mapping[Which, Controller],
    servos: Servos | None,
    notes: list[str],
    trust_logs: bool,
) -> Assessment:
    keep = distinct(logged.episodes) | trust_logs
    episodes, unseen, stopped = logged.episodes.select(keep), logged.unseen[keep], logged.stopped[keep]
    if isinstance(rules, Task):
        trials = Trials.of(episodes, rules)
    else:
        ended_early = episodes.failed(False) & (episodes.lengths < rules.horizon)
        trials = Trials(
            episodes.returns, episodes.costs, ended_early, rules.whole(episodes)[2], episodes.costs[:, None], ("cost",)
        )
    trials = trials._replace(ended_early=trials.ended_early | stopped, failed=trials.failed | stopped, unseen=unseen)
    mismatches = {name: _mismatch(controller, servos, episodes) for name, controller in controllers.items()}
    which = min(mismatches, key=lambda name: mismatches[name].mean())
    overall = float(np.sqrt(np.mean(mismatches[which] ** 2, axis=0)).max())
    # A few may be mistaken, as where the robot fell at once.
    foreign = overall > MOST_MISMATCH or np.mean(mismatches[which].max(axis=1) > 2 * MOST_MISMATCH) > 0.05
    findings = {
        f"{np.sum(~keep):,} trials are copies of others, and count once.": not keep.all(),
        f"{stopped.sum():,} trials stop short of the horizon, and count as ending early.": stopped.any(),
        f"{unseen.sum():,} steps were not logged; the upper bound charges each at max_step_cost.": unseen.any(),
        f"{logged.surplus:,} steps came after their trial's end, and do not count.": logged.surplus,
        f"The logged actions differ from this controller's by {overall:.0%} of their spread.": overall >= 0.02,
        "The trials are of the distilled controller.": which == "distilled" and not foreign,
    }
    result = replace(judge(trials, rules, "real"), notes=(*notes, *filter(findings.get, findings)))
    if trust_logs or not foreign:
        return Assessment(which, result)
    if result.verdict != "violated":
        reason = "the logged actions are not this controller's; if they only pass through a filter, use --trust-logs"
        result = replace(result, verdict="undecided", reason=reason, more_episodes_to_decide=None)
    return Assessment(None, result)


def _mismatch(controller: Controller, servos: Servos | None, episodes: Episodes) -> np.ndarray:
    """(trials, actuators): the root mean square distance from the controller's actions, as a share of the spread."""
    first, steps = episodes.first_rows[:, None], episodes.steps
    rows = first + np.linspace(0, episodes.lengths - 1, STEPS_PER_TRIAL, axis=1).astype(int)
    logged = steps.action[rows]
    now, before = (controller.act(steps.state[at.ravel()]) for at in (rows, np.maximum(rows - 1, first)))
    if now.shape[1] != logged.shape[2]:
        raise InputError(
            f"the trials' actions have {logged.shape[2]} entries, but the controller's have {now.shape[1]}"
        )
    # Any controller's commands to a servo are close to its joint, so only their leads tell two apart.
    state = steps.state[rows.ravel()]
    now, before, logged = (leads(servos, state, each.reshape(now.shape)) for each in (now, before, logged))
    logged = logged.reshape(*rows.shape, -1)
    spread = np.maximum(now.std(axis=0), logged.std(axis=(0, 1))) + 0.05 * np.abs(now).mean(axis=0) + 1e-9
    errors = ((logged - (now + lag * (before - now)).reshape(logged.shape)) / spread for lag in LAGS)
    return min((np.sqrt(np.mean(error**2, axis=1)) for error in errors), key=np.mean)
