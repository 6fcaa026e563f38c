"""All that a method may use."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import Controller, Simulator
from safeshift.core.task import Task


@dataclass(frozen=True)
class Problem:
    """A task, a simulator and logs of the real system. The real system itself is absent by design."""

    task: Task
    simulator: Simulator
    logs: Episodes | None = None
    earlier: Controller | None = None
    """That of an earlier round, to be refined."""
    whole_states: bool = True
    """Whether the logs show them. If not, what their states hold beyond the readings is made up."""
    sensors: Mapping[str, int] = field(default_factory=dict)
    """The sizes of the signals in the logs' readings. With none, the readings are the states."""
    total_mass: float | None = None
    """The robot's, on scales."""
