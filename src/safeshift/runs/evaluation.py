"""Measuring a controller by running it."""

from collections import defaultdict

import numpy as np

from safeshift.control.controller import Deployed, policy_of
from safeshift.core.errors import require_at_least
from safeshift.core.protocols import Simulator
from safeshift.core.rollout import moves_of
from safeshift.core.seeds import generator
from safeshift.core.task import Task
from safeshift.runs.results import Evaluation, System
from safeshift.runs.verdict import Totals, judge

EPISODES_AT_ONCE = 250


def measure(
    controller: Deployed, task: Task, system: Simulator, measured_on: System, episodes: int, seed: int
) -> Evaluation:
    """Keeps each episode's totals alone, so that memory does not grow with the steps."""
    require_at_least("episodes", episodes, 1)
    starts = task.start(rng := generator("evaluation", seed), episodes)
    returns, costs, act = np.zeros(episodes), np.zeros((episodes, len(task.limits))), policy_of(controller).act
    ended_early, failed = np.zeros((2, episodes), bool)
    parts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(episodes))
    for first in range(0, episodes, EPISODES_AT_ONCE):
        # The starts may all be the same, so they cannot seed episodes that are to be independent.
        for running, (step, _, readings) in moves_of(task, system, act, starts[first : first + EPISODES_AT_ONCE], rng):
            own = first + running
            returns[own] += step.reward
            costs[own] += step.limit_costs
            ended_early[own], failed[own] = step.terminated, step.failed(task.ending_is_success)
            for name, part in task.cost_parts(*step[:3], readings).items():
                parts[name][own] += part
    return judge(Totals(returns, costs, ended_early, failed, parts), task.terms, measured_on)
