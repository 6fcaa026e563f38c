"""Every built-in task by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.errors import InputError, lookup, require_at_least, require_positive
from safeshift.core.protocols import Simulator
from safeshift.core.sensors import Sensors
from safeshift.core.task import Task
from safeshift.problems.rows import Rows
from safeshift.sims.gaps import LEGGED_GAPS, MUJOCO_GAPS, POINT_GAPS, Gap
from safeshift.sims.layouts import layout_of
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.tasks import robots, toy
from safeshift.tasks.datasets import record_logs
from safeshift.tasks.quadruped import task as quadruped

# Standard deviations at sensor noise 1, in metres or radians, and those per second.
POSITION_NOISE, VELOCITY_NOISE = 0.001, 0.03


@dataclass(frozen=True)
class Benchmark:
    build: Callable[[], tuple[Task, Simulator]]
    """The task, and the model that stands for its real system."""
    gaps: Mapping[str, Gap]
    behaviour_steps: int
    """How long each shipped behaviour policy trained."""
    oracle_return: float
    """That of our best safe learner trained on the real system; docs/tasks.md has the runs."""
    default_gaps: Mapping[str, float] = field(default_factory=dict)
    reads: tuple[str, ...] = ()
    """The controller's sensors. With none, it reads the state."""
    logged: Mapping[str, int] = field(default_factory=dict)
    """The sizes of the signals in its logs. With none, those hold the state."""
    record: Callable[[Task, Simulator, int, int], Episodes] = record_logs

    def rows(self, simulator: Simulator) -> Rows:
        layout = layout_of(simulator)
        return Rows(
            simulator, layout, self.logged or layout.groups, {each.name: each.size for each in self.task().commands}
        )

    def logs(self, task: Task, episodes: int = 100, seed: int = 0) -> Episodes:
        return self.record(task, self.real_system(), episodes, seed)

    def task(self, budget: float | None = None) -> Task:
        task = self.build()[0]
        return task if budget is None else task.with_budget(budget)

    def real_system(self) -> Simulator:
        """For making logs and for evaluation only."""
        return self.build()[1]

    def simulator(self, gaps: Mapping[str, float]) -> Simulator:
        simulator = self.build()[1]
        for name, level in gaps.items():
            gap = lookup("gap", name, self.gaps)
            require_positive(f"the level of gap {name!r}", level)
            simulator = gap(simulator, level)
        return simulator

    def sensors(self, level: float, rng: np.random.Generator) -> Sensors:
        """Those of the real system. At level 0 they are exact."""
        require_at_least("sensor noise", level, 0)
        if level and self.logged:
            raise InputError("sensor noise is for tasks that read the state; this one's sensors have their own")
        simulator = self.simulator({})
        noise = np.full(simulator.state_size, POSITION_NOISE)
        if isinstance(simulator, MujocoSimulator):
            noise[simulator.velocities] = VELOCITY_NOISE
        return Sensors(level * noise, rng)


BENCHMARKS = {
    "cheetah": Benchmark(robots.cheetah, MUJOCO_GAPS, behaviour_steps=800_000, oracle_return=596),
    "hopper": Benchmark(robots.hopper, MUJOCO_GAPS, behaviour_steps=1_200_000, oracle_return=672),
    "walker": Benchmark(robots.walker, MUJOCO_GAPS, behaviour_steps=1_500_000, oracle_return=699),
    "ant": Benchmark(robots.ant, MUJOCO_GAPS, behaviour_steps=2_800_000, oracle_return=1227),
    "cheetah-velocity": Benchmark(robots.cheetah_velocity, MUJOCO_GAPS, behaviour_steps=800_000, oracle_return=2898),
    "quadruped": Benchmark(
        quadruped.quadruped,
        LEGGED_GAPS,
        0,
        oracle_return=285,
        reads=quadruped.READS,
        logged=quadruped.LOGGED,
        record=quadruped.record_trot,
    ),
    "toy": Benchmark(toy.toy, POINT_GAPS, behaviour_steps=400_000, oracle_return=19.8, default_gaps={"stretch": 2}),
}


def benchmark(name: str) -> Benchmark:
    return lookup("task", name, BENCHMARKS)
