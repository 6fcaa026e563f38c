"""The five stochastic policies that make a task's logs (DASaR's appendix D.1)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from safeshift.core.protocols import Simulator
from safeshift.core.task import Task
from safeshift.learners.cpo import CPO
from safeshift.learners.progress import Snapshot
from safeshift.methods.base import Report
from safeshift.methods.controllers import PolicyController
from safeshift.methods.selection import Selection

LEAST_STEPS = 3 * CPO.members * CPO.rollout_steps


@dataclass(frozen=True)
class Behaviour:
    """A policy that acts with its exploration noise."""

    base: PolicyController
    rng: np.random.Generator

    def act(self, state: np.ndarray) -> np.ndarray:
        noise = self.rng.standard_normal((len(state), self.base.actions.size))
        return self.base.actions.to_physical(self.base.policy.explore(self.base.scaler(state), noise))


def train(
    task: Task, system: Simulator, steps: int, multiple: int, rng: np.random.Generator, report: Report
) -> dict[str, PolicyController]:
    """CPO on the real system at a multiple of the task's budget. Above 1, also the policy a third trained."""
    task, strict = replace(task, budget=task.budget * multiple), multiple == 1
    # The strict one aims under its budget, so that most of its episodes are safe and not half of them.
    learner = CPO(steps, budget_share=0.5) if strict else CPO(steps, budget_share=1, opening_share=1)
    policies = {}

    def noting_the_third(training: Iterable[Snapshot]) -> Iterator[Snapshot]:
        for snapshot in training:
            if not strict and snapshot.fraction <= 1 / 3:
                policies[f"budget_{task.budget:g}_third"] = PolicyController.of(snapshot, system)
            yield snapshot

    # CPO's cost swings around its limit, so the very last policy may be far from it.
    selection = Selection(checkpoints=12, start=0.85, caution=0.1 if strict else 0)
    checkpoints = selection.checkpoints_of(noting_the_third(learner.train(task, system, rng)), report)
    best, _ = selection.choose(
        checkpoints, lambda snapshot: Behaviour(PolicyController.of(snapshot, system), rng), task, system, rng
    )
    assert isinstance(best, Behaviour)
    return policies | {f"budget_{task.budget:g}_full": best.base}
