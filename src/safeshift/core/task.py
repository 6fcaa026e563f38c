"""What counts as good and as safe, and what a controller has to go by, apart from any physics."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from safeshift.core.commands import Command
from safeshift.core.episodes import only
from safeshift.core.errors import InputError, require_at_least
from safeshift.core.limits import Cost, Limit, Threshold, checked
from safeshift.core.observation import FULL_STATE, Observer
from safeshift.core.signals import Inputs, Signals, TaskFunction, needs_of
from safeshift.core.terms import Terms
from safeshift.core.views import PLAIN, View

Starts = Callable[[np.random.Generator, int], np.ndarray]


class Score(NamedTuple):
    reward: np.ndarray
    limit_costs: np.ndarray  # (rows, limits)
    terminated: np.ndarray
    pressure: np.ndarray  # (rows, limits)

    @property
    def cost(self) -> np.ndarray:
        return only(self.limit_costs)


@dataclass(frozen=True, kw_only=True)
class Task:
    """Reward, limits and termination, as batched functions of a step and of signals."""

    name: str
    reward: TaskFunction
    limits: tuple[Limit, ...]
    start: Starts
    """(generator, count) -> first states (count, state_size)."""
    horizon: int
    terminated: TaskFunction | None = None
    ending_is_success: bool = False
    reliability: float | None = None
    commands: tuple[Command, ...] = ()
    observer: Observer = FULL_STATE
    noise: Signals = field(default_factory=dict)
    """The standard deviations of the readings. Limits are judged by readings too, so theirs are noisy."""
    sensor_lag: Signals = field(default_factory=dict)
    """For the readings that are filtered: the share of each that is still the one before."""
    reward_floor: float = 0.0
    """What learners take each step after a fall to earn. No reported return includes it."""
    policy_view: View = PLAIN
    """Of the observation."""
    dynamics_view: View = PLAIN
    """For models of the motion, which may ignore more, such as the position on a flat floor."""

    def __post_init__(self) -> None:
        require_at_least("horizon", self.horizon, 1)

    @cached_property
    def terms(self) -> Terms:
        budgets = tuple(limit.terms for limit in self.limits)
        return Terms(self.horizon, budgets, self.ending_is_success, reliability=self.reliability)

    @property
    def budget(self) -> float:
        """That of the only limit."""
        return self.terms.budget

    @property
    def max_step_cost(self) -> float:
        return self.terms.max_step_cost

    @cached_property
    def needs(self) -> tuple[str, ...]:
        """The signals that its functions ask for."""
        own = (needs_of(function).signals for function in (self.reward, self.terminated) if function is not None)
        return tuple(dict.fromkeys(name for names in (*own, *(x.needs for x in self.limits)) for name in names))

    @property
    def functions(self) -> list[TaskFunction]:
        return list(filter(None, (self.reward, self.terminated, *(limit.function for limit in self.limits))))

    @cached_property
    def commanded_thresholds(self) -> list[str]:
        return [name for limit in self.limits if isinstance(limit, Threshold) for name in limit.commands]

    def with_budget(self, budget: float) -> Task:
        """Every limit gets it."""
        return replace(self, limits=tuple(replace(limit, budget=budget) for limit in self.limits))

    def with_cost(self, function: TaskFunction) -> Task:
        """In place of that of the only limit."""
        (limit,) = self.limits
        assert isinstance(limit, Cost)
        return replace(self, limits=(replace(limit, function=function),))

    def with_margins(self) -> Task:
        """As training sees it."""
        limits = (replace(x, tightening=x.margin) if isinstance(x, Threshold) else x for x in self.limits)
        return replace(self, limits=tuple(limits))

    def with_wider_commands(self) -> Task:
        """As methods see it."""
        return replace(self, commands=tuple(x.widened(x.name in self.commanded_thresholds) for x in self.commands))

    def inputs(self, state: np.ndarray, action: np.ndarray, next_state: np.ndarray, signals: Signals | None) -> Inputs:
        return Inputs(state, action, next_state, {"action": action, "last_action": action, **(signals or {})})

    def cost_parts(
        self, state: np.ndarray, action: np.ndarray, next_state: np.ndarray, signals: Signals | None = None
    ) -> dict[str, np.ndarray]:
        inputs = self.inputs(state, action, next_state, signals)
        with self._named():
            return {name: part for limit in self.limits for name, part in limit.parts(inputs).items()}

    def score(
        self,
        state: np.ndarray,
        action: np.ndarray,
        next_state: np.ndarray,
        diverged: np.ndarray | bool = False,
        signals: Signals | None = None,
        readings: Signals | None = None,
    ) -> Score:
        """Of a batch of steps. A diverged step ends its episode at the largest cost of every limit."""
        inputs, rows = self.inputs(state, action, next_state, signals), len(state)
        measured = inputs._replace(signals={**inputs.signals, **readings}) if readings else inputs
        with self._named():
            costs, pressure = np.transpose([limit.charge(measured) for limit in self.limits], (1, 2, 0))
            terminated = np.zeros(rows, bool)
            if self.terminated is not None:
                terminated = checked("terminated", inputs.passed_to(self.terminated), rows) > 0
            reward = checked("reward", inputs.passed_to(self.reward), rows)
        if np.any(diverged):
            costs[diverged], pressure[diverged] = self.terms.max_step_costs, 1
        return Score(reward, costs, terminated | diverged, pressure)

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if error.__cause__ is None:  # the user's own exception has its file and line
                error.args = (f"task {self.name!r}: {error}",)
            raise
