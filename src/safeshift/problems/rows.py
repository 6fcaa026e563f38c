"""What a row of the logs holds, and the states and signals that follow from it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from safeshift.core.hidden import at_start, replayed, visible
from safeshift.core.layout import Layout, numbered
from safeshift.core.limits import Cost
from safeshift.core.protocols import Simulator, Step
from safeshift.core.seeds import generator
from safeshift.core.signals import ACTION_SIGNALS, Inputs, Signals, TaskFunction, needs_of, split
from safeshift.core.task import Task
from safeshift.problems.tracing import unread_by
from safeshift.problems.velocities import derivable, differenced
from safeshift.sims.instruments import Instruments, instruments_of
from safeshift.sims.worlds import Wrapper

TRIAL_STEPS = 256


class Measured(NamedTuple):
    """What logs can show of a task."""

    reward: bool = True
    ends: bool = True
    limits: np.ndarray = np.ones(1, bool)
    estimated: np.ndarray = np.ones(1, bool)
    """Whether each limit has a figure at all, which the model may supply."""


@dataclass(frozen=True, eq=False)
class Rows:
    """A row has the logged parts of the state, then the other logged signals, and last the commands.

    In the simplest case it is just the state.
    """

    simulator: Simulator
    state_layout: Layout
    sensors: Mapping[str, int]
    commands: Mapping[str, int]
    """The sizes of those that are logged, by name."""

    @cached_property
    def instruments(self) -> Instruments:
        return instruments_of(self.simulator, self.state_layout)

    @cached_property
    def entries(self) -> np.ndarray:
        """The entry of the state that each of the sensors' columns is, or -1."""
        return self.instruments.entries(self.sensors)

    @cached_property
    def whole(self) -> bool:
        """Whether a row begins with the whole state, but for what a replay of the actions gives."""
        return self._begins_with(self.state_layout.velocities.stop)

    @cached_property
    def complete(self) -> bool:
        """Whether consecutive rows give the whole state, as they do if they hold every position."""
        return self.whole or self._given.issuperset(range(self.state_layout.velocities.start))

    @cached_property
    def derived(self) -> list[int]:
        """The entries of the velocities that come from differences of logged positions. They are no readings."""
        return derivable(self.state_layout, self._given)

    @cached_property
    def _given(self) -> set[int]:
        """The entries of the state that a row holds, or that its IMU shows."""
        if self.whole:
            return set(self.entries[self.entries >= 0].tolist())
        return set(np.flatnonzero(self.instruments.given_by(self.sensors)).tolist())

    @cached_property
    def _unlogged(self) -> set[int]:
        return set(range(len(self.state_layout.names))) - self._given

    @cached_property
    def lacks_act(self) -> bool:
        return self.complete and any(entry >= self.state_layout.velocities.stop for entry in self._unlogged)

    @property
    def logged_signals(self) -> Mapping[str, int]:
        """The sensors, unless they are just the state."""
        return {} if self.sensors.keys() == self.state_layout.groups.keys() else self.sensors

    def _begins_with(self, size: int) -> bool:
        return np.array_equal(self.entries[:size], np.arange(size))

    @cached_property
    def layout(self) -> Layout:
        own = self.instruments.layout(self.sensors)
        names = (*own.names, *(x for name, size in self.commands.items() for x in numbered(name, size)))
        held = tuple(range(len(own.names), len(names)))
        return replace(own, groups={**own.groups, **self.commands}, names=names, held=held)

    @cached_property
    def measured(self) -> frozenset[str]:
        """The signals that a row holds, or that follow from those by kinematics alone."""
        kinematic = self.instruments.following_from(self.sensors, generator("inspection", 0))
        return frozenset([*self.layout.groups, *ACTION_SIGNALS, *kinematic])

    @property
    def known(self) -> frozenset[str]:
        """Also those that the model can estimate from a row and its past, which is all that a controller has."""
        return self.measured.union(self.instruments.sizes if self.whole else ())

    @cached_property
    def estimable(self) -> frozenset[str]:
        """Also those that need a derived velocity."""
        if self.complete or not self.derived:
            return self.known.union(self.instruments.sizes if self.complete else ())
        sources, given = self.instruments.sources, self._given.union(self.derived)
        parts = [name for name, x in sources.items() if x.field == "state" and given.issuperset(x.entries.tolist())]
        return self.known.union(self.instruments.following_from([*self.sensors, *parts], generator("inspection", 0)))

    def states(self, rows: np.ndarray) -> np.ndarray:
        """What a row does not hold is as in the model's first keyframe, and what is hidden as at an episode's start."""
        size = len(self.state_layout.names)
        if self.whole and not self.lacks_act:
            return at_start(self.simulator, rows if len(self.layout.names) == size else rows[:, :size])
        return at_start(self.simulator, self.instruments.states_from(split(rows, self.sensors)))

    def states_along(self, rows: np.ndarray, action: np.ndarray, next_rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """Before and after each step, with the derived velocities.

        Those are centred, and what is hidden carries on, wherever a step begins at the end of the last.
        """
        state, next_state = self.states(rows), self.states(next_rows)
        follows = (rows == np.roll(next_rows, 1, axis=0))[:, : len(self.entries)].all(axis=1)
        follows[:1] = False
        if derived := self.derived:
            before, after = differenced(self.state_layout, state, next_state, follows)
            state[:, derived], next_state[:, derived] = before[:, derived], after[:, derived]
        return replayed(self.simulator, state, action, next_state, follows) if self.complete else (state, next_state)

    def of(self, state: np.ndarray, action: np.ndarray, simulator: Simulator | None = None) -> np.ndarray:
        """Rows for these states, without commands."""
        if not self.logged_signals:
            return state[:, visible(self.simulator)]
        signals = (simulator or self.simulator).read(self.sensors, state, action)
        return np.hstack([signals[name] for name in self.sensors])

    def computed(self, names: Collection[str]) -> list[str]:
        """Those that only the model can give."""
        return [name for name in names if name not in self.layout.groups and name in self.instruments.sizes]

    def signals(
        self, names: Collection[str], rows: np.ndarray, action: np.ndarray, states: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """Logged ones as they were logged, and the others by the model. Commands that were not logged are left out.

        Without the rows' `states`, the model reads each as if it had no past.
        """
        logged = split(rows, self.layout.groups)
        if not (computed := self.computed(names)):
            return logged
        return self.simulator.read(computed, self.states(rows) if states is None else states, action) | logged

    def can_call(self, function: TaskFunction, further: Collection[str] = (), exactly: bool = False) -> bool:
        needs = needs_of(function)
        if not {*needs.signals, *further} <= (self.measured if exactly else self.estimable):
            return False
        return not needs.step or (
            self.complete and not (exactly and self._unlogged and self._may_read_unlogged(function))
        )

    def _may_read_unlogged(self, function: TaskFunction) -> bool:
        """A replayed activation and a derived velocity are estimates, so a function that reads one is not measured."""
        rng, layout, count = generator("inspection", 0), self.state_layout, self.simulator.actions.size
        sizes = {**self.instruments.sizes, **self.commands, **dict.fromkeys(ACTION_SIGNALS, count)}
        signals = {name: rng.normal(size=(TRIAL_STEPS, size)) for name, size in sizes.items()}
        state, next_state = rng.normal(size=(2, TRIAL_STEPS, len(layout.names)))
        unread = unread_by(
            function, self._unlogged, state, signals["action"], next_state, signals, spares_changes=False
        )
        return unread != self._unlogged

    def task(self, task: Task) -> LoggedTask:
        """What the rows cannot show earns nothing, costs nothing and ends nothing."""
        changes: dict[str, Any] = {
            "reward": task.reward if self.can_call(task.reward) else nothing,
            "terminated": task.terminated if task.terminated and self.can_call(task.terminated) else None,
            "limits": tuple(
                limit
                if self.can_call(limit.function, limit.needs)
                else Cost(nothing, *limit.terms[1:], name=limit.name)
                for limit in task.limits
            ),
        }
        return LoggedTask(**{field.name: getattr(task, field.name) for field in fields(Task)} | changes, rows=self)

    def measures(self, task: Task) -> Measured:
        return Measured(
            reward=self.can_call(task.reward),
            ends=task.terminated is None or self.can_call(task.terminated, exactly=True),
            limits=np.array([self.can_call(x.function, x.needs, exactly=True) for x in task.limits]),
            estimated=np.array([self.can_call(x.function, x.needs) for x in task.limits]),
        )

    def model(self, simulator: Simulator) -> Simulator | None:
        """It steps rows, if they hold the whole state."""
        return _RowSimulator(simulator, self) if self.whole else None


def nothing(*, action: np.ndarray) -> np.ndarray:
    return np.zeros(len(action))


@dataclass(frozen=True, kw_only=True)
class LoggedTask(Task):
    """It scores logged rows. A step takes the commands from its first row, and all else from its last."""

    rows: Rows

    def inputs(self, state: np.ndarray, action: np.ndarray, next_state: np.ndarray, signals: Signals | None) -> Inputs:
        rows = self.rows
        commands = split(state[:, len(rows.entries) :], rows.commands)
        if rows.lacks_act or rows.derived or rows.computed(self.needs):
            before, after = rows.states_along(state, action, next_state)
        else:  # nothing reads what a replay would give
            before, after = rows.states(state), rows.states(next_state)
        known = {**rows.signals(self.needs, next_state, action, after), **commands, **(signals or {})}
        return super().inputs(before, action, after, known)


@dataclass(frozen=True, eq=False)
class _RowSimulator(Wrapper):
    """A row has no past, so each step is as at an episode's start."""

    rows: Rows

    def step(self, state: np.ndarray, action: np.ndarray) -> Step:
        next_state, diverged = self.simulator.step(self.rows.states(state), action)
        return Step(
            np.hstack([self.rows.of(next_state, action, self.simulator), state[:, len(self.rows.entries) :]]), diverged
        )
