"""The Lagrange multipliers, one for each limit, steered by measured, undiscounted episode cost."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat

from safeshift.core.fleet import Outcome
from safeshift.core.settings import Share
from safeshift.core.task import Task
from safeshift.core.terms import AIMED_SHARE

OPENING_SHARE = 0.05


class Multiplier(NamedTuple):
    """Each field is (limits,), or (stretches, limits) where a threshold's stretches are priced apart."""

    value: np.ndarray
    integral: np.ndarray
    opening: np.ndarray
    """The highest cost that was measured early in the run, and NaN until there is one."""

    @staticmethod
    def at(value: np.ndarray) -> Multiplier:
        return Multiplier(value, value, np.full(value.shape, np.nan))

    @property
    def highest(self) -> np.ndarray:
        """For each limit."""
        return self.value.reshape(-1, self.value.shape[-1]).max(axis=0)


def steering_costs(outcome: Outcome, task: Task, fall_price: np.ndarray | float = 0.0) -> np.ndarray:
    """For each limit: the mean cost, or under a reliability, the share of episodes that are bad or nearly so."""
    if task.reliability is None:
        return outcome.costs + fall_price * outcome.failed
    return outcome.near_misses + outcome.failed


@dataclass(frozen=True)
class MultiplierRule:
    """A proportional-integral rule. Learners scale rewards to about 1 per step, so the gains carry over."""

    budget_share: Share = 0.8
    """The share of the budget to aim at."""
    proportional: NonNegativeFloat = 0.15
    relative_proportional: NonNegativeFloat = 0.0
    """The same for the logarithm, which suits a multiplier of any size."""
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
    easing: bool = False
    """Whether the aim also starts at the opening cost, and falls geometrically over that share.
    Errors are then relative to the aim."""

    def update(
        self, multiplier: Multiplier, costs: np.ndarray, task: Task, elapsed: float, fraction: float
    ) -> Multiplier:
        """The multipliers after `steering_costs` for the share `elapsed` of a run, with `fraction` done."""
        terms, left = task.terms, max(1 - fraction / self.allowance_share, 0)
        if task.reliability is None:
            # The floor keeps a budget of 0, or one under a single step's cost, from exploding the error.
            unit = np.maximum(terms.amounts, min(5, task.horizon / 20) * terms.max_step_costs)
            aim = self.budget_share * terms.amounts
        else:
            aim = unit = np.full(len(task.limits), AIMED_SHARE * (1 - task.reliability))
        aim = aim + self.allowance * unit * left
        # The first episodes to end are those that fall, and they cost little.
        early = np.isnan(multiplier.opening) | (fraction < OPENING_SHARE)
        opening = np.where(early, np.fmax(multiplier.opening, costs), multiplier.opening)
        if self.easing:
            aim = np.maximum(aim, aim ** (1 - left) * opening**left)
            unit = np.maximum(aim, terms.max_step_costs if task.reliability is None else 0)
        error = np.clip((costs - aim) / unit, -1, self.largest_error)
        growth = self.integral * elapsed * error * (1 + self.compounding * multiplier.integral)
        integral = np.clip(multiplier.integral + growth, 0, self.ceiling)
        value = integral * np.exp(self.relative_proportional * error) + self.proportional * error
        return Multiplier(np.maximum(value, 0), integral, opening)
