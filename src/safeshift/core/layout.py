"""What the entries of a state and of an action stand for."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Layout:
    groups: Mapping[str, int]
    """The parts in order, with their sizes: qpos, qvel and act, or just state. Those of a logged row are signals."""
    names: tuple[str, ...]
    """For each entry of the state."""
    actuators: tuple[str, ...]
    period: float | None = None
    """Seconds per step. Without it, each row of a log is a step."""
    rates: Mapping[int, int] = field(default_factory=dict)
    """For a position's entry, that of its velocity."""
    hinges: Mapping[int, tuple[float, float] | None] = field(default_factory=dict)
    """For an angle's entry, its joint's range. An angle with none may wrap."""
    quaternions: Mapping[int, int | None] = field(default_factory=dict)
    """For a quaternion's first entry, that of its angular velocity."""
    joints: tuple[str, ...] = ()
    """The names of the hinges and slides."""
    driven: tuple[str, ...] = ()
    """That of the joint of each actuator that drives one."""
    held: tuple[int, ...] = ()
    """The entries of a logged row that are commands. They may jump, and stay as they are between rows."""

    @staticmethod
    def plain(state_size: int, action_size: int) -> Layout:
        return Layout({"state": state_size}, numbered("state", state_size), numbered("action", action_size))

    @property
    def free_hinges(self) -> tuple[int, ...]:
        return tuple(entry for entry, limits in self.hinges.items() if limits is None)

    @property
    def velocities(self) -> range:
        """The entries that one-step errors are measured on: qvel, or else all."""
        first = self.groups.get("qpos", 0)
        return range(first, first + self.groups.get("qvel", len(self.names)))


def numbered(stem: str, count: int) -> tuple[str, ...]:
    return tuple(f"{stem}_{index}" for index in range(count))
