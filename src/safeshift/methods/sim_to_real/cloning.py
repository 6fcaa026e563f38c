"""Policies that imitate the best logged episodes."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field, PositiveInt

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import Simulator
from safeshift.core.settings import Share
from safeshift.core.task import Task
from safeshift.methods.controllers import PolicyController
from safeshift.models.regression import Regression, Rows
from safeshift.nets.policy import ClippedGaussian
from safeshift.nets.scaling import Scaler

ROWS = 20_000


class Clone(NamedTuple):
    controller: PolicyController
    source: str
    """Which episodes it imitates, in words."""


@dataclass(frozen=True)
class Cloning:
    shares: Annotated[tuple[Share, ...], Field(min_length=1)] = (0.05, 0.17)
    """One clone for each of these shares of the episodes. The logs may mix gaits whose average is no gait."""
    updates: PositiveInt = 1500

    def clones(
        self,
        task: Task,
        simulator: Simulator,
        logs: Episodes,
        hidden: tuple[int, ...],
        rng: np.random.Generator,
    ) -> list[Clone]:
        """Safe episodes come first, by return, and then the others by cost."""
        failed, excess = logs.failed(task.ending_is_success), np.maximum(logs.costs - task.budget, 0)
        safest = np.lexsort((-logs.returns, excess, failed))
        safe = int(np.sum(~failed & (excess == 0)))
        counts = sorted({min(max(round(share * len(logs)), 1), safe or len(logs)) for share in self.shares})
        scaler = Scaler.fit(logs.steps.state, task.policy_ignores)
        regression = Regression(1, hidden, "tanh", max_updates=self.updates)

        def clone_of(episodes: np.ndarray) -> PolicyController:
            steps = logs.select(np.isin(np.arange(len(logs)), episodes)).steps
            # Always as many rows, so that JAX compiles once. No episode can be spared to stop early by.
            drawn = rng.integers(len(steps.state), size=ROWS)
            rows = Rows(scaler(steps.state[drawn]), simulator.actions.to_unit(steps.action[drawn]))
            (net,) = regression.fit_ensemble(rows, np.arange(ROWS) < ROWS // 10, rng)[0].members
            policy = ClippedGaussian(net, np.zeros(simulator.actions.size, np.float32))
            return PolicyController(simulator.state_size, scaler, policy, simulator.actions)

        kind = "best safe" if safe else "least costly"
        return [Clone(clone_of(safest[:count]), f"the {kind} {count} of {len(logs)} episodes") for count in counts]
