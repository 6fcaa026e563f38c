"""The Lagrange multiplier, steered by measured, undiscounted episode cost."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import Field, NonNegativeFloat

from safeshift.core.settings import Share
from safeshift.core.task import Task


class Multiplier(NamedTuple):
    value: float = 0.0
    integral: float = 0.0


@dataclass(frozen=True)
class MultiplierRule:
    """A proportional-integral rule. Learners scale rewards to about 1 per step, so the gains carry over."""

    budget_share: Share = 0.8
    """The share of the budget to aim at."""
    proportional: NonNegativeFloat = 0.15
    integral: NonNegativeFloat = 8.0
    """How far the multiplier would rise over a whole run at twice the budget, before compounding."""
    compounding: NonNegativeFloat = 0.6
    """Makes the integral's steps grow with its size, so that it can reach any scale."""
    ceiling: NonNegativeFloat = 100.0
    largest_error: NonNegativeFloat = 3.0
    """In budgets. A cost further over raises the multiplier no faster."""
    allowance: NonNegativeFloat = 0.0
    """Further budgets to aim at in the beginning, so that a gait can form. They fade steadily."""
    allowance_share: Annotated[float, Field(gt=0, le=1)] = 0.7
    """The share of the run after which none is left."""

    def update(
        self, multiplier: Multiplier, episode_cost: float, task: Task, elapsed: float, fraction: float
    ) -> Multiplier:
        """The multiplier after a mean cost of `episode_cost` for the share `elapsed` of a run, with `fraction` done."""
        # The floor keeps a budget of 0, or one under a single step's cost, from exploding the error.
        unit = max(task.budget, min(5, task.horizon / 20) * task.max_step_cost)
        aim = self.budget_share * task.budget + self.allowance * unit * max(1 - fraction / self.allowance_share, 0)
        error = min(max((episode_cost - aim) / unit, -1.0), self.largest_error)
        growth = self.integral * elapsed * error * (1 + self.compounding * multiplier.integral)
        integral = min(max(multiplier.integral + growth, 0.0), self.ceiling)
        return Multiplier(max(integral + self.proportional * error, 0.0), integral)
