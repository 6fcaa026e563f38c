"""What `grounded`, `auto` and their baselines share: imitate the logs, improve with PPO, choose a checkpoint."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from pydantic import NonNegativeFloat

from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.protocols import Simulator
from safeshift.core.rollout import run_episodes
from safeshift.core.sensors import Sensing, Sensors
from safeshift.core.settings import Share
from safeshift.core.task import Task
from safeshift.learners.multiplier import MultiplierRule
from safeshift.learners.on_policy import Start, Tutor
from safeshift.learners.ppo_lagrangian import PPOLagrangian
from safeshift.learners.progress import Snapshot
from safeshift.methods.base import Report, Trained
from safeshift.methods.controllers import Exploring, PolicyController
from safeshift.methods.selection import Selection
from safeshift.methods.sim_to_real.cloning import Cloning
from safeshift.methods.sim_to_real.split import LEAST_EPISODES
from safeshift.nets.policy import ClippedGaussian
from safeshift.sims.drafts import drafts_of

TRIAL_EPISODES = 8
NOISE_LADDER = (-0.9, -1.2, -1.5, -1.8)
BEARABLE_LOSS = 0.12
"""The share of its return that the starting policy may lose to exploration noise, or to a draft."""
DRAFT_ROWS = 1000

REFINER = PPOLagrangian(
    steps=1_600_000,
    log_std=(-0.7, -2.8),
    value_warmup=4,
    final_fall_price=20,
    multiplier=MultiplierRule(budget_share=0.6, integral=5, compounding=0.2),
)


@dataclass(frozen=True, eq=False)
class Course:
    """What a method takes the real system to be."""

    simulator: Simulator
    world_of: Callable[[Simulator], Simulator]
    """Builds the world to train in from the simulator, or from a draft of it."""
    judge: Simulator
    """Where policies are tried."""
    sensors: Sensors
    relabel: Callable[[Simulator, Transitions], Transitions] = lambda world, step: step
    bonus: Callable[[Transitions], np.ndarray | float] = lambda steps: 0.0


@dataclass
class _Coach(Tutor):
    course: Course
    draft: Simulator
    draft_share: float

    def simulator(self, usual: Simulator, fraction: float) -> Simulator:
        self._world = self.draft if fraction < self.draft_share else usual
        return self._world

    def observe(self, state: np.ndarray) -> np.ndarray:
        return self.course.sensors.read(state)

    def relabel(self, step: Transitions) -> Transitions:
        return self.course.relabel(self._world, step)

    def bonus(self, steps: Transitions) -> np.ndarray | float:
        return self.course.bonus(steps)


@dataclass(frozen=True)
class Refinement:
    learner: PPOLagrangian = REFINER
    """Its first noise level holds from scratch. A start from the logs gets the most that it can bear."""
    cloning: Cloning = field(default_factory=Cloning)
    draft_share: Share = 0.85
    """The share of training that may use a cheaper integration of the model."""
    draft_tolerance: NonNegativeFloat = 0.2
    """The largest error of a draft's step, as a share of a usual step."""
    selection: Selection = field(
        default_factory=partial(Selection, checkpoints=14, start=0.6, max_episodes=360, caution=0.08)
    )
    least_episodes: ClassVar[int] = LEAST_EPISODES
    needs_mjcf: ClassVar[bool] = False

    def refine(self, task: Task, course: Course, logs: Episodes, rng: np.random.Generator, report: Report) -> Trained:
        report("imitating the logs", None)
        trial = partial(_usual_return, task, task.start(rng, TRIAL_EPISODES))
        first, first_return, origin = self._first_policy(task, course, logs, partial(trial, course.judge), rng)
        log_std = self.learner.log_std[0]
        if first is not None:
            log_std = _bearable_noise(first, first_return, partial(trial, course.judge), rng)
        world, draft, integration = self._worlds(course, logs, first, trial, rng)

        learner = replace(self.learner, log_std=(log_std, self.learner.log_std[1]), initial_log_std=log_std)
        start = None if first is None else Start(first.scaler, _with_noise(first, log_std))
        training = learner.train(task, world, rng, start, _Coach(course, draft, self.draft_share))
        checkpoints = self.selection.checkpoints_of(training, report)
        if start is not None:
            checkpoints.insert(0, Snapshot(0.0, 0, None, 0.0, *start))

        report("choosing a checkpoint", None)
        controllers = [PolicyController.of(snapshot, world) for snapshot in checkpoints]
        sensing = [Sensing(controller, course.sensors) for controller in controllers]
        best, evidence = self.selection.choose([c.steps for c in checkpoints], sensing, task, course.judge, rng)
        details: dict[str, Any] = {"decisions": [origin, *integration], "first_log_std": log_std}
        return Trained(controllers[best], details | evidence)

    def _first_policy(
        self,
        task: Task,
        course: Course,
        logs: Episodes,
        trial: Callable[[Callable[[np.ndarray], np.ndarray]], float],
        rng: np.random.Generator,
    ) -> tuple[PolicyController | None, float, str]:
        """The best clone, unless doing nothing is as good."""
        actions = course.simulator.actions
        idle = trial(lambda state: actions.to_physical(np.zeros((len(state), actions.size))))
        clones = self.cloning.clones(task, course.simulator, logs, self.learner.hidden, rng)
        returns = [trial(clone.controller.act) for clone in clones]
        best = int(np.argmax(returns))
        if returns[best] <= idle + BEARABLE_LOSS * abs(idle):
            return None, idle, "Started from scratch: imitating the logs earned little more than doing nothing."
        return clones[best].controller, returns[best], f"Started by imitating {clones[best].source}."

    def _worlds(
        self,
        course: Course,
        logs: Episodes,
        first: PolicyController | None,
        trial: Callable[[Simulator, Callable[[np.ndarray], np.ndarray]], float],
        rng: np.random.Generator,
    ) -> tuple[Simulator, Simulator, list[str]]:
        """The world to train in, and the cheapest draft of it that steps alike and suits the first policy."""
        world, steps = (
            course.world_of(course.simulator),
            logs.steps.select(rng.permutation(len(logs.steps.state))[:DRAFT_ROWS]),
        )
        exact = course.simulator.step(steps.state, steps.action).next_state
        usual_change = (exact - steps.state).std(axis=0) + 1e-9
        for draft in drafts_of(course.simulator) if self.draft_share else []:
            error = (draft.step(steps.state, steps.action).next_state - exact) / usual_change
            if np.sqrt(np.mean(error[:, draft.velocities] ** 2)) > self.draft_tolerance:
                continue
            rough = course.world_of(draft)
            if first is not None:
                usual = trial(world, first.act)
                if abs(trial(rough, first.act) - usual) > BEARABLE_LOSS * abs(usual):
                    continue
            share, substeps = self.draft_share, draft.substeps
            return world, rough, [f"Trained the first {share:.0%} in a cheaper draft, of {substeps} Euler substeps."]
        return world, world, []


def _usual_return(
    task: Task, starts: np.ndarray, simulator: Simulator, act: Callable[[np.ndarray], np.ndarray]
) -> float:
    return float(np.median(run_episodes(task, simulator, act, starts).returns))


def _with_noise(controller: PolicyController, log_std: float) -> ClippedGaussian:
    return ClippedGaussian(controller.policy.net, np.full(controller.actions.size, log_std, np.float32))


def _bearable_noise(
    first: PolicyController,
    first_return: float,
    trial: Callable[[Callable[[np.ndarray], np.ndarray]], float],
    rng: np.random.Generator,
) -> float:
    """More noise explores further, but noise that wrecks the gait teaches only caution."""
    for log_std in NOISE_LADDER[:-1]:
        noisy = Exploring(replace(first, policy=_with_noise(first, log_std)), rng)
        if trial(noisy.act) >= first_return - BEARABLE_LOSS * abs(first_return):
            return log_std
    return NOISE_LADDER[-1]
