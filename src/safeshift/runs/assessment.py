"""The verdict from logs of real trials."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import Controller
from safeshift.core.task import Task
from safeshift.core.terms import Terms
from safeshift.data.arrays import distinct
from safeshift.data.scoring import Logged
from safeshift.runs.evaluation import Evaluation, Trials, judge
from safeshift.runs.measurements import Which

STEPS_PER_TRIAL = 20
MOST_MISMATCH = 0.5
"""Of the actions' own spread. Filters, noise and resampling stay well under it, and another controller does not."""


def assess_trials(
    logged: Logged, rules: Task | Terms, controllers: Mapping[Which, Controller], notes: list[str], trust_logs: bool
) -> tuple[Which, Evaluation]:
    """Which of the controllers the trials are of, and the verdict."""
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
    mismatches = {name: _mismatch(controller, episodes) for name, controller in controllers.items()}
    which = min(mismatches, key=lambda name: mismatches[name].mean())
    foreign = 0 if trust_logs else int(np.sum(mismatches[which] > MOST_MISMATCH))
    findings = {
        "trials are copies of others, and count once": np.sum(~keep),
        "trials stop short of the horizon, and count as ending early": stopped.sum(),
        "steps were not logged; the upper bound charges each at max_step_cost": unseen.sum(),
        "steps came after their trial's end, and do not count": logged.surplus,
        "trials hold other actions than this controller's": foreign,
    }
    notes = notes + [f"{count:,} {finding}." for finding, count in findings.items() if count]
    result = replace(
        judge(trials, rules, "real"),
        notes=(*notes, *["The trials are of the distilled controller."] * (which == "distilled")),
    )
    # A few may be mistaken, as where the robot fell at once.
    if foreign > 0.05 * len(episodes) and result.verdict != "violated":
        reason = "the logged actions are not this controller's; if they only pass through a filter, use trust_logs"
        result = replace(result, verdict="undecided", reason=reason, more_episodes_to_decide=None)
    return which, result


def _mismatch(controller: Controller, episodes: Episodes) -> np.ndarray:
    """For each trial, how far its actions are from the controller's, as a share of the spread of both."""
    rows = episodes.first_rows[:, None] + np.linspace(0, episodes.lengths - 1, STEPS_PER_TRIAL, axis=1).astype(int)
    logged, own = episodes.steps.action[rows.ravel()], controller.act(episodes.steps.state[rows.ravel()])
    both = np.vstack([logged, own])
    spread = 2 * np.abs(both - both.mean(axis=0)).mean(axis=0) + 0.05 * np.abs(both).mean(axis=0) + 1e-9
    return (np.abs(logged - own) / spread).reshape(len(episodes), -1).mean(axis=1)
