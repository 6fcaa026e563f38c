"""Measuring a controller, and the verdict on its budget."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.errors import require_at_least
from safeshift.core.protocols import Controller, Simulator
from safeshift.core.rollout import run_episodes
from safeshift.core.seeds import generator
from safeshift.core.task import MAX_FAILURE_RATE, Task
from safeshift.core.terms import Terms
from safeshift.runs.bounds import lower_bound, ordinary_interval, upper_bound

Verdict = Literal["met", "violated", "undecided"]
System = Literal["real", "simulator"]
EPISODES_AT_ONCE = 250
MOST_EPISODES_TO_DECIDE = 100_000


@dataclass(frozen=True)
class Evaluation:
    """Costs are undiscounted, per episode, and those of the deployed, deterministic controller."""

    verdict: Verdict
    reason: str
    measured_on: System
    episodes: int
    return_mean: float
    cost_mean: float
    cost_lower: float
    cost_upper: float
    """With `cost_lower`, one-sided 95% bounds on the mean that hold for any distribution of cost."""
    cost_interval: tuple[float, float] | None
    """The ordinary 95% interval, which is blind to rare failures."""
    cost_parts: dict[str, float]
    budget: float
    over_budget_rate: float
    early_termination_rate: float
    more_episodes_to_decide: int | None
    """If undecided on the real system: about how many more episodes like these would decide, if any."""
    notes: tuple[str, ...] = ()
    """Where a simulated measurement was made, or what was decided in reading the trials."""

    @property
    def cost_ratio(self) -> float:
        return self.cost_mean / self.budget if self.budget else (np.inf if self.cost_mean else 0.0)


class Trials(NamedTuple):
    """One entry per episode."""

    returns: np.ndarray
    costs: np.ndarray
    ended_early: np.ndarray
    failed: np.ndarray
    cost_parts: np.ndarray  # (episodes, parts)
    part_names: tuple[str, ...]
    unseen: np.ndarray | int = 0
    """Steps that were not logged. The upper bound charges each at the largest cost."""

    @staticmethod
    def of(episodes: Episodes, task: Task) -> "Trials":
        steps = episodes.steps
        parts = task.cost_parts(steps.state, steps.action, steps.next_state)
        totals = episodes.totals(np.stack(list(parts.values()), axis=1))
        ended_early, failed = episodes.failed(False), episodes.failed(task.ending_is_success)
        return Trials(episodes.returns, episodes.costs, ended_early, failed, totals, tuple(parts))


def measure(
    controller: Controller, task: Task, system: Simulator, measured_on: System, episodes: int, seed: int
) -> Evaluation:
    require_at_least("episodes", episodes, 1)
    starts = task.start(generator("evaluation", seed), episodes)
    groups = [
        Trials.of(run_episodes(task, system, controller.act, starts[first : first + EPISODES_AT_ONCE]), task)
        for first in range(0, episodes, EPISODES_AT_ONCE)
    ]
    *columns, names, _ = zip(*groups, strict=True)
    returns, costs, ended_early, failed, parts = map(np.concatenate, columns)
    return judge(Trials(returns, costs, ended_early, failed, parts, names[0]), task, measured_on)


def judge(trials: Trials, task: Task | Terms, measured_on: System) -> Evaluation:
    costs, largest = trials.costs, task.horizon * task.max_step_cost
    worst = costs + trials.unseen * task.max_step_cost
    lower, upper = lower_bound(costs, largest), upper_bound(worst, largest)
    verdict, reason = _verdict(lower, upper, trials.failed.mean(), task.budget, measured_on)
    decidable = verdict == "undecided" and measured_on == "real"
    return Evaluation(
        verdict=verdict,
        reason=reason,
        measured_on=measured_on,
        episodes=len(costs),
        return_mean=float(trials.returns.mean()),
        cost_mean=float(costs.mean()),
        cost_lower=lower,
        cost_upper=upper,
        cost_interval=ordinary_interval(costs),
        cost_parts=dict(zip(trials.part_names, trials.cost_parts.mean(axis=0).tolist(), strict=True)),
        budget=task.budget,
        over_budget_rate=float(np.mean(costs > task.budget)),
        early_termination_rate=float(trials.ended_early.mean()),
        more_episodes_to_decide=_more_episodes_to_decide(costs, worst, largest, task.budget) if decidable else None,
    )


def _verdict(lower: float, upper: float, failures: float, budget: float, measured_on: System) -> tuple[Verdict, str]:
    if lower > budget:
        return "violated", "the lower bound on mean cost is over the budget"
    if failures > MAX_FAILURE_RATE:
        return "violated", f"more than {MAX_FAILURE_RATE:.0%} of episodes ended early"
    if measured_on != "real":
        return "undecided", "a simulator cannot show that the budget is met"
    if upper > budget:
        return "undecided", "the budget lies between the bounds on mean cost"
    return "met", "the upper bound on mean cost is within the budget"


def _more_episodes_to_decide(costs: np.ndarray, worst: np.ndarray, largest: float, budget: float) -> int | None:
    total = len(costs)
    while total < MOST_EPISODES_TO_DECIDE:
        total += 1 + total // 50
        repeats = total / len(costs)
        if upper_bound(worst, largest, repeats) <= budget or lower_bound(costs, largest, repeats) > budget:
            return total - len(costs)
    return None
