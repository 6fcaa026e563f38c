"""What a method takes the real system to be, and the cheapest way to train in that."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from safeshift.core.episodes import Transitions
from safeshift.core.journal import Remembering
from safeshift.core.protocols import Simulator
from safeshift.core.sensors import Sensors
from safeshift.learners.on_policy import Tutor
from safeshift.methods.sim_to_real.trust_region import TrustRegion
from safeshift.sims.drafts import drafts_of
from safeshift.sims.mujoco import MujocoSimulator

DRAFT_ROWS = 1000
HIDDEN_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Course:
    simulator: Simulator
    world_of: Callable[[Simulator], Simulator]
    """Builds the world to train in from the simulator, or from a draft of it."""
    judge: Simulator
    """Where policies are tried."""
    sensors: Sensors
    relabel: Callable[[Simulator, Transitions], Transitions] = lambda world, step: step
    trust_region: TrustRegion | None = None
    noise: np.ndarray | float = 0.0
    """What the worlds add to each step."""

    def close_drafts(
        self, logged: Transitions, tolerance: float, rng: np.random.Generator
    ) -> list[tuple[MujocoSimulator, bool]]:
        """Those whose steps are off by at most the share `tolerance` of a usual step, cheapest first.

        With each comes whether its error is lost in that of the model itself.
        """
        steps = logged.select(rng.permutation(len(logged.state))[:DRAFT_ROWS])
        exact = self.simulator.step(steps.state, steps.action).next_state
        usual_change, close = steps._replace(next_state=exact).usual_change(), []
        for draft in drafts_of(self.simulator):
            errors = draft.step(steps.state, steps.action).next_state - exact, self.noise + 0 * exact
            own, noise = (np.sqrt(np.mean((error / usual_change)[:, draft.velocities] ** 2)) for error in errors)
            close += [(draft, bool(own < HIDDEN_SHARE * noise))] * bool(own <= tolerance)
        return close


@dataclass
class Coach(Tutor):
    """Runs a course, in `rough_world` for the first `draft_share` of training."""

    course: Course
    world: Simulator
    rough_world: Simulator
    draft_share: float

    @property
    def parts(self) -> tuple[Remembering, ...]:
        return () if self.course.trust_region is None else (self.course.trust_region,)

    def simulator(self, usual: Simulator, fraction: float) -> Simulator:
        self._world = self.rough_world if fraction < self.draft_share else usual
        return self._world

    def relabel(self, step: Transitions) -> Transitions:
        return self.course.relabel(self._world, step)

    def bonus(self, steps: Transitions) -> np.ndarray | float:
        return 0.0 if self.course.trust_region is None else self.course.trust_region.bonus(steps)
