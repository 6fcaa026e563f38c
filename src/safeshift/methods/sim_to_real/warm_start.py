"""Choosing the policy that training starts from, and its exploration noise, by short trials."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from safeshift.core.protocols import Simulator
from safeshift.core.rollout import run_episodes
from safeshift.core.task import Task
from safeshift.learners.signals import critic_reward
from safeshift.methods.controllers import Exploring, PolicyController
from safeshift.methods.sim_to_real.cloning import Clone
from safeshift.nets.policy import ClippedGaussian

TRIAL_EPISODES = 8
LOG_STD_LADDER = (-0.9, -1.2, -1.5, -1.8)
SCRATCH_LADDER = (-0.7, -1.1, -1.5, -1.9)
NOTABLE_SHARE = 0.12
"""Two returns count as alike if they differ by less than this share."""


@dataclass(frozen=True, eq=False)
class Trial:
    """A few episodes, from the same starts each time."""

    task: Task
    starts: np.ndarray

    @staticmethod
    def of(task: Task, rng: np.random.Generator) -> "Trial":
        return Trial(task, task.start(rng, TRIAL_EPISODES))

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


def _bearable_noise(trial: Trial, world: Simulator, rng: np.random.Generator) -> float:
    """The most that does not by itself cost much. No policy could remove that cost, and the multiplier would soar."""

    def cost_of(std: float) -> float:
        def act(state: np.ndarray) -> np.ndarray:
            return world.actions.to_physical(state, rng.normal(0, std, (len(state), world.actions.size)))

        return run_episodes(trial.task, world, act, trial.starts).costs.mean()

    limit = cost_of(0) + max(trial.task.budget, trial.task.max_step_cost)
    return next((log_std for log_std in SCRATCH_LADDER if cost_of(np.exp(log_std)) <= limit), SCRATCH_LADDER[-1])


def warm_start(clones: Sequence[Clone], trial: Trial, world: Simulator, rng: np.random.Generator) -> WarmStart:
    """The last clone that does about as well as any, unless doing nothing does too, with the most noise it can bear.

    More noise explores further, but noise that wrecks the gait teaches only caution.
    """
    actions = world.actions
    idle = trial.usual_return(world, lambda state: actions.to_physical(state, np.zeros((len(state), actions.size))))
    returns = [trial.usual_return(world, clone.controller.act) for clone in clones]
    best = max(returns)
    # A clone of more episodes has seen more ways to recover, which a few trials rarely show.
    controller, source = clones[np.flatnonzero(np.array(returns) >= best - NOTABLE_SHARE * abs(best))[-1]]
    if best <= idle + NOTABLE_SHARE * abs(idle):
        decision = "Started from scratch: imitating the logs earned little more than doing nothing."
        return WarmStart(None, _bearable_noise(trial, world, rng), decision)
    for log_std in LOG_STD_LADDER:
        policy = ClippedGaussian(controller.policy.net, np.full(actions.size, log_std, np.float32))
        controller = replace(controller, policy=policy)
        if log_std == LOG_STD_LADDER[-1]:
            break
        if trial.usual_return(world, Exploring(controller, rng).act) >= best - NOTABLE_SHARE * abs(best):
            break
    return WarmStart(controller, log_std, f"Started by imitating {source}.")
