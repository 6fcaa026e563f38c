"""Train in the simulator as if it were right. With a simulator that is right, this is the oracle."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from safeshift.core.fleet import Fleet
from safeshift.core.journal import Journal
from safeshift.core.problem import Problem
from safeshift.learners.cpo import CPO
from safeshift.learners.off_policy import train_off_policy
from safeshift.learners.on_policy import OnPolicyLearner
from safeshift.learners.ppo_lagrangian import PPOLagrangian
from safeshift.learners.progress import Snapshot
from safeshift.learners.sac_lagrangian import SACLagrangian
from safeshift.methods.base import Method, Trained
from safeshift.methods.controllers import PolicyController
from safeshift.methods.selection import Selection


@dataclass(frozen=True)
class Naive(Method):
    learner: OnPolicyLearner | SACLagrangian
    selection: Selection = field(default_factory=Selection)
    uses_logs: ClassVar[bool] = False
    unused_settings: ClassVar = {"learner.value_warmup": "this method has no starting policy to hold"}

    def train(self, problem: Problem, rng: np.random.Generator, journal: Journal) -> Trained:
        simulator = problem.simulator
        checkpoints = self.selection.checkpoints_of(self._learn(problem, rng, journal), journal)
        journal.report("choosing a checkpoint")
        controllers = [PolicyController.of(snapshot, simulator, problem.task.observer) for snapshot in checkpoints]
        best, evidence = self.selection.choose(
            [c.steps for c in checkpoints], controllers, problem.task, simulator, rng
        )
        return Trained(controllers[best], evidence)

    def _learn(self, problem: Problem, rng: np.random.Generator, journal: Journal) -> Iterator[Snapshot]:
        task = problem.task.with_margins()
        if isinstance(self.learner, OnPolicyLearner):
            return self.learner.train(task, problem.simulator, rng, journal=journal)
        fleet = Fleet(task, problem.simulator, self.learner.members, rng)
        return train_off_policy(self.learner, fleet, rng, journal=journal)


@dataclass(frozen=True)
class NaivePPO(Naive):
    """PPO-Lagrangian in the simulator, deployed as it is."""

    learner: PPOLagrangian = field(default_factory=PPOLagrangian)


@dataclass(frozen=True)
class NaiveSAC(Naive):
    """SAC-Lagrangian in the simulator, deployed as it is."""

    learner: SACLagrangian = field(default_factory=SACLagrangian)


@dataclass(frozen=True)
class NaiveCPO(Naive):
    """CPO in the simulator, deployed as it is."""

    learner: CPO = field(default_factory=CPO)
    one_limit: ClassVar[bool] = True
