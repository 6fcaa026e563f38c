"""Running a task in a simulator. One step serves whole episodes for judging, and an endless fleet for training."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from safeshift.core.delay import none_pending, passed_on
from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.protocols import Simulator, for_rows
from safeshift.core.signals import ACTION_SIGNALS, WHOLE_STATE, Signals, split, with_noise
from safeshift.core.stretches import stretches_of
from safeshift.core.task import Task

Act = Callable[[np.ndarray], np.ndarray]
"""From observations, which in the simplest case are states, to actions."""


class Situation(NamedTuple):
    """All that the future of some episodes depends on. Each field has a row for each."""

    state: np.ndarray
    clock: np.ndarray
    pending: np.ndarray
    """(rows, lags, actuators): the actions on their way."""
    last_action: np.ndarray
    """NaN before the first."""
    commands: np.ndarray
    observation: np.ndarray
    """The policy's, and after it what only a critic sees."""
    filtered: np.ndarray
    """The readings that lag, side by side, before their noise."""

    def select(self, rows: np.ndarray) -> Situation:
        return Situation(*(field[rows] for field in self))

    def replaced(self, rows: np.ndarray, other: Situation) -> Situation:
        fields = [field.copy() for field in self]
        for field, values in zip(fields, other, strict=True):
            field[rows] = values
        return Situation(*fields)


class Move(NamedTuple):
    step: Transitions
    following: Situation
    readings: Signals
    """Those that the limits were judged by."""


@dataclass(frozen=True, eq=False)
class Rollout:
    """A task in a simulator. `rng` draws the commands and the sensors' noise."""

    task: Task
    simulator: Simulator
    rng: np.random.Generator

    def begin(self, state: np.ndarray) -> Situation:
        task, count, actions = self.task, len(state), self.simulator.actions
        commands, idle = (
            {each.name: each.draw(self.rng, count) for each in task.commands},
            np.zeros((count, actions.size)),
        )
        signals = self._read(state, actions.to_physical(state, idle) if self._sensed else idle)
        readings, memory = with_noise(signals, task.noise, self.rng), np.zeros((count, task.observer.memory_size))
        return Situation(
            state,
            np.zeros(count, int),
            none_pending(self.simulator, count),
            np.full((count, actions.size), np.nan),
            np.hstack([state[:, :0], *commands.values()]),
            task.observer.with_privileged(task.observer.observe({**readings, **commands}, memory), signals),
            np.hstack([state[:, :0], *(signals[name] for name in task.sensor_lag)]),
        )

    def advance(self, now: Situation, action: np.ndarray) -> Move:
        task, clock = self.task, now.clock + 1
        applied, pending = passed_on(now.pending, action)
        next_state, diverged = self.simulator.step(now.state, applied)
        signals, given = self._read(next_state, applied), self._given(now, action)
        filtered = self._filtered(now, signals)
        readings = with_noise({**signals, **filtered}, task.noise, self.rng)
        commands = {each.name: each.following(given[each.name], clock, self.rng) for each in task.commands}
        observation = task.observer.observe({**readings, **commands}, task.observer.remember(now.observation, action))
        observation = task.observer.with_privileged(observation, signals)
        judged = {**readings, **given, WHOLE_STATE: next_state}
        score = task.score(now.state, action, next_state, diverged, {**signals, **given}, judged)
        step = Transitions(
            now.state,
            action,
            next_state,
            truncated=clock >= task.horizon,
            diverged=diverged,
            **score._asdict(),
        )
        if observation is not next_state:
            step = step._replace(observed=now.observation, next_observed=observation)
        joined = np.hstack([now.commands[:, :0], *commands.values()])
        lagging = np.hstack([now.filtered[:, :0], *filtered.values()])
        return Move(step, Situation(next_state, clock, pending, action, joined, observation, lagging), judged)

    def relabelled(self, now: Situation, move: Move, action: np.ndarray) -> Move:
        """Scored as if `action` had made the same motion, as DASaR does."""
        step = move.step
        signals = {**self._read(step.next_state, action), **self._given(now, action)}
        readings = with_noise(signals, self.task.noise, self.rng)
        score = self.task.score(step.state, action, step.next_state, step.diverged, signals, readings)
        return Move(step._replace(**score._asdict()), move.following._replace(last_action=action), readings)

    def _given(self, now: Situation, action: np.ndarray) -> dict[str, np.ndarray]:
        """The signals that a step takes from its start."""
        commands = split(now.commands, {each.name: each.size for each in self.task.commands})
        return commands | {"last_action": np.where(np.isnan(now.last_action), action, now.last_action)}

    def _filtered(self, now: Situation, signals: Signals) -> Signals:
        shares = self.task.sensor_lag
        before = split(now.filtered, {name: len(share) for name, share in shares.items()})
        return {name: signals[name] + share * (before[name] - signals[name]) for name, share in shares.items()}

    def _read(self, state: np.ndarray, applied: np.ndarray) -> Signals:
        return {WHOLE_STATE: state, **(self.simulator.read(self._sensed, state, applied) if self._sensed else {})}

    @cached_property
    def _sensed(self) -> tuple[str, ...]:
        """The signals that the simulator must supply."""
        task, observer = self.task, self.task.observer
        own = {WHOLE_STATE, *ACTION_SIGNALS, *(each.name for each in task.commands)}
        return tuple(sorted({*task.needs, *observer.reads, *observer.critic_reads, *task.sensor_lag} - own))


def moves_of(
    task: Task, simulator: Simulator, act: Act, starts: np.ndarray, rng: np.random.Generator | None = None
) -> Iterator[tuple[np.ndarray, Move]]:
    """One episode from each of `starts`, a step at a time: the indices of those that still run, and their move.

    With no `rng`, the starts seed the commands and the noise, so controllers tried from the same ones get the same.
    """
    rollout = Rollout(task, simulator, rng or np.random.default_rng(zlib.crc32(starts.tobytes())))
    now, running, shown = rollout.begin(starts), np.arange(len(starts)), task.observer.size(simulator)
    while len(running):
        move = rollout.advance(now, act(now.observation[:, :shown]))
        yield running, move
        now = move.following
        if (ended := move.step.ended).any():
            now, running = now.select(~ended), running[~ended]
            rollout = replace(rollout, simulator=for_rows(simulator, running, len(starts)))


def run_episodes(task: Task, simulator: Simulator, act: Act, starts: np.ndarray) -> Episodes:
    """One whole episode from each of `starts`, in that order."""
    owners, steps = zip(*((rows, move.step) for rows, move in moves_of(task, simulator, act, starts)), strict=True)
    return Episodes(Transitions.join(steps).select(np.argsort(np.concatenate(owners), kind="stable")))


class Tally(NamedTuple):
    """One entry per episode."""

    returns: np.ndarray
    costs: np.ndarray  # (episodes, limits)
    failed: np.ndarray
    stretches: np.ndarray  # (episodes, limits), of the thresholds at the end

    @staticmethod
    def join(parts: list[Tally]) -> Tally:
        return Tally(*map(np.concatenate, zip(*parts, strict=True)))


def tally_of(task: Task, simulator: Simulator, act: Act, starts: np.ndarray) -> Tally:
    """As `run_episodes`, with memory that does not grow with the steps."""
    count, costs = len(starts), np.zeros((len(starts), len(task.limits)))
    tally = Tally(np.zeros(count), costs, np.zeros(count, bool), costs.astype(int))
    for running, (step, _, readings) in moves_of(task, simulator, act, starts):
        tally.returns[running] += step.reward
        tally.costs[running] += step.limit_costs
        tally.failed[running] = step.failed(task.ending_is_success)
        if task.commanded_thresholds:
            tally.stretches[running] = stretches_of(task, np.hstack([readings[each.name] for each in task.commands]))
    return tally


def advance(task: Task, simulator: Simulator, state: np.ndarray, action: np.ndarray) -> Transitions:
    """The first step of episodes from `state`."""
    rollout = Rollout(task, simulator, np.random.default_rng(0))
    return rollout.advance(rollout.begin(state), action).step
