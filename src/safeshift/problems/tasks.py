"""The task that a definition gives, on the states that a simulator has."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from safeshift.core.errors import InputError
from safeshift.core.protocols import Simulator, as_numbers
from safeshift.core.task import Starts, Task
from safeshift.problems.definition import Definition
from safeshift.sims.gym import EpisodicEnv, SettableEnv


def task_for(
    definition: Definition, simulator: Simulator, wrapped: Mapping[int, float], starts: np.ndarray | None
) -> Task:
    """`wrapped` has the middle of the range that the logs keep an angle in. The user's functions see it there too."""
    spec, functions = definition.spec.task, definition.functions
    size = simulator.observation_size if isinstance(simulator, EpisodicEnv) else simulator.state_size
    entries, middles = list(wrapped), np.array(list(wrapped.values()))

    def as_logged(function: Callable[..., Any]) -> Callable[..., Any]:
        def signal(state: np.ndarray, action: np.ndarray, next_state: np.ndarray) -> Any:
            # One shift for both states, so that their difference stays the motion.
            shift = np.zeros((len(state), size))
            shift[:, entries] = 2 * np.pi * np.round((next_state[:, entries] - middles) / (2 * np.pi))
            return function(state[:, :size] - shift, action, next_state[:, :size] - shift)

        return signal

    signals = {name: as_logged(functions[name]) for name in ("reward", "cost", "terminated") if name in functions}
    for column, name in enumerate(("reward", "cost", "terminated")):
        if name not in signals and isinstance(simulator, SettableEnv | EpisodicEnv):
            signals[name] = _column_of(simulator.scores, column)
        elif name not in signals and name != "terminated":
            raise InputError(
                f"{definition.origin}: the task needs a {name} function; task.module names the file with it"
            )
    return Task(
        name=definition.name,
        reward=signals["reward"],
        cost=signals["cost"],
        terminated=signals.get("terminated"),
        start=_starts(definition, simulator, starts),
        horizon=spec.horizon,
        budget=spec.budget,
        max_step_cost=spec.max_step_cost,
        ending_is_success=spec.ending_is_success,
    )


def _column_of(scores: Callable[..., np.ndarray], column: int) -> Callable[..., np.ndarray]:
    return lambda *step: scores(*step)[:, column]


def _starts(definition: Definition, simulator: Simulator, logged: np.ndarray | None) -> Starts:
    def own(rng: np.random.Generator, count: int) -> np.ndarray:
        state, shape = (
            as_numbers("what start returns", definition.functions["start"](rng, count)),
            (count, simulator.state_size),
        )
        if state.shape != shape or not np.isfinite(state).all():
            raise InputError(f"start(rng, {count}) must return finite states of shape {shape}, not {state.shape}")
        return state

    if isinstance(simulator, EpisodicEnv):
        if "start" in definition.functions:
            raise InputError(f"{definition.origin}: the task has a start, but the environment's state cannot be set")
        return simulator.start
    if "start" in definition.functions:
        return own
    if logged is not None:
        return lambda rng, count: rng.choice(logged, count)
    if isinstance(simulator, SettableEnv):
        return simulator.start
    raise InputError(f"{definition.origin}: with no logs to start from, the task needs a function start(rng, count)")
