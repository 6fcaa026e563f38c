"""Simulators built from others, to stand for what is not known about the real system."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from safeshift.core.delay import applied, blend_weights, lag_weights_of
from safeshift.core.hidden import hidden_size
from safeshift.core.protocols import ActionRange, Simulator, Step, for_rows


@dataclass(frozen=True, eq=False)
class Wrapper:
    """A simulator with the states and actions of another."""

    simulator: Simulator

    @property
    def state_size(self) -> int:
        return self.simulator.state_size

    @property
    def hidden_size(self) -> int:
        return hidden_size(self.simulator)

    @property
    def actions(self) -> ActionRange:
        return self.simulator.actions

    @property
    def lag_weights(self) -> np.ndarray:
        return lag_weights_of(self.simulator)

    def for_rows(self, rows: np.ndarray, batch: int) -> Simulator:
        return replace(self, simulator=for_rows(self.simulator, rows, batch))

    def step(self, state: np.ndarray, action: np.ndarray) -> Step:
        return self.simulator.step(state, action)

    def read(self, names: Collection[str], state: np.ndarray, action: np.ndarray) -> dict[str, np.ndarray]:
        return self.simulator.read(names, state, action)


@dataclass(frozen=True, eq=False)
class Delayed(Wrapper):
    """For a simulator that takes one action for a whole period. A part of a period blends two actions."""

    periods: float

    @property
    def lag_weights(self) -> np.ndarray:
        return blend_weights(self.periods)

    def step(self, state: np.ndarray, action: np.ndarray) -> Step:
        return self.simulator.step(state, applied(self, action))

    def read(self, names: Collection[str], state: np.ndarray, action: np.ndarray) -> dict[str, np.ndarray]:
        return self.simulator.read(names, state, applied(self, action))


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

    @property
    def lag_weights(self) -> np.ndarray:
        return max(map(lag_weights_of, (self.simulator, self.other)), key=len)

    def for_rows(self, rows: np.ndarray, batch: int) -> Simulator:
        return replace(self, simulator=for_rows(self.simulator, rows, batch), other=for_rows(self.other, rows, batch))

    def step(self, state: np.ndarray, action: np.ndarray) -> Step:
        next_state, diverged = self.simulator.step(state, action)
        noise = self.scale * (self.other.step(state, action).next_state - next_state)
        return Step(next_state + ~diverged[:, None] * noise * self.rng.standard_normal((len(state), 1)), diverged)


@dataclass(frozen=True, eq=False)
class Worlds:
    """Gives each simulator an equal block of the batch. A caller that drops rows goes on with `for_rows`."""

    simulators: Sequence[Simulator]

    @property
    def state_size(self) -> int:
        return self.simulators[0].state_size

    @property
    def hidden_size(self) -> int:
        return hidden_size(self.simulators[0])

    @property
    def actions(self) -> ActionRange:
        return self.simulators[0].actions

    @property
    def lag_weights(self) -> np.ndarray:
        return max(map(lag_weights_of, self.simulators), key=len)

    def for_rows(self, rows: np.ndarray, batch: int) -> Simulator:
        cuts = self._cuts(batch)
        simulators = [
            for_rows(simulator, rows[(first <= rows) & (rows < end)] - first, end - first)
            for simulator, (first, end) in zip(self.simulators, pairwise(cuts), strict=True)
        ]
        return _UnevenWorlds(simulators, np.searchsorted(rows, cuts))

    def step(self, state: np.ndarray, action: np.ndarray, *forces: np.ndarray) -> Step:
        """`forces` are for simulators that take one."""
        inputs = state, action, *forces
        steps = [simulator.step(*(x[rows] for x in inputs)) for simulator, rows in self._blocks(len(state))]
        return Step(*map(np.concatenate, zip(*steps, strict=True)))

    def read(
        self, names: Collection[str], state: np.ndarray, action: np.ndarray, *forces: np.ndarray
    ) -> dict[str, np.ndarray]:
        inputs = state, action, *forces
        parts = [simulator.read(names, *(x[rows] for x in inputs)) for simulator, rows in self._blocks(len(state))]
        return {name: np.concatenate([part[name] for part in parts]) for name in names}

    def _blocks(self, batch: int) -> Iterator[tuple[Simulator, slice]]:
        for simulator, (first, end) in zip(self.simulators, pairwise(self._cuts(batch)), strict=True):
            if end > first:
                yield simulator, slice(first, end)

    def _cuts(self, batch: int) -> np.ndarray:
        """Where each block begins, and where the last ends."""
        return np.arange(len(self.simulators) + 1) * batch // len(self.simulators)


@dataclass(frozen=True, eq=False)
class _UnevenWorlds(Worlds):
    cuts: np.ndarray

    def _cuts(self, batch: int) -> np.ndarray:
        return self.cuts
