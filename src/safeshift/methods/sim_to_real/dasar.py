"""DASaR: Xue et al., "Dynamics Adaptive Safe Reinforcement Learning with a Misspecified Simulator"."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from safeshift.control.observation import with_state_shown
from safeshift.core.episodes import Episodes
from safeshift.core.fleet import Fleet
from safeshift.core.journal import Journal
from safeshift.core.observation import FULL_STATE
from safeshift.core.problem import Problem
from safeshift.core.protocols import Array
from safeshift.core.rollout import Move
from safeshift.core.settings import Share
from safeshift.learners.off_policy import train_off_policy
from safeshift.learners.progress import Snapshot
from safeshift.learners.shaping import CostBackup, Experience
from safeshift.learners.signals import critic_cost
from safeshift.methods.base import Trained
from safeshift.methods.controllers import InverseController, PolicyController
from safeshift.methods.imitation import Distillation
from safeshift.methods.sim_to_real import robust_backup
from safeshift.methods.sim_to_real.aided import Aided, Guided
from safeshift.methods.sim_to_real.guide import demonstrations
from safeshift.methods.sim_to_real.robust_backup import Successors
from safeshift.models.discriminator import Discriminator
from safeshift.models.inverse_dynamics import InverseDynamics
from safeshift.models.regression import Regression
from safeshift.nets.adam import Trainable
from safeshift.nets.mlp import MLP
from safeshift.nets.policy import SquashedGaussian
from safeshift.nets.scaling import Scaler

Backup = Literal["first_order", "sampled", "simulated", "plain"]
STUDENT_DEPLOYED = "Deployed the distilled student, since the controller does not read the whole state."


class Labels(NamedTuple):
    """What the frozen inverse model says about a step, computed once when it is collected."""

    features: Array
    radius: Array  # of the box of action errors
    successors: Successors | None


@dataclass(frozen=True)
class DASaR(Aided):
    """SAC-Lagrangian in the simulator, scored and deployed through the real system's inverse dynamics."""

    inverse_model: Regression = field(default_factory=Regression)
    twin: bool = True
    """Whether to cancel the inverse model's fitting error against a twin fitted to the simulator."""
    discriminator: Discriminator = field(default_factory=Discriminator)
    relabel: bool = True
    bonus_weight: NonNegativeFloat = 0.1
    backup: Backup = "first_order"
    error_confidence: NonNegativeFloat = 1.0
    """The half-width of the box of action errors, in standard deviations of the inverse models."""
    error_samples: PositiveInt = 20
    backup_start: Share = 0.0
    """The share of training that uses the plain backup first."""
    distillation: Distillation = field(default_factory=Distillation)
    """Of the policy, the simulator and the inverse model into the one network that is exported."""

    @property
    def unused_settings(self) -> dict[str, str]:
        by_backup = {"plain": ["error_confidence", "error_samples", "backup_start"], "first_order": ["error_samples"]}
        unused = dict.fromkeys(by_backup.get(self.backup, []), f"backup is {self.backup}")
        return unused if self.bonus_weight else unused | {"discriminator": "bonus_weight is 0"}

    def train(self, problem: Problem, rng: np.random.Generator, journal: Journal) -> Trained:
        """Algorithm 1, and then a choice among its checkpoints."""
        own_task, onboard = problem.task, problem.task.observer is not FULL_STATE
        earlier = problem.earlier
        if onboard:  # an earlier controller does not see the state, so it is a rival of the student
            problem = replace(with_state_shown(problem), earlier=None)
        task, simulator, logs = problem.task, problem.simulator, problem.logs
        assert logs is not None
        learning_rng, judge_rng = rng.spawn(2)

        journal.report("fitting the inverse model")
        fit = partial(InverseDynamics.fit, logs, simulator, task.dynamics_view, self.inverse_model, self.twin)
        inverse, inverse_error = journal.once(rng, lambda: fit(int(rng.integers(2**31))))

        fleet = self.fleet(problem, learning_rng)
        shaping = self._shaping(problem, logs, inverse, learning_rng)
        label = partial(self.label, fleet, inverse, learning_rng)
        start = _planner_to_refine(problem)
        training = train_off_policy(self.learner, fleet, learning_rng, shaping, label, logs.steps, start, journal)

        def deploy(kept: Snapshot) -> InverseController:
            return InverseController(PolicyController.of(kept, simulator, task.observer), simulator, inverse)

        trained = self.best_of(training, deploy, problem, judge_rng, journal)
        assert trained.estimate is not None
        journal.report("distilling")
        judge, steps = trained.estimate.disturbed(judge_rng), [trained.evidence["chosen"]["steps"]]
        student = self.distillation.student(trained.controller, task, judge, logs, judge_rng, own_task.observer)
        rivals = [student, earlier] if onboard and earlier is not None else [student]
        best, choice = self.selection.choose([*steps, 0][: len(rivals)], rivals, own_task, judge, judge_rng)
        evidence = trained.evidence | {"distilled": choice["chosen"], "inverse_model_error": inverse_error.tolist()}
        if onboard:  # the inverse model needs the state, which such a controller does not have
            decision = "Kept the earlier controller, as the student did no better." if best else STUDENT_DEPLOYED
            return Trained(rivals[best], evidence | {"chosen": choice["chosen"]}, trained.estimate).explained(
                [decision]
            )
        return trained._replace(evidence=evidence, distilled=student)

    def label(
        self, fleet: Fleet, inverse: InverseDynamics, rng: np.random.Generator, move: Move
    ) -> tuple[Move, Labels]:
        """Eqs. 65 and 66: score a simulated step by the action that the real system would need for it."""
        step = move.step
        real_action, spread = inverse(step.state, step.action, step.next_state)

        def scored(move: Move) -> Move:
            return fleet.rollout.relabelled(fleet.now, move, real_action if self.relabel else step.action)

        radius, successors = self.error_confidence * spread, None
        if self.backup == "simulated":
            actions, outcomes = fleet.simulator.actions, []
            for error in radius * rng.uniform(-1, 1, (self.error_samples, *radius.shape)):
                outcome = scored(fleet.propose(actions.nudged(step.state, step.action, error))).step
                cost = critic_cost(fleet.task, outcome, self.learner.fall_cost)
                outcomes.append(Successors(outcome.next_observation, cost, outcome.terminated))
            successors = jax.tree.map(lambda *samples: np.stack(samples, axis=1), *outcomes)
        return scored(move), Labels(inverse.features(step.state, step.next_state), radius, successors)

    def _shaping(
        self, problem: Problem, logs: Episodes, inverse: InverseDynamics, rng: np.random.Generator
    ) -> DASaRShaping:
        logged = inverse.features(logs.steps.state, logs.steps.next_state)
        guide = demonstrations(problem.task, problem.simulator, logs, inverse) if self.guide_weight else None
        return DASaRShaping(self, guide, self.discriminator.init(rng, logged.shape[1]), logged)


@dataclass(frozen=True)
class InverseSAC(DASaR):
    """SAC-Lagrangian on the simulator's own scores, deployed through inverse dynamics as DASaR is."""

    relabel: bool = False
    bonus_weight: NonNegativeFloat = 0.0
    backup: Backup = "plain"


def _planner_to_refine(problem: Problem) -> tuple[Scaler, SquashedGaussian] | None:
    """Only an earlier DASaR run has a policy for the simulator. Any other's controller is still a candidate."""
    earlier = problem.earlier
    if not isinstance(earlier, InverseController) or not isinstance(earlier.planner.policy, SquashedGaussian):
        return None
    return earlier.planner.scaler, earlier.planner.policy


class DASaRShaping(Guided):
    """DASaR's part in the jitted update."""

    discriminator: Trainable[MLP]
    logged_features: Array

    def adapt(self, steps: Experience, key: Array) -> Self:
        if not self.method.bonus_weight:
            return self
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
