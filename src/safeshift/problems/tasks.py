"""The task that a definition gives, on the states that a simulator has."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

import numpy as np

from safeshift.core.commands import Command
from safeshift.core.errors import InputError
from safeshift.core.hidden import at_start
from safeshift.core.limits import Cost, Limit, Threshold
from safeshift.core.protocols import as_numbers
from safeshift.core.signals import ACTION_SIGNALS, TaskFunction, needs_of
from safeshift.core.task import Starts, Task
from safeshift.core.terms import COST
from safeshift.problems.definition import Definition
from safeshift.problems.rows import Rows
from safeshift.sims.gym import EpisodicEnv, SettableEnv


def task_for(
    definition: Definition,
    rows: Rows,
    wrapped: Mapping[int, float],
    starts: np.ndarray | None,
    commands: tuple[Command, ...] = (),
) -> Task:
    """`wrapped` has the middle of the range that the logs keep an angle in. The user's functions see it there too."""
    spec, simulator = definition.spec, rows.simulator
    if COST in definition.functions and COST not in spec.budgets:
        raise InputError(f"{definition.origin}: the task has a cost function, but task.budget gives it no budget")
    functions = {
        name: _as_logged(definition.functions[name], rows, wrapped)
        for name in ("reward", "terminated", *spec.budgets)
        if name in definition.functions
    }
    for name, function in functions.items():
        _require_supplied(definition, name, function, rows)
    if isinstance(simulator, SettableEnv | EpisodicEnv):
        own = ("reward", COST, "terminated")
        functions = {name: _column_of(simulator.scores, column) for column, name in enumerate(own)} | functions
    for name in ("reward", *spec.budgets):
        if name not in functions:
            raise InputError(
                f"{definition.origin}: the task needs a {name} function; task.module names the file with it"
            )
    limits: list[Limit] = [
        Threshold(name, functions[name], x.budget, _threshold(x.at_most), _threshold(x.at_least), x.margin)
        for name, x in spec.limits.items()
    ]
    if spec.task.budget is not None:
        limits.insert(0, Cost(functions[COST], spec.task.budget, spec.task.max_step_cost))
    return Task(
        name=definition.name,
        reward=functions["reward"],
        limits=tuple(limits),
        terminated=functions.get("terminated"),
        start=_starts(definition, rows, starts),
        horizon=spec.task.horizon,
        ending_is_success=spec.task.ending_is_success,
        reliability=spec.task.reliability,
        commands=commands,
    )


def _threshold(given: list[float] | str | None) -> np.ndarray | str | None:
    return np.array(given) if isinstance(given, list) else given


def _require_supplied(definition: Definition, name: str, function: TaskFunction, rows: Rows) -> None:
    valid = [*rows.instruments.sizes, *ACTION_SIGNALS, *definition.spec.commands]
    if _lacks_star(function, valid):
        raise InputError(
            f"{definition.origin}: {name}{inspect.signature(function)} must take (state, action, next_state), or "
            f"signals after a *, as in {name}(*, {valid[0]}); the signals are {', '.join(valid)}"
        )
    for signal in needs_of(function).signals:
        if signal not in valid:
            raise InputError(
                f"{definition.origin}: the function {name} needs the signal {signal!r}, which nothing supplies. "
                f"Add a sensor or a command of that name, or choose from {', '.join(valid)}"
            )


def _lacks_star(function: TaskFunction, signals: list[str]) -> bool:
    """Three signals before the * would be given the states and the action, and no error would show it."""
    parameters = inspect.signature(function).parameters.values()
    positional = [each for each in parameters if each.kind < each.VAR_POSITIONAL]
    required = [each.name for each in positional if each.default is each.empty]
    room = len(positional) >= 3 or any(each.kind == each.VAR_POSITIONAL for each in parameters)
    if positional and (len(required) > 3 or not room):
        return True
    return set(required) <= set(signals) and required != ["state", "action"][: len(required)]


def _as_logged(function: TaskFunction, rows: Rows, wrapped: Mapping[int, float]) -> TaskFunction:
    size, entries, middles = len(rows.state_layout.names), list(wrapped), np.array(list(wrapped.values()))
    if not wrapped and size == rows.simulator.state_size:
        return function

    @wraps(function)
    def on_physics(*step: np.ndarray, **signals: np.ndarray) -> Any:
        return function(*((step[0][:, :size], step[1], step[2][:, :size]) if step else ()), **signals)

    def turns(state: np.ndarray) -> np.ndarray:
        shift = np.zeros((len(state), size))
        shift[:, entries] = 2 * np.pi * np.round((state[:, entries] - middles) / (2 * np.pi))
        return shift

    @wraps(function)
    def as_logged(*step: np.ndarray, **signals: np.ndarray) -> Any:
        for name, source in rows.instruments.sources.items():
            if name in signals and source.field == "state":
                state, own = np.zeros((len(signals[name]), size)), signals[name][:, : len(source.entries)]
                state[:, source.entries] = own
                signals[name] = own - turns(state)[:, source.entries]
        if not step:
            return function(**signals)
        # One shift for both states, so that their difference stays the motion.
        state, action, next_state = step
        shift = turns(next_state)
        return function(state[:, :size] - shift, action, next_state[:, :size] - shift, **signals)

    return as_logged if wrapped else on_physics


def _column_of(scores: Callable[..., np.ndarray], column: int) -> Callable[..., np.ndarray]:
    return lambda *step: scores(*step)[:, column]


def _starts(definition: Definition, rows: Rows, logged: np.ndarray | None) -> Starts:
    """`logged` are the first rows of the logged episodes."""
    simulator, keyframe = rows.simulator, rows.instruments.keyframe()

    def own(rng: np.random.Generator, count: int) -> np.ndarray:
        state, shape = (
            as_numbers("what start returns", definition.functions["start"](rng, count)),
            (count, len(rows.state_layout.names)),
        )
        if state.shape != shape or not np.isfinite(state).all():
            raise InputError(f"start(rng, {count}) must return finite states of shape {shape}, not {state.shape}")
        return at_start(simulator, state)

    if isinstance(simulator, EpisodicEnv):
        if "start" in definition.functions:
            raise InputError(f"{definition.origin}: the task has a start, but the environment's state cannot be set")
        return simulator.start
    if "start" in definition.functions:
        return own
    if keyframe is not None and (logged is None or not rows.whole):
        return lambda rng, count: at_start(simulator, np.tile(keyframe, (count, 1)))
    if logged is not None:
        return lambda rng, count: rows.states(rng.choice(logged, count))
    if isinstance(simulator, SettableEnv):
        return simulator.start
    raise InputError(
        f"{definition.origin}: with no logs to start from, the task needs a function start(rng, count), "
        "or the model a keyframe"
    )
