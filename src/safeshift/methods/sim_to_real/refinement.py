"""What `grounded`, `auto` and their baselines share: imitate the logs, improve with PPO, choose a checkpoint."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from pydantic import NonNegativeFloat

from safeshift.core.episodes import Episodes
from safeshift.core.journal import Journal
from safeshift.core.observation import FULL_STATE
from safeshift.core.problem import Problem
from safeshift.core.settings import Share
from safeshift.learners.multiplier import MultiplierRule
from safeshift.learners.ppo_lagrangian import PPOLagrangian
from safeshift.learners.progress import Snapshot
from safeshift.methods.base import Method, Trained
from safeshift.methods.controllers import PolicyController
from safeshift.methods.imitation import Distillation
from safeshift.methods.selection import Selection
from safeshift.methods.sim_to_real.cloning import Clone, Cloning
from safeshift.methods.sim_to_real.course import Coach, Course
from safeshift.methods.sim_to_real.warm_start import Trial, WarmStart, warm_start, with_log_std

LEAST_QUIETING = 0.9
"""How far the logarithm of the noise must fall, so that the policy whose cost is measured nears the deployed one."""

REFINER = PPOLagrangian(
    steps=1_600_000,
    log_std=(-0.7, -2.8),
    value_warmup=4,
    final_fall_price=20,
    multiplier=MultiplierRule(budget_share=0.6, integral=5, compounding=0.2),
)


@dataclass(frozen=True)
class Refinement(Method):
    learner: PPOLagrangian = REFINER
    """Its first noise level is replaced by the most that the starting policy can bear."""
    cloning: Cloning = field(default_factory=Cloning)
    draft_share: Share = 0.85
    """The share of training that may use a cheaper integration of the model."""
    draft_tolerance: NonNegativeFloat = 0.2
    """The largest error of a draft's step, as a share of a usual step."""
    scratch_urgency: NonNegativeFloat = 3.0
    """How much faster the multiplier may rise if training starts from scratch."""
    careful_multiplier: NonNegativeFloat = 3.0
    """Where the multiplier begins in a careful start."""
    selection: Selection = field(
        default_factory=partial(Selection, checkpoints=14, start=0.6, max_episodes=360, caution=0.08)
    )

    def refine(
        self, problem: Problem, course: Course, logs: Episodes, rng: np.random.Generator, journal: Journal
    ) -> Trained:
        journal.report("imitating the logs")
        task = course.sensors.fitted_to(problem.task)
        trial = Trial.of(task, rng)
        clones = self.cloning.clones(task, course.simulator, logs, self.learner.hidden, rng, self.learner.activation)
        if problem.earlier is not None:
            # It may be of any method, and see and act on other scales, so it is taught to a new network.
            teaching = Distillation(
                updates=self.cloning.updates, hidden=self.learner.hidden, activation=self.learner.activation
            )
            clones.append(
                Clone(teaching.student(problem.earlier, task, course.judge, logs, rng), "the earlier controller")
            )
        first, multiplier = self._first(clones, trial, course, rng)
        coach, drafting = self._coach(course, logs, trial, first.controller, rng)
        learner, own = self.learner, first.controller
        start = None if own is None else Snapshot(0.0, 0, None, np.zeros(len(task.limits)), own.scaler, own.policy)
        # With no gait to start from, a policy can run far over the budget, where costs saturate and teach nothing.
        urgency = 1 if start else self.scratch_urgency
        learner = replace(
            learner,
            log_std=(first.log_std, min(learner.log_std[1], first.log_std - LEAST_QUIETING)),
            multiplier=replace(learner.multiplier, largest_error=urgency * learner.multiplier.largest_error),
            initial_multiplier=max(multiplier, learner.initial_multiplier),
        )
        training = learner.train(task.with_margins(), coach.world, rng, start, coach, journal)
        checkpoints = [*filter(None, [start]), *self.selection.checkpoints_of(training, journal)]
        journal.report("choosing a checkpoint")
        controllers = [PolicyController.of(kept, course.simulator, task.observer) for kept in checkpoints]
        best, evidence = self.selection.choose(
            [kept.steps for kept in checkpoints], controllers, task, course.judge, rng
        )
        trained = Trained(controllers[best], {"first_log_std": first.log_std, **evidence})
        return trained.explained([first.decision, *drafting])

    def _first(
        self, clones: list[Clone], trial: Trial, course: Course, rng: np.random.Generator
    ) -> tuple[WarmStart, float]:
        """The policy and the multiplier to start from."""
        if trial.task.observer is not FULL_STATE:
            # Its actions are on the scale of the logged ones, so the learner's own noise suits it. And a clone that
            # lacks its teacher's clock or state may do badly in a trial, and still be the quickest way to a gait.
            controller, source = clones[-1]
            log_std = self.learner.log_std[0]
            return WarmStart(with_log_std(controller, log_std), log_std, f"Started by imitating {source}."), 0.0
        careful = course.simulator.actions.servos is not None  # a servo turns noise straight into speed
        return warm_start(clones, trial, course.judge, rng, careful), self.careful_multiplier if careful else 0.0

    def _coach(
        self,
        course: Course,
        logs: Episodes,
        trial: Trial,
        first: PolicyController | None,
        rng: np.random.Generator,
    ) -> tuple[Coach, list[str]]:
        """With the cheapest draft that will do."""
        world = course.world_of(course.simulator)
        for draft, hidden in course.close_drafts(logs.steps, self.draft_tolerance, rng) if self.draft_share else []:
            rough_world = course.world_of(draft)
            # A few trials of a clone under random commands would tell nothing.
            if hidden or first is None or trial.task.commands or trial.alike(world, rough_world, first):
                share = 1.0 if hidden else self.draft_share
                decision = f"Did {share:.0%} of training in a cheaper draft, of {draft.substeps} Euler substeps."
                return Coach(course, world, rough_world, share), [decision]
        return Coach(course, world, world, 0), []
