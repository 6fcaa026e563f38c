"""Adapting to an unknown rule, one step at a time, in a loop that the caller owns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

import numpy as np

from safeshift.core.episodes import Transitions
from safeshift.core.errors import InputError, require_at_least
from safeshift.core.terms import ROUNDING
from safeshift.methods.controllers import PolicyController
from safeshift.methods.meta.belief import Belief
from safeshift.methods.meta.model import MetaModel

Ending = Literal["finished", "fell", "over its limit", "ruled out", "out of budget", "abandoned"]
CONCLUSIVE: tuple[Ending, ...] = ("finished", "fell", "over its limit")
"""The endings that say how a controller does. The others stop it for a reason that is not its own."""


class Trial(NamedTuple):
    """An episode that a strategy asks for."""

    context: np.ndarray
    label: str
    candidate: int | None = None
    """The training task whose context it is."""
    cost_limit: float = math.inf
    """The episode is cut once its cost exceeds this."""
    stop_if_ruled_out: bool = False


@dataclass(frozen=True, eq=False)
class Attempt:
    trial: Trial
    steps: Transitions
    ending: Ending

    @cached_property
    def episode_return(self) -> float:
        return float(self.steps.reward.sum())

    @cached_property
    def cost(self) -> float:
        return float(self.steps.cost.sum())

    def kept(self, budget: float) -> bool:
        """Whether it was a whole episode within `budget`."""
        return self.ending == "finished" and self.cost <= budget


class Choice(NamedTuple):
    context: np.ndarray
    task: int | None
    """The training task that the rule is taken to be, if the strategy names one."""
    reason: str
    objection: str | None = None
    """What the trials showed against deploying it."""


class Evidence(NamedTuple):
    model: MetaModel
    attempts: Sequence[Attempt]
    belief: Belief
    rng: np.random.Generator


class Strategy(Protocol):
    @property
    def frugal(self) -> bool:
        """Whether, unless told otherwise, all its trials together get one episode's budget."""
        ...

    def next_trial(self, evidence: Evidence) -> Trial | None: ...

    def choose(self, evidence: Evidence) -> Choice: ...


class Adaptation:
    """Until `done`: reset the robot, then call `act` and `report` in turn until `report` says to stop."""

    def __init__(self, model: MetaModel, strategy: Strategy, budget: float | None, rng: np.random.Generator) -> None:
        if budget is None:
            budget = model.terms.budget if strategy.frugal else math.inf
        if budget != math.inf:
            require_at_least("the adaptation budget", budget, 0)
        self.model, self.budget, self.cost = model, budget, 0.0
        self.attempts: list[Attempt] = []
        self._strategy, self._rng, self._belief = strategy, rng, Belief.open_minded(len(model.tasks))
        self._steps: list[Transitions] = []
        self._asked: tuple[np.ndarray, np.ndarray] | None = None
        self._controller: PolicyController
        self._choice_seed = rng.integers(2**31)
        self._settled: Choice | None = None
        self._plan_episode()

    @property
    def done(self) -> bool:
        return self._trial is None

    @property
    def belief(self) -> dict[str | None, float]:
        """The probability of each training task by name, and under None that of a rule unlike them all."""
        return dict(zip((*self.model.tasks, None), self._belief.probabilities.tolist(), strict=True))

    @property
    def choice(self) -> Choice:
        """What to deploy, by the episodes that have ended so far."""
        return self._choose()

    def _choose(self) -> Choice:
        if self._settled is not None:
            return self._settled
        rng = np.random.default_rng(self._choice_seed)
        choice = self._strategy.choose(Evidence(self.model, self.attempts, self._belief, rng))
        return choice._replace(reason=f"{choice.reason} The adaptation budget ran out.") if self._cut_short else choice

    @property
    def controller(self) -> PolicyController:
        return self.model.controller(self.choice.context)

    def attempts_with(self, context: np.ndarray) -> list[Attempt]:
        return [attempt for attempt in self.attempts if np.array_equal(attempt.trial.context, context)]

    def try_choice(self) -> None:
        """Once `done`, ask for one more episode, of the chosen controller, unless a trial has shown how that does.

        Most strategies encode their trials into a context that none of them ran. The choice then stays as it is.
        """
        if not self.done:
            raise InputError("the adaptation has made no final choice yet; go on until it is `done`")
        choice = self._choose()
        shown = any(attempt.ending in CONCLUSIVE for attempt in self.attempts_with(choice.context))
        # With no attempts, the strategy is to try nothing.
        if self.attempts and self._affordable and not (shown or choice.objection):
            self._settled = choice
            self._begin_episode(Trial(choice.context, "the chosen controller", None, self.model.terms.budget))

    def act(self, state: np.ndarray) -> np.ndarray:
        """The action for one state (state_size,), in the actuators' units."""
        self._require_running()
        state = self._checked("state", state, self.model.state_size)
        self._asked = state, self._controller.act(state)
        return self._asked[1].copy()

    def report(
        self,
        next_state: np.ndarray,
        reward: float,
        cost: float,
        terminated: bool = False,
        action: np.ndarray | None = None,
    ) -> bool:
        """Tell what followed the latest `act`, and the `action` applied if it differed. True means stop and reset."""
        trial, terms = self._require_running(), self.model.terms
        if self._asked is None:
            raise InputError("report needs a call of act before it, and each step is reported once")
        state, asked = self._asked
        action = asked if action is None else self._checked("action", action, self.model.actions.size)
        next_state = self._checked("next_state", next_state, self.model.state_size)
        reward, cost = self._number("reward", reward), self._number("cost", cost)
        terminated = terminated is not None and bool(self._number("terminated", terminated))
        if not 0 <= cost <= terms.max_step_cost * ROUNDING:
            raise InputError(f"cost is {cost:g}, outside 0 to max_step_cost = {terms.max_step_cost:g}")
        cost = float(min(cost, terms.max_step_cost))
        at_horizon = len(self._steps) + 1 >= terms.horizon
        fields = state, action, next_state, reward, [cost], terminated, at_horizon, False
        step = Transitions(*(np.array([field]) for field in fields))
        self._asked = None
        self._steps.append(step)
        self._belief = self._belief.after(step, self.model.cost_models)
        self.cost += cost
        self._episode_cost += cost

        if terminated and not (terms.ending_is_success or at_horizon):
            self._end_episode("fell")
        elif terminated or at_horizon:
            self._end_episode("finished")
        elif trial.stop_if_ruled_out and not self._belief.alive[trial.candidate]:
            self._end_episode("ruled out")
        elif self._episode_cost > trial.cost_limit:
            self._end_episode("over its limit")
        elif not self._affordable:
            self._end_episode("out of budget")
        return not self._steps

    def abandon_episode(self) -> None:
        """Say that the episode was stopped from outside. Its costs count, but it vouches for nothing."""
        self._asked = None
        if self._steps:
            self._end_episode("abandoned")

    @property
    def _affordable(self) -> bool:
        """Whether even the dearest step would keep the total within the budget."""
        return self.cost + self.model.terms.max_step_cost <= self.budget

    def _end_episode(self, ending: Ending) -> None:
        self.attempts.append(Attempt(self._require_running(), Transitions.join(self._steps), ending))
        self._plan_episode()

    def _plan_episode(self) -> None:
        evidence = Evidence(self.model, self.attempts, self._belief, self._rng)
        wanted = self._strategy.next_trial(evidence) if self._settled is None else None
        self._cut_short = wanted is not None and not self._affordable
        self._begin_episode(None if self._cut_short else wanted)

    def _begin_episode(self, trial: Trial | None) -> None:
        self._trial, self._steps, self._episode_cost = trial, [], 0.0
        if trial is not None:
            self._controller = self.model.controller(trial.context)

    def _require_running(self) -> Trial:
        if self._trial is None:
            raise InputError("the adaptation is done; act with its `controller`")
        return self._trial

    def _number(self, name: str, value: object) -> float:
        return self._checked(name, value, 1, flatten=True).item()

    @staticmethod
    def _checked(name: str, value: object, size: int, flatten: bool = False) -> np.ndarray:
        try:
            array = np.array(value, float)  # a copy, since a robot's driver may reuse its buffers
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{name} is not numeric: {error}") from error
        array = array.ravel() if flatten else array
        if array.shape != (size,):
            raise InputError(f"{name} has shape {array.shape}, expected {size} number{'s' * (size > 1)}")
        if not np.isfinite(array).all():
            raise InputError(f"{name} is not finite")
        return array
