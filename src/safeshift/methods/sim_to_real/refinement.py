"""What `grounded`, `auto` and their baselines share: imitate the logs, improve with PPO, choose a checkpoint."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pydantic import NonNegativeFloat

from safeshift.core.episodes import Episodes
from safeshift.core.journal import Journal
from safeshift.core.problem import Problem
from safeshift.core.sensors import Sensing
from safeshift.core.settings import Share
from safeshift.core.task import Task
from safeshift.learners.multiplier import MultiplierRule
from safeshift.learners.ppo_lagrangian import PPOLagrangian
from safeshift.learners.progress import Snapshot
from safeshift.methods.base import Method, Trained
from safeshift.methods.controllers import PolicyController
from safeshift.methods.imitation import Distillation
from safeshift.methods.selection import Selection
from safeshift.methods.sim_to_real.cloning import Clone, Cloning
from safeshift.methods.sim_to_real.course import Coach, Course
from safeshift.methods.sim_to_real.warm_start import Trial, WarmStart, warm_start
from safeshift.nets.policy import ClippedGaussian

SHAKY_FAILURE_RATE = 0.015
"""A checkpoint chosen for its trials looks better in them than it is, so this is well under the verdict's limit."""

LEAST_QUIETING = 0.9
"""How far the logarithm of the noise must fall, so that the policy whose cost is measured nears the deployed one."""

REFINER = PPOLagrangian(
    steps=1_600_000,
    log_std=(-0.7, -2.8),
    value_warmup=4,
    final_fall_price=20,
    multiplier=MultiplierRule(budget_share=0.6, integral=5, compounding=0.2),
)


class Spell(NamedTuple):
    """Of training."""

    best: Snapshot
    evidence: dict[str, Any]
    log_std: tuple[float, float]
    least_cost: float
    """Among its own checkpoints."""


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
    encore_share: NonNegativeFloat = 0.5
    """How much longer to train, once, if the best checkpoint is over budget or often ends early.
    With 0 it never trains anew either."""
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
        # A servo turns noise straight into speed.
        careful = course.simulator.actions.servos is not None
        first = warm_start(clones, trial, course.judge, rng, careful)
        coach, drafting = self._coach(course, logs, trial, first.controller, rng)
        training, decisions = Training(self, task, coach, rng, journal), [first.decision, *drafting]
        spell = training.anew(first, careful * self.careful_multiplier, [])

        # Where a cost only counts the steps over a limit, a faster dash costs less, and no gradient leads back.
        trapped = spell.least_cost > trial.slack
        if self.encore_share and (trapped or not spell.best.steps):
            again = warm_start(clones, trial, course.judge, rng, careful=True)
            if trapped or again.log_std < first.log_std:
                flaw = "every checkpoint was over budget" if trapped else "no checkpoint beat the start"
                decisions += [f"Trained anew with more care, since {flaw}.", again.decision]
                spell = training.anew(again, (1 + 2 * careful) * self.careful_multiplier, [spell.best])

        chosen = spell.evidence["chosen"]
        if self.encore_share and (not chosen["safe"] or chosen["early_termination_rate"] > SHAKY_FAILURE_RATE):
            decisions.append(
                f"Trained {self.encore_share:.0%} longer: the best checkpoint had cost {chosen['cost_mean']:.3g}, "
                f"and {chosen['early_termination_rate']:.1%} of its trials ended early."
            )
            spell = training.encore(spell)
        evidence = {"first_log_std": first.log_std, **spell.evidence}
        return Trained(PolicyController.of(spell.best, course.simulator), evidence).explained(decisions)

    def _coach(
        self, course: Course, logs: Episodes, trial: Trial, first: PolicyController | None, rng: np.random.Generator
    ) -> tuple[Coach, list[str]]:
        """With the cheapest draft that will do."""
        world = course.world_of(course.simulator)
        for draft, hidden in course.close_drafts(logs.steps, self.draft_tolerance, rng) if self.draft_share else []:
            rough_world = course.world_of(draft)
            if hidden or first is None or trial.alike(world, rough_world, first):
                share = 1.0 if hidden else self.draft_share
                decision = f"Did {share:.0%} of training in a cheaper draft, of {draft.substeps} Euler substeps."
                return Coach(course, world, rough_world, share), [decision]
        return Coach(course, world, world, 0), []


@dataclass(frozen=True, eq=False)
class Training:
    """Spells of PPO on one course. Each ends with a choice among its checkpoints and some rivals."""

    method: Refinement
    task: Task
    coach: Coach
    rng: np.random.Generator
    journal: Journal

    def anew(self, first: WarmStart, multiplier: float, rivals: list[Snapshot]) -> Spell:
        learner, own = self.method.learner, first.controller
        start = None if own is None else Snapshot(0.0, 0, None, 0.0, own.scaler, own.policy)
        # With no gait to start from, a policy can run far over the budget, where costs saturate and teach nothing.
        urgency = 1 if start else self.method.scratch_urgency
        learner = replace(
            learner,
            log_std=(first.log_std, min(learner.log_std[1], first.log_std - LEAST_QUIETING)),
            multiplier=replace(learner.multiplier, largest_error=urgency * learner.multiplier.largest_error),
            initial_multiplier=max(multiplier, learner.initial_multiplier),
        )
        return self._spell(learner, start, [*rivals, *filter(None, [start])])

    def encore(self, last: Spell) -> Spell:
        # Falls teach only if they happen, so the noise goes back up half way.
        learner, noise, policy = self.method.learner, sum(last.log_std) / 2, last.best.policy
        start = last.best._replace(
            policy=ClippedGaussian(policy.net, np.full(self.coach.world.actions.size, noise, np.float32))
        )
        steps = math.ceil(self.method.encore_share * learner.steps)
        return self._spell(replace(learner, steps=steps, log_std=(noise, last.log_std[1])), start, [start])

    def _spell(self, learner: PPOLagrangian, start: Snapshot | None, rivals: list[Snapshot]) -> Spell:
        selection, world, course = self.method.selection, self.coach.world, self.coach.course
        own = selection.checkpoints_of(
            learner.train(self.task, world, self.rng, start, self.coach, self.journal), self.journal
        )
        checkpoints = [*rivals, *(kept._replace(steps=(start.steps if start else 0) + kept.steps) for kept in own)]
        self.journal.report("choosing a checkpoint")
        sensing = [Sensing(PolicyController.of(kept, world), course.sensors) for kept in checkpoints]
        best, evidence = selection.choose(
            [kept.steps for kept in checkpoints], sensing, self.task, course.judge, self.rng
        )
        least_cost = min(row["cost_mean"] for row in evidence["checkpoints"][len(rivals) :])
        return Spell(checkpoints[best], evidence, learner.log_std, least_cost)
