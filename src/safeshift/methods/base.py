"""What every method offers."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from safeshift.core.problem import Problem
from safeshift.core.protocols import Controller
from safeshift.learners.progress import Snapshot

Report = Callable[[str, Snapshot | None], None]
"""Told the stage that is running, and during learning the latest snapshot."""


class Trained(NamedTuple):
    controller: Controller
    evidence: dict[str, Any]
    """What the method saw in the simulator and the logs, as JSON values. None of it measures the real system."""

    def explained(self, decisions: list[str]) -> "Trained":
        """With these sentences before any that the evidence holds."""
        return self._replace(evidence=self.evidence | {"decisions": decisions + self.evidence.get("decisions", [])})


class Method(Protocol):
    """A frozen dataclass, which is also the method's config."""

    @property
    def least_episodes(self) -> int:
        """How many logged episodes it needs. With 0, it takes none."""
        ...

    @property
    def needs_mjcf(self) -> bool: ...

    def train(self, problem: Problem, rng: np.random.Generator, report: Report) -> Trained: ...
