"""The deployed controller of a problem with sensors or commands."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from safeshift.control.observation import Onboard
from safeshift.core.commands import Command
from safeshift.core.errors import InputError
from safeshift.core.protocols import Array, Controller, as_numbers

ROUNDING = 1e-6
"""Of a command's range, since it may have passed through single precision."""


class Policy(Controller, Protocol):
    def answer(self, observation: Array) -> Array:
        """As `act`, for a batch and unchecked."""
        ...


@dataclass(eq=False)
class OnboardController:
    """`initial` and `step` are pure. `reset` and `act` keep the memory for the caller."""

    observer: Onboard
    policy: Policy
    commands: tuple[Command, ...]
    _memory: np.ndarray | None = field(default=None, init=False, repr=False)
    _warned: set[str] = field(default_factory=set, init=False, repr=False)

    @property
    def inputs(self) -> dict[str, int]:
        """The size of each signal that `act` takes."""
        return self.observer.inputs

    def initial(self, batch: int = 1) -> np.ndarray:
        return np.zeros((batch, self.observer.memory_size))

    def step(self, readings: Mapping[str, Array], memory: Array) -> tuple[Array, Array]:
        """The action and the next memory. Each array is (batch, size)."""
        observation = self.observer.observe(readings, memory)
        action = self.policy.answer(observation)
        return action, self.observer.remember(observation, action)

    def reset(self) -> None:
        """At the start of each episode."""
        self._memory = None

    def act(self, readings: Mapping[str, Any]) -> np.ndarray:
        """Each reading and command is (size,) or (batch, size). The first call after `reset` sets the batch size."""
        given = self._checked(readings)
        batches = {name: len(values) for name, values in given.items() if values.ndim == 2}
        batch = max(batches.values(), default=1) if self._memory is None else len(self._memory)
        for name, rows in (batches or {next(iter(given)): 1}).items():
            if rows != batch:
                remedy = "" if self._memory is None else "; call reset() to begin with another batch size"
                raise InputError(f"{name!r} has a batch of {rows}, but the controller's is {batch}{remedy}")
        self._warn_of_commands(given)
        given = {name: np.broadcast_to(values, (batch, values.shape[-1])) for name, values in given.items()}
        action, self._memory = self.step(given, self.initial(batch) if self._memory is None else self._memory)
        return action if batches else action[0]

    def _checked(self, readings: Mapping[str, Any]) -> dict[str, np.ndarray]:
        valid = ", ".join(f"{name} ({size})" for name, size in self.inputs.items())
        if not isinstance(readings, Mapping):
            raise InputError(f"this controller takes a dict of signals, not a {type(readings).__name__}: {valid}")
        given = {}
        for name, size in self.inputs.items():
            if name not in readings:
                raise InputError(f"the signal {name!r} is missing; this controller takes {valid}")
            given[name] = values = np.atleast_1d(as_numbers(repr(name), readings[name]))
            if values.ndim > 2 or values.shape[-1] != size:
                raise InputError(
                    f"{name!r} has shape {values.shape}, expected ({size},) or (batch, {size}); "
                    f"this controller takes {valid}"
                )
            if not np.isfinite(values).all():
                raise InputError(f"entry {np.argwhere(~np.isfinite(values))[0].tolist()} of {name!r} is not finite")
        return given

    def _warn_of_commands(self, given: Mapping[str, np.ndarray]) -> None:
        for command in self.commands:
            values, slack = given[command.name], ROUNDING * (np.abs(command.low) + np.abs(command.high))
            outside = (values < command.low - slack) | (values > command.high + slack)
            if command.name not in self._warned and outside.any():
                self._warned.add(command.name)
                logging.getLogger(__name__).warning(
                    "safeshift: warning: the command %r is %s, outside its trained range of %s to %s",
                    command.name,
                    np.atleast_2d(values)[np.atleast_2d(outside).any(axis=1)][0].tolist(),
                    command.low.tolist(),
                    command.high.tolist(),
                )


Deployed = Controller | OnboardController


def policy_of(controller: Deployed) -> Controller:
    """The part that acts on observations. A rollout keeps the memory itself."""
    return controller.policy if isinstance(controller, OnboardController) else controller
