"""Policies that imitate the best logged episodes."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import Simulator
from safeshift.core.settings import Share
from safeshift.core.task import Task
from safeshift.methods.controllers import PolicyController
from safeshift.methods.imitation import ROWS, imitate
from safeshift.models.regression import Regression
from safeshift.nets.mlp import Activation
from safeshift.nets.scaling import Scaler


class Clone(NamedTuple):
    controller: PolicyController
    source: str
    """Which episodes it imitates, in words."""


@dataclass(frozen=True)
class Cloning:
    shares: Annotated[tuple[Share, ...], Field(min_length=1)] = (0.05, 0.17)
    """One clone for each of these shares of the episodes. The logs may mix gaits whose average is no gait."""
    updates: PositiveInt = 1500
    safe_only: bool = True
    """Whether unsafe episodes are left out while there are safe ones. Under commands, the safe ones had easy ones."""
    input_noise: NonNegativeFloat = 0.0
    rows: Annotated[int, Field(ge=ROWS)] = ROWS

    def clones(
        self,
        task: Task,
        simulator: Simulator,
        logs: Episodes,
        hidden: tuple[int, ...],
        rng: np.random.Generator,
        activation: Activation = "tanh",
    ) -> list[Clone]:
        """Safe episodes come first, by return, and then the others by cost."""
        safest, safe = task.terms.ranking(logs), int(task.terms.safe(logs).sum()) if self.safe_only else 0
        counts = sorted({min(max(round(share * len(logs)), 1), safe or len(logs)) for share in self.shares})
        shown, actions = task.observer.size(simulator), task.observer.action_range(simulator)
        scaler = Scaler.fit(logs.steps.observation[:, :shown], task.policy_view)
        regression = Regression(1, hidden, activation, max_updates=self.updates, input_noise=self.input_noise)

        def clone_of(episodes: np.ndarray) -> PolicyController:
            steps = logs.select(np.isin(np.arange(len(logs)), episodes)).steps
            return imitate(
                steps.observation[:, :shown], steps.action, scaler, actions, regression, rng, None, self.rows
            )

        kind = "best safe" if safe else "least costly" if self.safe_only else "best"
        return [Clone(clone_of(safest[:count]), f"the {kind} {count} of {len(logs)} episodes") for count in counts]
