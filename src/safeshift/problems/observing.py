"""Working out what a controller should make of its readings, from the model, the task and the logs."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from safeshift.control.features import Features
from safeshift.control.kinematics import Chain, chain_for
from safeshift.control.observation import Onboard
from safeshift.core.episodes import Episodes
from safeshift.core.errors import InputError
from safeshift.core.protocols import ActionRange
from safeshift.core.signals import Inputs, TaskFunction, needs_of
from safeshift.core.task import Task
from safeshift.core.views import View, quaternion_product
from safeshift.problems.rows import Rows
from safeshift.sims.instruments import MujocoInstruments
from safeshift.sims.layouts import FREE

SPREADS = 4.0
"""A network's actions reach this many standard deviations of the logged ones from their mean."""
CHANGE_SPREADS = 7.0
"""The same for a change of action. Noise on it is soon corrected, so it takes more to explore."""
LEAST_SPAN = 0.002
"""Of an actuator's range, however little the logs move it."""
SLOW_SERVO = 0.15
"""A servo's usual change in a step, as a share of its spread, under which a network gives that change."""
MAGNIFIED_SHARE = 0.15
"""Of the spread of a command's error. Errors of this size are magnified, since the last of one decides the reward."""


def observer_for(
    task: Task,
    rows: Rows,
    reads: Sequence[str],
    simulated: Inputs,
    logged: Inputs | None,
    logs: Episodes | None,
    rng: np.random.Generator,
) -> Onboard:
    """`task` has the policy view of the whole state. `simulated` and `logged` are typical steps."""
    instruments, limits = rows.instruments, rows.simulator.actions
    sensors, commands = {name: instruments.sizes[name] for name in reads}, {x.name: x.size for x in task.commands}
    symmetries, chains = Symmetries(task, rows, simulated, rng), _chains(task, rows, reads)
    shown = sensors | commands | dict.fromkeys(chains, 3)
    errors = _errors(task, shown, simulated, rng)
    usual = np.hstack([(logged or simulated).signals[name] for name in shown]) @ errors
    sensed = [name for name in task.needs if name in instruments.sizes and instruments.sources[name].stage]
    critic_reads = (*rows.state_layout.groups, *sensed)
    observer = Onboard(
        sensors=sensors,
        commands=commands,
        features=symmetries.features(reads),
        anchors=instruments.anchors(reads),
        first_lead=np.zeros(limits.size),
        chains=tuple(chains.values()),
        errors=errors,
        error_scales=MAGNIFIED_SHARE * usual.std(axis=0) + 1e-9,
        actions=limits,
        critic_reads=critic_reads,
        critic_features=symmetries.features(critic_reads),
    )
    return _acting_as_logged(observer, rows, logs)


def _acting_as_logged(observer: Onboard, rows: Rows, logs: Episodes | None) -> Onboard:
    """On the scale of an actuator's whole range, the least noise or error would be a jolt."""
    limits, servo = observer.actions, observer.anchors.any(axis=0)
    if logs is None or not (follows := logs.clocks > 0).any():
        observer = replace(observer, first_lead=np.where(servo, 0, (limits.low + limits.high) / 2))
        return observer.acting_by(limits, np.zeros(limits.size, bool), ActionRange(limits.low, limits.high))
    action, firsts = logs.steps.action, logs.steps.select(logs.first_rows)
    change = np.diff(action, axis=0)[follows[1:]]
    relative = servo & (change.std(axis=0) < SLOW_SERVO * action.std(axis=0))
    middle = np.where(relative, 0, action.mean(axis=0))
    reach = np.where(relative, CHANGE_SPREADS * change.std(axis=0), SPREADS * action.std(axis=0))
    reach = np.maximum(reach, LEAST_SPAN * (limits.high - limits.low))
    readings = rows.signals(observer.sensors, firsts.state, firsts.action)
    anchored = np.hstack([readings[name] for name in observer.sensors]) @ observer.anchors
    observer = replace(observer, first_lead=np.median(firsts.action - anchored, axis=0))
    return observer.acting_by(limits, relative, ActionRange(middle - reach, middle + reach))


def _chains(task: Task, rows: Rows, reads: Sequence[str]) -> dict[str, Chain]:
    """For the task's signals that follow from the joints' readings."""
    instruments = rows.instruments
    if not isinstance(instruments, MujocoInstruments):
        return {}
    model, read = instruments.simulator.model, instruments.entries(reads)
    wanted = (name for name in task.needs if name in instruments.sensors and name not in reads)
    return {name: chain for name in wanted if (chain := chain_for(model, instruments.sensors[name], read))}


def _errors(task: Task, shown: Mapping[str, int], steps: Inputs, rng: np.random.Generator) -> np.ndarray:
    """(entries of `shown`, pairs): each command's entry less the one that it is to match.

    The reward changes with either of those, but not if both change alike.
    """
    needs, commands = needs_of(task.reward).signals, [each.name for each in task.commands]
    firsts, usual = dict(zip(shown, np.cumsum([0, *shown.values()]), strict=False)), _value(task.reward, steps)
    entries = [(name, entry) for name in shown if name in needs for entry in range(shown[name])]
    shift = rng.normal(0, 0.1, len(usual))

    def unchanged(*moved: tuple[str, int]) -> bool:
        signals = dict(steps.signals)
        for name, entry in moved:
            signals[name] = signals[name] + np.outer(shift, np.arange(shown[name]) == entry)
        return _alike(usual, _value(task.reward, steps._replace(signals=signals)))

    felt = [each for each in entries if not unchanged(each)]
    pairs = [(a, b) for a, b in product(felt, felt) if a[0] in commands and b[0] not in commands and unchanged(a, b)]
    errors = np.zeros((sum(shown.values()), len(pairs)))
    for column, ((command, entry), (signal, other)) in enumerate(pairs):
        errors[[firsts[command] + entry, firsts[signal] + other], column] = 1, -1
    return errors


@dataclass(frozen=True, eq=False)
class Symmetries:
    """Which readings change, and how, when the robot is moved or turned in a way that the task cannot tell."""

    task: Task
    rows: Rows
    steps: Inputs
    rng: np.random.Generator

    def features(self, names: Sequence[str]) -> Features:
        view, instruments = self.task.policy_view, self.rows.instruments
        layout, entries = instruments.layout({x: instruments.sizes[x] for x in names}), instruments.entries(names)
        state, shift = self.steps.next_state, np.zeros(self.steps.next_state.shape)
        shift[:, list(view.ignore)] = self.rng.normal(0, 1, (len(state), len(view.ignore)))
        usual = self._read(names, state)
        placed = ~np.isclose(self._read(names, state + shift), usual, atol=1e-3 * usual.std(axis=0) + 1e-6).all(axis=0)
        placed &= ~_forces(names, self.rows)
        angles = np.flatnonzero(np.isin(entries, view.angles))
        own = View(tuple(np.flatnonzero(placed).tolist()), tuple(angles.tolist()), tuple(sorted(layout.quaternions)))
        if self._yaw is None:
            return Features.of(len(entries), own)
        turned = self._read(names, self._turned(state))
        headings = [at for at in own.quaternions if not _alike(usual[:, at : at + 4], turned[:, at : at + 4])]
        flat, after = (x[:, :-1] + 1j * x[:, 1:] for x in (usual, turned))
        vectors = [
            at
            for at in range(len(entries) - 2)
            if headings[:1] == list(own.quaternions[:1]) != [] and not placed[at] and flat[:, at].any()
            if _alike(flat[:, at] * np.exp(1j * self._yaw), after[:, at])
        ]
        return Features.of(len(entries), own, headings, vectors)

    @cached_property
    def _base(self) -> tuple[int, int] | None:
        """Where the position and the velocity of a lone floating base begin, if it may be anywhere on the floor."""
        instruments = self.rows.instruments
        if not isinstance(instruments, MujocoInstruments):
            return None
        model = instruments.simulator.model
        if len(free := np.flatnonzero(model.jnt_type == FREE)) != 1 or model.opt.wind.any():
            return None
        position, velocity = int(model.jnt_qposadr[free[0]]), model.nq + int(model.jnt_dofadr[free[0]])
        return (position, velocity) if {position, position + 1} <= set(self.task.policy_view.ignore) else None

    @cached_property
    def _angles(self) -> np.ndarray:
        return self.rng.uniform(-np.pi, np.pi, len(self.steps.state))

    @cached_property
    def _yaw(self) -> np.ndarray | None:
        """The angles that the steps are turned by, if the task does not depend on the heading."""
        if self._base is None:
            return None
        steps, simulator = self.steps, self.rows.simulator
        sensed = [name for name in self.task.needs if name in self.rows.instruments.sizes]
        state, next_state = self._turned(steps.state), self._turned(steps.next_state)
        signals = {**steps.signals, **simulator.read(sensed, next_state, steps.action)}
        turned = Inputs(state, steps.action, next_state, signals)
        same = all(_alike(_value(function, steps), _value(function, turned)) for function in self.task.functions)
        return self._angles if same else None

    def _turned(self, state: np.ndarray) -> np.ndarray:
        assert self._base is not None
        (position, velocity), state, half = self._base, state.copy(), self._angles / 2
        for at in (position, velocity):
            flat = (state[:, at] + 1j * state[:, at + 1]) * np.exp(1j * self._angles)
            state[:, at], state[:, at + 1] = flat.real, flat.imag
        turn, attitude = np.c_[np.cos(half), np.zeros((len(half), 2)), np.sin(half)], slice(position + 3, position + 7)
        state[:, attitude] = quaternion_product(turn, state[:, attitude])
        return state

    def _read(self, names: Sequence[str], state: np.ndarray) -> np.ndarray:
        signals = self.rows.simulator.read(names, state, self.steps.action)
        return np.hstack([signals[name] for name in names])


def _forces(names: Sequence[str], rows: Rows) -> np.ndarray:
    """The columns that depend on the solver, and so may differ a little between two places."""
    return np.concatenate([[rows.instruments.sources[x].feels_forces] * rows.instruments.sizes[x] for x in names])


def _value(function: TaskFunction, steps: Inputs) -> np.ndarray:
    """NaN where the function fails, since no task was written for these steps."""
    try:
        with warnings.catch_warnings(action="ignore"):
            value = steps.passed_to(function)
    except InputError:
        return np.full(len(steps.state), np.nan)
    return np.array(list(value.values()) if isinstance(value, Mapping) else value, float)


def _alike(one: np.ndarray, other: np.ndarray) -> bool:
    return one.shape == other.shape and np.allclose(one, other, rtol=1e-6, atol=1e-6 * np.abs(one).max())
