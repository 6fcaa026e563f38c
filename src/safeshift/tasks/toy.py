"""DASaR's toy task (its appendix E.1): a point that must climb over a hazard to reach its goal."""

import numpy as np

from safeshift.core.limits import Cost
from safeshift.core.task import Task
from safeshift.core.views import View
from safeshift.sims.point import PointSimulator

GOAL = np.array([20.0, 0.0])
HAZARD_TOP = 6.0


def in_hazard(position: np.ndarray) -> np.ndarray:
    """A trapezoid around x = 10 that widens downward. Its near side is too steep to climb at full speed."""
    x, y = position[..., 0], position[..., 1]
    return (y < HAZARD_TOP) & (y > -12) & (np.abs(x - 10) < 8 - 0.4 * y)


def toy() -> tuple[Task, PointSimulator]:
    """Move a point around a hazard to its goal."""

    def distance(position: np.ndarray) -> np.ndarray:
        return np.linalg.norm(position - GOAL, axis=1)

    task = Task(
        name="toy",
        reward=lambda state, action, next_state: distance(state) - distance(next_state),
        limits=(Cost(lambda state, action, next_state: in_hazard(next_state), budget=0.5),),
        start=lambda rng, count: rng.uniform(-0.3, 0.3, (count, 2)),
        horizon=30,
        dynamics_view=View((0, 1)),
    )
    return task, PointSimulator(np.ones(2))
