"""What `grounded`, `auto` and their baselines share: imitate the logs, improve with PPO, choose a checkpoint."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat

from safeshift.core.episodes import Episodes
from safeshift.core.journal import Journal
from safeshift.core.problem import Problem
from safeshift.core.sensors import Sensing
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
from safeshift.methods.sim_to_real.warm_start import Trial, warm_start
from safeshift.nets.policy import ClippedGaussian

SHAKY_FAILURE_RATE = 0.015
"""A checkpoint chosen for its trials looks better in them than it is, so this is well under the verdict's limit."""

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
    encore_share: NonNegativeFloat = 0.5
    """How much longer to train, once, if the best checkpoint is over budget or often ends early."""
    selection: Selection = field(
        default_factory=partial(Selection, checkpoints=14, start=0.6, max_episodes=360, caution=0.08)
    )

    def refine(
        self, problem: Problem, course: Course, logs: Episodes, rng: np.random.Generator, journal: Journal
    ) -> Trained:
        journal.report("imitating the logs")
        task, trial = problem.task, Trial.of(problem.task, rng)
        clones = self.cloning.clones(task, course.simulator, logs, self.learner.hidden, rng)
        if problem.earlier is not None:
            # It may be of any method, and see and act on other scales, so it is taught to a new network.
            teaching = Distillation(updates=self.cloning.updates, hidden=self.learner.hidden, activation="tanh")
            clones.append(
                Clone(teaching.student(problem.earlier, task, course.judge, logs, rng), "the earlier controller")
            )
        first, log_std, origin = warm_start(clones, trial, course.judge, rng)
        world, decisions = course.world_of(course.simulator), [origin]
        coach = Coach(course, world, self.draft_share)
        for draft, hidden in course.close_drafts(logs.steps, self.draft_tolerance, rng) if self.draft_share else []:
            rough_world = course.world_of(draft)
            if hidden or first is None or trial.alike(world, rough_world, first):
                share, substeps = 1.0 if hidden else self.draft_share, draft.substeps
                coach = Coach(course, rough_world, share)
                decisions.append(f"Did {share:.0%} of training in a cheaper draft, of {substeps} Euler substeps.")
                break

        def trained(learner: PPOLagrangian, start: Snapshot | None, log_std: float) -> tuple[Snapshot, dict[str, Any]]:
            """The best checkpoint of one spell of training, which may be its start, and the evidence."""
            learner = replace(learner, log_std=(log_std, learner.log_std[1]), initial_log_std=log_std)
            checkpoints = self.selection.checkpoints_of(learner.train(task, world, rng, start, coach, journal), journal)
            if start is not None:
                checkpoints = [start, *(kept._replace(steps=start.steps + kept.steps) for kept in checkpoints)]
            journal.report("choosing a checkpoint")
            sensing = [Sensing(PolicyController.of(kept, world), course.sensors) for kept in checkpoints]
            steps = [kept.steps for kept in checkpoints]
            best, evidence = self.selection.choose(steps, sensing, task, course.judge, rng)
            return checkpoints[best], evidence

        start = None if first is None else Snapshot(0.0, 0, None, 0.0, first.scaler, first.policy)
        # With no gait to start from, a policy can run far over the budget, where costs saturate and teach nothing.
        rule = self.learner.multiplier
        rule = rule if start else replace(rule, largest_error=self.scratch_urgency * rule.largest_error)
        best, evidence = trained(replace(self.learner, multiplier=rule), start, log_std)
        chosen = evidence["chosen"]
        if self.encore_share and (not chosen["safe"] or chosen["early_termination_rate"] > SHAKY_FAILURE_RATE):
            decisions.append(
                f"Trained {self.encore_share:.0%} longer: the best checkpoint had cost {chosen['cost_mean']:.3g}, "
                f"and {chosen['early_termination_rate']:.1%} of its trials ended early."
            )
            # Falls teach only if they happen, so the noise goes back up half way.
            noise = (log_std + self.learner.log_std[1]) / 2
            start = best._replace(
                policy=ClippedGaussian(best.policy.net, np.full(world.actions.size, noise, np.float32))
            )
            steps = math.ceil(self.encore_share * self.learner.steps)
            best, evidence = trained(replace(self.learner, steps=steps), start, noise)
        return Trained(PolicyController.of(best, world), {"first_log_std": log_std, **evidence}).explained(decisions)
