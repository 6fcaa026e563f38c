"""DARC: Eysenbach et al., "Off-Dynamics Reinforcement Learning", with a Lagrange multiplier and fixed real logs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from pydantic import NonNegativeFloat

from safeshift.core.hidden import visible
from safeshift.core.journal import Journal
from safeshift.core.problem import Problem
from safeshift.core.protocols import Array
from safeshift.core.rollout import Move
from safeshift.learners.off_policy import train_off_policy
from safeshift.learners.shaping import Experience
from safeshift.methods.base import Trained
from safeshift.methods.controllers import PolicyController
from safeshift.methods.sim_to_real.aided import Aided, Guided
from safeshift.methods.sim_to_real.guide import Guide, demonstrations
from safeshift.models.discriminator import Discriminator
from safeshift.models.dynamics_ratio import DynamicsRatio, step_features
from safeshift.nets.scaling import Scaler


class RatioShaping(Guided):
    """Each step's labels are its standardised features."""

    ratio: DynamicsRatio

    def adapt(self, steps: Experience, key: Array) -> Self:
        return replace(self, ratio=self.ratio.updated(steps.labels, key))


@dataclass(frozen=True)
class RatioMethod(Aided, ABC):
    """What DARC and H2O share. The policy acts on the real system as it is."""

    classifiers: Discriminator = field(default_factory=partial(Discriminator, entropy_weight=0, logit_limit=4))

    @abstractmethod
    def shaping(self, problem: Problem, guide: Guide | None, ratio: DynamicsRatio) -> RatioShaping:
        """The method's part in the jitted update."""

    def train(self, problem: Problem, rng: np.random.Generator, journal: Journal) -> Trained:
        task, simulator, logs = problem.task, problem.simulator, problem.logs
        assert logs is not None
        learning_rng, judge_rng = rng.spawn(2)
        logged = step_features(logs.steps, task.dynamics_view)
        scaler = Scaler.fit(logged)

        def label(move: Move) -> tuple[Move, np.ndarray]:
            return move, scaler(step_features(move.step, task.dynamics_view))

        ratio = DynamicsRatio.untrained(self.classifiers, scaler(logged), visible(simulator).stop, learning_rng)
        guide = demonstrations(task, simulator, logs, None) if self.guide_weight else None
        fleet, shaping = self.fleet(problem, learning_rng), self.shaping(problem, guide, ratio)
        training = train_off_policy(self.learner, fleet, learning_rng, shaping, label, logs.steps, journal=journal)
        deploy = partial(PolicyController.of, simulator=simulator, observer=task.observer)
        return self.best_of(training, deploy, problem, judge_rng, journal)


@dataclass(frozen=True)
class DARC(RatioMethod):
    """SAC-Lagrangian, paid for steps that the real system would also take."""

    bonus_weight: NonNegativeFloat = 0.1

    def shaping(self, problem: Problem, guide: Guide | None, ratio: DynamicsRatio) -> RatioShaping:
        return DARCShaping(self, guide, ratio)


class DARCShaping(RatioShaping):
    def bonus(self, steps: Experience) -> Array:
        # Shifted to be positive, as DASaR's is, or falling would be the way to escape it.
        return self.method.bonus_weight * (self.ratio(steps.labels) + self.ratio.settings.logit_limit)
