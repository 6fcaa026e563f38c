"""Simulators built from others, to stand for what is not known about the real system."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from safeshift.core.protocols import ActionRange, Simulator, Step


@dataclass(frozen=True, eq=False)
class Wrapper:
    """A simulator with the states and actions of another."""

    simulator: Simulator

    @property
    def state_size(self) -> int:
        return self.simulator.state_size

    @property
    def actions(self) -> ActionRange:
        return self.simulator.actions


@dataclass(frozen=True, eq=False)
class Disturbed(Wrapper):
    """Adds Gaussian noise to every next state."""

    noise: np.ndarray
    rng: np.random.Generator

    def step(self, state: np.ndarray, action: np.ndarray) -> Step:
        next_state, diverged = self.simulator.step(state, action)
        return Step(next_state + ~diverged[:, None] * self.noise * self.rng.standard_normal(state.shape), diverged)


@dataclass(frozen=True, eq=False)
class Doubted(Wrapper):
    """Adds a Gaussian multiple of `scale` times the way to another simulator's next state."""

    other: Simulator
    scale: np.ndarray
    rng: np.random.Generator

    def step(self, state: np.ndarray, action: np.ndarray) -> Step:
        next_state, diverged = self.simulator.step(state, action)
        noise = self.scale * (self.other.step(state, action).next_state - next_state)
        return Step(next_state + ~diverged[:, None] * noise * self.rng.standard_normal((len(state), 1)), diverged)


@dataclass(frozen=True, eq=False)
class Worlds:
    """Gives each simulator an equal block of the batch, so a parallel episode stays in one world."""

    simulators: Sequence[Simulator]

    @property
    def state_size(self) -> int:
        return self.simulators[0].state_size

    @property
    def actions(self) -> ActionRange:
        return self.simulators[0].actions

    def step(self, state: np.ndarray, action: np.ndarray) -> Step:
        cuts = np.arange(len(self.simulators) + 1) * len(state) // len(self.simulators)
        steps = [
            simulator.step(state[first:end], action[first:end])
            for simulator, first, end in zip(self.simulators, cuts, cuts[1:], strict=False)
            if end > first
        ]
        return Step(*map(np.concatenate, zip(*steps, strict=True)))
