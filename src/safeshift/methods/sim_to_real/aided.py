"""What DASaR and its baselines share: SAC-Lagrangian in the simulator, with the same aids from the logs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import equinox as eqx
import numpy as np
from pydantic import NonNegativeFloat

from safeshift.core.fleet import Fleet
from safeshift.core.journal import Journal
from safeshift.core.problem import Problem
from safeshift.core.protocols import Array, Controller
from safeshift.core.settings import Share
from safeshift.learners.progress import Snapshot
from safeshift.learners.sac_lagrangian import SAC_RULE, SACLagrangian
from safeshift.learners.shaping import Shaping
from safeshift.methods.base import Method, Trained
from safeshift.methods.selection import Selection
from safeshift.methods.sim_to_real.guide import Guide
from safeshift.models.regression import Regression
from safeshift.models.residual import fit_judge


@dataclass(frozen=True)
class Judged(Method):
    """The simulator cannot judge a checkpoint: one that falls on the real system may look fine in it."""

    selection: Selection = field(default_factory=partial(Selection, checkpoints=30, start=0.1, caution=0.25))
    judge: Regression = field(default_factory=partial(Regression, members=2, outlier_threshold=0.3))
    """The model of the simulator's error that checkpoints are tried in. Training never sees it."""
    judge_noise: NonNegativeFloat = 0.5

    def best_of(
        self,
        training: Iterable[Snapshot],
        deploy: Callable[[Snapshot], Controller],
        problem: Problem,
        rng: np.random.Generator,
        journal: Journal,
    ) -> Trained:
        """Runs `training` to its end. The controller of an earlier round is a candidate too."""
        own = [(kept.steps, deploy(kept)) for kept in self.selection.checkpoints_of(training, journal)]
        earlier = [] if problem.earlier is None else [(0, problem.earlier)]
        return self.judged([*earlier, *own], problem, rng, journal)._replace(candidates=own)

    def judged(
        self, candidates: list[tuple[int, Controller]], problem: Problem, rng: np.random.Generator, journal: Journal
    ) -> Trained:
        """The best of these controllers, each of which comes with the steps that it trained for."""
        assert problem.logs is not None
        steps, controllers = zip(*candidates, strict=True)
        journal.report("choosing a checkpoint")
        task = problem.task
        estimate = fit_judge(problem.simulator, problem.logs, task.dynamics_view, self.judge, self.judge_noise, rng)
        best, evidence = self.selection.choose(steps, controllers, task, estimate.disturbed(rng), rng)
        return Trained(controllers[best], evidence, estimate)


@dataclass(frozen=True)
class Aided(Judged):
    # It aims at half the budget, because real cost differs from the simulated cost that it measures.
    learner: SACLagrangian = field(
        default_factory=partial(SACLagrangian, multiplier=replace(SAC_RULE, budget_share=0.5))
    )
    logged_start_share: Share = 0.5
    """The share of parallel episodes that start from a logged state."""
    guide_weight: NonNegativeFloat = 8.0
    """How hard the policy is pulled toward the best safe logged episodes at first."""
    guide_decay: Share = 0.1
    """The share of that pull which is left at the end."""

    def fleet(self, problem: Problem, rng: np.random.Generator) -> Fleet:
        assert problem.logs is not None
        members = self.learner.members
        explorers = min(round(self.logged_start_share * members), members - 1)
        return Fleet(problem.task.with_margins(), problem.simulator, members, rng, problem.logs.steps.state, explorers)


class Guided(Shaping):
    method: Any = eqx.field(static=True)
    guide: Guide | None

    def policy_penalty(self, act: Callable[[Array], Array], key: Array, fraction: Array) -> Array:
        if self.guide is None:
            return 0.0
        return self.method.guide_weight * self.method.guide_decay**fraction * self.guide.distance(act, key)
