"""What a controller would have done at each logged step."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from safeshift.control.controller import Deployed, OnboardController
from safeshift.core.commands import Command
from safeshift.core.protocols import ActionRange, leads
from safeshift.core.signals import Signals
from safeshift.runs.trials.background import Background
from safeshift.runs.trials.pool import Pool, in_parts

ROWS_AT_ONCE = 10_000
COARSEST = 0.005
"""Of a command's range: the most that is put down to rounding, since a user may well give round values."""


class Replay(NamedTuple):
    action: np.ndarray
    lead: np.ndarray
    """The part of each action that is the controller's own choice, and does not just follow a joint."""
    reach: ActionRange
    """Of the leads."""
    unsure: np.ndarray
    """Whether the controller's memory at each step is not known."""
    following: Callable[[np.ndarray], np.ndarray]
    """From some steps to the actions in the states that they end in."""
    blur: np.ndarray | float = 0.0
    """How far the rounding of the logged commands can move each action. Unlike a reading's, it never averages out."""


def replayed(controller: Deployed, known: Background, pool: Pool) -> Replay:
    steps = pool.steps
    if not isinstance(controller, OnboardController):
        # A row may go on with other signals, such as the actuators' forces.
        state = slice(None if known.rows is None else len(known.rows.state_layout.names))
        action, servos = in_parts(controller.act, steps.state[:, state]), known.actions.servos
        lead, unsure = leads(servos, steps.state, action), np.zeros(len(action), bool)
        reach = servos.leads if servos else known.actions
        return Replay(action, lead, reach, unsure, lambda rows: controller.act(steps.next_state[rows, state]))

    # With the logged actions in memory, so that a rounding or an override at one step does not spoil the rest.
    observer, servos, parts = controller.observer, controller.observer.actions.servos, []
    assert known.rows is not None and servos is not None
    earlier_action, depth = steps.with_last_actions(pool.follows).last_action, observer.history + 1
    states = known.rows.states_along(*steps[:3])[0] if known.rows.computed(observer.sensors) else None
    for first in range(0, len(steps.state), ROWS_AT_ONCE):
        rows = slice(max(first - depth, 0), first + ROWS_AT_ONCE)
        own_states = None if states is None else states[rows]
        readings = known.rows.signals(observer.sensors, steps.state[rows], earlier_action[rows], own_states)  # type: ignore[index]
        seen = observer.replayed(readings, steps.action[rows], pool.follows[rows])[first - rows.start :]
        action = controller.policy.answer(seen)
        blur = np.zeros_like(action)
        for other in _unrounded(controller.commands, readings):
            answer = controller.policy.answer(observer.replayed(other, steps.action[rows], pool.follows[rows]))
            blur += np.abs(answer[first - rows.start :] - action)
        parts.append((action, leads(servos, seen, action), blur))
    action, lead, blur = map(np.concatenate, zip(*parts, strict=True))
    # The memory holds a hole's unseen steps for a while. One that was switched on after its logger was empty then.
    begins = ~pool.follows & (pool.clock > 0)
    for own in map(pool.rows, range(len(pool.recordings))):
        changed = (steps.action[own] != steps.action[own][:1]).any(axis=1)
        begins[own][np.flatnonzero(changed)[:1]] |= not changed[:2].any()
    unsure = np.convolve(begins, np.ones(depth))[: len(begins)] > 0
    return Replay(action, lead, servos.leads, unsure, lambda rows: action[rows], blur)


def _unrounded(commands: Sequence[Command], readings: Signals) -> Iterator[Signals]:
    """The readings, with each entry of a command in turn as far off as its few decimals allow."""
    for command in commands:
        values = readings[command.name]
        off = np.zeros(values.shape)
        for unit in (1e-4, 1e-3, 1e-2):
            off[np.abs(values / unit - np.round(values / unit)) < 1e-3] = unit / 2
        off = np.minimum(off, COARSEST * (command.high - command.low))
        for entry in np.flatnonzero(off.any(axis=0)):
            yield {**readings, command.name: values + off * (np.arange(command.size) == entry)}
