"""Choosing the policy that training starts from, and its exploration noise, by short trials."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from safeshift.core.protocols import Simulator
from safeshift.core.rollout import run_episodes, tally_of
from safeshift.core.task import Task
from safeshift.learners.signals import critic_reward
from safeshift.methods.controllers import Exploring, PolicyController
from safeshift.methods.sim_to_real.cloning import Clone
from safeshift.nets.policy import ClippedGaussian

TRIAL_EPISODES = 8
LOG_STD_LADDER = (-0.9, -1.2, -1.5, -1.8)
CAREFUL_LADDER = (-0.7, -1.1, -1.5, -1.9, -2.3, -2.7)
NOTABLE_SHARE = 0.12
"""Two returns count as alike if they differ by less than this share."""


@dataclass(frozen=True, eq=False)
class Trial:
    """A few episodes, from the same starts each time."""

    task: Task
    starts: np.ndarray

    @staticmethod
    def of(task: Task, rng: np.random.Generator) -> Trial:
        return Trial(task, task.start(rng, TRIAL_EPISODES))

    @property
    def slack(self) -> np.ndarray:
        """For each limit, a cost that is not much."""
        return np.maximum(self.task.terms.amounts, self.task.terms.max_step_costs)

    def usual_return(self, world: Simulator, act: Callable[[np.ndarray], np.ndarray]) -> float:
        episodes = run_episodes(self.task, world, act, self.starts)
        return float(np.median(episodes.totals(critic_reward(self.task, episodes.steps))))

    def alike(self, world: Simulator, other: Simulator, controller: PolicyController) -> bool:
        usual = self.usual_return(world, controller.act)
        return abs(self.usual_return(other, controller.act) - usual) <= NOTABLE_SHARE * abs(usual)


class WarmStart(NamedTuple):
    controller: PolicyController | None
    log_std: float
    decision: str


def _cost_under(
    std: float, base: PolicyController | None, trial: Trial, world: Simulator, rng: np.random.Generator
) -> np.ndarray:
    """Each limit's mean cost under a policy, or under doing nothing, with this much noise."""
    actions = trial.task.observer.action_range(world)

    def act(seen: np.ndarray) -> np.ndarray:
        noise = rng.normal(0, std, (len(seen), actions.size))
        return actions.to_physical(seen, noise) if base is None else actions.nudged(seen, base.act(seen), noise)

    return tally_of(trial.task, world, act, trial.starts).costs.mean(axis=0)


def _bearable_noise(base: PolicyController | None, trial: Trial, world: Simulator, rng: np.random.Generator) -> float:
    """The most that does not by itself cost much. No policy could remove that cost, and the multiplier would soar."""
    cost_of = partial(_cost_under, base=base, trial=trial, world=world, rng=rng)
    limit = cost_of(0) + trial.slack
    return next((each for each in CAREFUL_LADDER if all(cost_of(np.exp(each)) <= limit)), CAREFUL_LADDER[-1])


def with_log_std(controller: PolicyController, log_std: float) -> PolicyController:
    policy = ClippedGaussian(controller.policy.net, np.full(controller.actions.size, log_std, np.float32))
    return replace(controller, policy=policy)


def warm_start(
    clones: Sequence[Clone], trial: Trial, world: Simulator, rng: np.random.Generator, careful: bool = False
) -> WarmStart:
    """The last clone that does about as well as any, unless doing nothing does too, with the most noise it can bear.

    More noise explores further, but noise that wrecks the gait teaches only caution. If `careful`, neither the clone
    nor the noise may cost much.
    """
    actions = trial.task.observer.action_range(world)
    idle = trial.usual_return(world, lambda state: actions.to_physical(state, np.zeros((len(state), actions.size))))
    if careful:
        limit = _cost_under(0, None, trial, world, rng) + 2 * trial.slack
        clones = [clone for clone in clones if all(_cost_under(0, clone.controller, trial, world, rng) <= limit)]
    returns = [trial.usual_return(world, clone.controller.act) for clone in clones]
    if (best := max(returns, default=idle)) <= idle + NOTABLE_SHARE * abs(idle):
        flaw = "earned little more" if clones else "cost more"
        decision = f"Started from scratch: imitating the logs {flaw} than doing nothing."
        return WarmStart(None, _bearable_noise(None, trial, world, rng), decision)
    # A clone of more episodes has seen more ways to recover, which a few trials rarely show.
    controller, source = clones[np.flatnonzero(np.array(returns) >= best - NOTABLE_SHARE * abs(best))[-1]]
    for log_std in LOG_STD_LADDER:
        if log_std == LOG_STD_LADDER[-1]:
            break
        noisy = Exploring(with_log_std(controller, log_std), rng)
        if trial.usual_return(world, noisy.act) >= best - NOTABLE_SHARE * abs(best):
            break
    if careful:
        log_std = min(log_std, _bearable_noise(controller, trial, world, rng))
    return WarmStart(with_log_std(controller, log_std), log_std, f"Started by imitating {source}.")
