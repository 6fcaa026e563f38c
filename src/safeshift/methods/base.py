"""What every method offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from safeshift.core.journal import Journal
from safeshift.core.problem import Problem
from safeshift.core.protocols import Controller
from safeshift.methods.controllers import PolicyController
from safeshift.models.estimate import Estimate


class Trained(NamedTuple):
    controller: Controller
    evidence: dict[str, Any]
    """What the method saw in the simulator and the logs, as JSON values. None of it measures the real system."""
    estimate: Estimate | None = None
    distilled: PolicyController | None = None
    """One network in place of a controller that is more than that."""
    candidates: Sequence[tuple[int, Controller]] = ()
    """Those that it was chosen among, each with the steps that it had trained for."""

    def explained(self, decisions: list[str]) -> Trained:
        """With these sentences before any that the evidence holds."""
        return self._replace(evidence=self.evidence | {"decisions": decisions + self.evidence.get("decisions", [])})


class Method(ABC):
    """Each is a frozen dataclass, which is also its config."""

    uses_logs: ClassVar[bool] = True
    needs_states: ClassVar[bool] = True
    """Whether it steps the simulator from the states in its logs, which are then estimated if need be."""
    one_limit: ClassVar[bool] = False
    """Whether it can keep no more than one."""
    needs_mjcf: ClassVar[bool] = False

    @abstractmethod
    def train(self, problem: Problem, rng: np.random.Generator, journal: Journal) -> Trained: ...
