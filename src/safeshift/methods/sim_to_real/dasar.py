"""DASaR: Xue et al., "Dynamics Adaptive Safe Reinforcement Learning with a Misspecified Simulator"."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, Literal, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.journal import Journal
from safeshift.core.problem import Problem
from safeshift.core.protocols import Array, Controller
from safeshift.core.rollout import Fleet
from safeshift.core.settings import Share
from safeshift.learners.off_policy import train_off_policy
from safeshift.learners.sac_lagrangian import SAC_RULE, SACLagrangian
from safeshift.learners.shaping import CostBackup, Experience, Shaping
from safeshift.learners.signals import critic_cost
from safeshift.methods.base import Trained
from safeshift.methods.controllers import InverseController, PolicyController
from safeshift.methods.imitation import Distillation
from safeshift.methods.selection import Selection
from safeshift.methods.sim_to_real import robust_backup
from safeshift.methods.sim_to_real.guide import Guide, demonstrations
from safeshift.methods.sim_to_real.robust_backup import Successors
from safeshift.models.discriminator import Discriminator
from safeshift.models.inverse_dynamics import InverseDynamics
from safeshift.models.regression import Regression
from safeshift.models.residual import fit_judge
from safeshift.nets.adam import Trainable
from safeshift.nets.mlp import MLP
from safeshift.nets.policy import SquashedGaussian
from safeshift.nets.scaling import Scaler


class Labels(NamedTuple):
    """What the frozen inverse model says about a step, computed once when it is collected."""

    features: Array
    radius: Array  # of the box of action errors
    successors: Successors | None


@dataclass(frozen=True)
class DASaR:
    """SAC-Lagrangian in the simulator, scored and deployed through the real system's inverse dynamics."""

    # It aims at half the budget, because real cost differs from the relabelled cost that it measures.
    learner: SACLagrangian = field(
        default_factory=partial(SACLagrangian, multiplier=replace(SAC_RULE, budget_share=0.5))
    )
    inverse_model: Regression = field(default_factory=Regression)
    twin: bool = True
    """Whether to cancel the inverse model's fitting error against a twin fitted to the simulator."""
    discriminator: Discriminator = field(default_factory=Discriminator)
    relabel: bool = True
    bonus_weight: NonNegativeFloat = 0.1
    backup: Literal["first_order", "sampled", "simulated", "plain"] = "first_order"
    error_confidence: NonNegativeFloat = 1.0
    """The half-width of the box of action errors, in standard deviations of the inverse models."""
    error_samples: PositiveInt = 20
    backup_start: Share = 0.0
    """The share of training that uses the plain backup first."""
    logged_start_share: Share = 0.5
    """The share of parallel episodes that start from a logged state."""
    guide_weight: NonNegativeFloat = 8.0
    """How hard the policy is pulled toward the best safe logged episodes at first."""
    guide_decay: Share = 0.1
    """The share of that pull which is left at the end."""
    selection: Selection = field(default_factory=partial(Selection, checkpoints=30, start=0.1, caution=0.25))
    judge: Regression = field(default_factory=partial(Regression, members=2, outlier_threshold=0.3))
    """The model of the simulator's error that checkpoints are tried in. Training never sees it."""
    judge_noise: NonNegativeFloat = 0.5
    distillation: Distillation = field(default_factory=Distillation)
    """Of the policy, the simulator and the inverse model into the one network that is exported."""
    uses_logs: ClassVar[bool] = True
    needs_mjcf: ClassVar[bool] = False

    def train(self, problem: Problem, rng: np.random.Generator, journal: Journal) -> Trained:
        """Algorithm 1, and then a choice among its checkpoints."""
        task, simulator, logs = problem.task, problem.simulator, problem.logs
        assert logs is not None
        learning_rng, judge_rng = rng.spawn(2)

        journal.report("fitting the inverse model")
        fit = partial(InverseDynamics.fit, logs, simulator, task.dynamics_view, self.inverse_model, self.twin)
        inverse, inverse_error = journal.once(rng, lambda: fit(int(rng.integers(2**31))))

        explorers = min(round(self.logged_start_share * self.learner.members), self.learner.members - 1)
        fleet = Fleet(task, simulator, self.learner.members, learning_rng, logs.steps.state, explorers)
        shaping = self._shaping(problem, logs, inverse, learning_rng)
        label = partial(self.label, problem, inverse, learning_rng)
        start = _planner_to_refine(problem)
        training = train_off_policy(self.learner, fleet, learning_rng, shaping, label, logs.steps, start, journal)
        checkpoints = self.selection.checkpoints_of(training, journal)
        steps = [kept.steps for kept in checkpoints]
        controllers: list[Controller] = [
            InverseController(PolicyController.of(kept, simulator), simulator, inverse) for kept in checkpoints
        ]
        if problem.earlier is not None:
            steps, controllers = [0, *steps], [problem.earlier, *controllers]

        # The simulator cannot judge a checkpoint: one that falls on the real system may look fine in it.
        journal.report("choosing a checkpoint")
        estimate = fit_judge(simulator, logs, task.dynamics_view, self.judge, self.judge_noise, judge_rng)
        judge = estimate.disturbed(judge_rng)
        best, evidence = self.selection.choose(steps, controllers, task, judge, judge_rng)

        journal.report("distilling")
        student = self.distillation.student(controllers[best], task, judge, logs, judge_rng)
        evidence["distilled"] = self.selection.choose([steps[best]], [student], task, judge, judge_rng)[1]["chosen"]
        evidence["inverse_model_error"] = inverse_error.tolist()
        return Trained(controllers[best], evidence, estimate, student)

    def label(
        self, problem: Problem, inverse: InverseDynamics, rng: np.random.Generator, step: Transitions
    ) -> tuple[Transitions, Labels]:
        """Eqs. 65 and 66: score a simulated step by the action that the real system would need for it."""
        real_action, spread = inverse(step.state, step.action, step.next_state)
        scored_action = real_action if self.relabel else step.action

        def scored(outcome: Transitions) -> Transitions:
            score = problem.task.score(step.state, scored_action, outcome.next_state, outcome.diverged)
            return outcome._replace(**score._asdict())

        radius, successors = self.error_confidence * spread, None
        if self.backup == "simulated":
            actions, outcomes = problem.simulator.actions, []
            for error in radius * rng.uniform(-1, 1, (self.error_samples, *radius.shape)):
                moved = problem.simulator.step(step.state, actions.to_physical(actions.to_unit(step.action) + error))
                outcome = scored(step._replace(**moved._asdict()))
                cost = critic_cost(problem.task, outcome, self.learner.fall_cost)
                outcomes.append(Successors(outcome.next_state, cost, outcome.terminated))
            successors = jax.tree.map(lambda *samples: np.stack(samples, axis=1), *outcomes)
        return scored(step), Labels(inverse.features(step.state, step.next_state), radius, successors)

    def _shaping(
        self, problem: Problem, logs: Episodes, inverse: InverseDynamics, rng: np.random.Generator
    ) -> "DASaRShaping":
        logged = inverse.features(logs.steps.state, logs.steps.next_state)
        guide = demonstrations(problem.task, problem.simulator, logs, inverse) if self.guide_weight else None
        return DASaRShaping(self, self.discriminator.init(rng, logged.shape[1]), logged, guide)


def _planner_to_refine(problem: Problem) -> tuple[Scaler, SquashedGaussian] | None:
    """Only an earlier DASaR run has a policy for the simulator. Any other's controller is still a candidate."""
    earlier = problem.earlier
    if not isinstance(earlier, InverseController) or not isinstance(earlier.planner.policy, SquashedGaussian):
        return None
    return earlier.planner.scaler, earlier.planner.policy


class DASaRShaping(Shaping):
    """DASaR's part in the jitted update."""

    method: DASaR = eqx.field(static=True)
    discriminator: Trainable[MLP]
    logged_features: Array
    guide: Guide | None

    def adapt(self, steps: Experience, key: Array) -> Self:
        net = self.method.discriminator.update(self.discriminator, steps.labels.features, self.logged_features, key)
        return replace(self, discriminator=net)

    def bonus(self, steps: Experience) -> Array:
        method = self.method
        return method.bonus_weight * method.discriminator.bonus(self.discriminator.parameters, steps.labels.features)

    def cost_target(self, backup: CostBackup, key: Array, fraction: Array) -> Array:
        method, labels = self.method, backup.step.labels
        plain = super().cost_target(backup, key, fraction)
        match method.backup:
            case "plain":
                return plain
            case "simulated":
                robust = robust_backup.simulated_target(backup, labels.successors)
            case "sampled":
                robust = robust_backup.sampled_target(backup, labels.radius, method.error_samples, key)
            case "first_order":
                robust = robust_backup.first_order_target(backup, labels.radius)
        return jnp.where(fraction >= method.backup_start, robust, plain)

    def policy_penalty(self, act: Callable[[Array], Array], key: Array, fraction: Array) -> Array:
        if self.guide is None:
            return 0.0
        return self.method.guide_weight * self.method.guide_decay**fraction * self.guide.distance(act, key)
