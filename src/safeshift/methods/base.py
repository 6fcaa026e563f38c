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


class Method(Protocol):
    """A frozen dataclass, which is also the method's config."""

    @property
    def needs_logs(self) -> bool: ...

    def train(self, problem: Problem, rng: np.random.Generator, report: Report) -> Trained: ...
