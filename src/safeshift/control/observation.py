"""The observation of a controller that reads sensors and commands, and remembers the last few steps."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from safeshift.control.features import Features
from safeshift.control.kinematics import Chain
from safeshift.core.episodes import Episodes
from safeshift.core.hidden import visible
from safeshift.core.problem import Problem
from safeshift.core.protocols import ActionRange, Array, Servos, Simulator
from safeshift.core.signals import WHOLE_STATE, Signals
from safeshift.core.views import View

HISTORY = 3
"""Earlier readings, beside the present one. They stand in for velocities, delays and contacts that no sensor gives."""


@dataclass(frozen=True, eq=False)
class Onboard:
    """A frame is the features of one step's readings, and the lead of the action before them.

    An observation is the frames, newest first; the last action; the commands; the kinematic signals; and each
    command's error, as it is and magnified. The memory is a 1, the last action, and the earlier frames.
    """

    sensors: Mapping[str, int]
    commands: Mapping[str, int]
    """The sizes of the inputs, by name."""
    features: Features
    anchors: np.ndarray
    """(readings, actuators): to the actions at which the servos would exert no force."""
    first_lead: np.ndarray
    """What stands for the last action's lead at an episode's start."""
    chains: tuple[Chain, ...]
    errors: np.ndarray
    """From the readings, the commands and the kinematic signals to the commands' errors."""
    error_scales: np.ndarray
    actions: ActionRange
    critic_reads: tuple[str, ...]
    critic_features: Features
    history: int = HISTORY
    state_size: int = 0
    """If not 0, an observation ends with the state, as only a teacher's in a simulator can."""

    @property
    def inputs(self) -> dict[str, int]:
        return {**self.sensors, **self.commands}

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(self.inputs)

    @cached_property
    def frame_size(self) -> int:
        return self.features.size + self.actions.size

    @property
    def memory_size(self) -> int:
        return 1 + self.actions.size + self.history * self.frame_size

    def size(self, simulator: Simulator | None = None) -> int:
        further = sum(self.commands.values()) + 3 * len(self.chains) + 2 * len(self.error_scales) + self.state_size
        return (1 + self.history) * self.frame_size + self.actions.size + further

    def action_range(self, simulator: Simulator) -> ActionRange:
        return self.actions

    def observe(self, readings: Mapping[str, Array], memory: Array) -> Array:
        xp, count = memory.__array_namespace__(), self.actions.size
        sensed = xp.concatenate([readings[name] for name in self.sensors], axis=-1)
        started, anchored = memory[:, :1] > 0, sensed @ self.anchors
        last_action = xp.where(started, memory[:, 1 : 1 + count], anchored + self.first_lead)
        frame = xp.concatenate([self.features(sensed), last_action - anchored], axis=-1)
        earlier = xp.where(started, memory[:, 1 + count :], xp.concatenate([frame] * self.history, axis=-1))
        further = [*(readings[name] for name in self.commands), *(chain(sensed) for chain in self.chains)]
        if len(self.error_scales):
            errors = xp.concatenate([sensed, *further], axis=-1) @ self.errors
            further += [errors, xp.tanh(errors / self.error_scales)]
        if self.state_size:
            further.append(readings[WHOLE_STATE])
        return xp.concatenate([frame, earlier, last_action, *further], axis=-1)

    def remember(self, observation: Array, action: Array) -> Array:
        started = action[:, :1] @ np.zeros((1, 1)) + 1.0
        frames = observation[:, : self.history * self.frame_size]
        return action.__array_namespace__().concatenate([started, action, frames], axis=-1)

    def with_privileged(self, observation: np.ndarray, signals: Signals) -> np.ndarray:
        return np.hstack([observation, self.critic_features(np.hstack([signals[name] for name in self.critic_reads]))])

    def replayed(self, readings: Signals, action: np.ndarray, follows: np.ndarray) -> np.ndarray:
        """The observations along logged rows, with the logged actions in memory.

        `follows` tells whether each row directly follows the one before. Each pass carries the memory one row further.
        """
        memory = np.zeros((len(action), self.memory_size))
        for _ in range(self.history + 1):
            memory = np.roll(self.remember(self.observe(readings, memory), action), 1, axis=0)
            memory[~follows] = 0
        return self.observe(readings, memory)

    def acting_by(self, limits: ActionRange, relative: np.ndarray, leads: ActionRange) -> Onboard:
        """A network gives the action, or where `relative` its change from the last one. `leads` is its range."""
        anchors, first = np.zeros((self.size(), limits.size)), (1 + self.history) * self.frame_size
        anchors[first : first + limits.size] = np.diag(relative)
        return replace(self, actions=ActionRange(limits.low, limits.high, Servos(anchors, leads)))


def with_state_shown(problem: Problem) -> Problem:
    """For a teacher, whose student sees all that it does but the state."""
    observer, logs = problem.task.observer, problem.logs
    assert isinstance(observer, Onboard) and logs is not None
    steps, shown = logs.steps, observer.size()
    observed, next_observed = (
        np.hstack([seen[:, :shown], state, seen[:, shown:]], dtype=np.float32)
        for seen, state in ((steps.observation, steps.state), (steps.next_observation, steps.next_state))
    )
    # The teacher steps the simulator from the whole state, but its network is spared the hidden entries.
    size = problem.simulator.state_size
    view = View(tuple(range(shown + visible(problem.simulator).stop, shown + size)))
    task = replace(problem.task, observer=replace(observer, state_size=size), policy_view=view)
    return replace(problem, task=task, logs=Episodes(steps._replace(observed=observed, next_observed=next_observed)))
