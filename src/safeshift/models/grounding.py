"""An ensemble of corrections to a simulator, each learned from the logs: first a force, then the state."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from pydantic import PositiveInt

from safeshift.core.episodes import Transitions
from safeshift.core.protocols import Simulator
from safeshift.core.views import PLAIN, View
from safeshift.models.force import Force, ForcedSimulator, ForceFit
from safeshift.models.joint_force import JointForce
from safeshift.models.regression import Regression, Regressor, thinned
from safeshift.models.residual import CorrectedSimulator, fit_residual
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.worlds import Worlds


@dataclass(frozen=True, eq=False)
class Correction:
    """Wraps the simulator that it was fitted to, or a draft of that."""

    force: Force | JointForce | None
    residual: Regressor | None
    view: View = PLAIN

    def __call__(self, simulator: Simulator) -> Simulator:
        if self.force is not None:
            assert isinstance(simulator, MujocoSimulator | Worlds)
            simulator = ForcedSimulator(simulator, self.force)
        return simulator if self.residual is None else CorrectedSimulator(simulator, self.residual, self.view)

    def without_networks(self) -> Correction:
        return Correction(self.force.joints if isinstance(self.force, Force) else self.force, None)


NO_CORRECTION = Correction(None, None)


@dataclass(frozen=True)
class Grounding:
    force: ForceFit = field(default_factory=ForceFit)
    """Only a MuJoCo model can take a force."""
    residual: Regression = field(
        default_factory=partial(Regression, members=1, max_updates=3000, outlier_threshold=0.1)
    )
    most_steps: PositiveInt = 40_000
    """Longer logs are thinned to this."""

    def fit_joints(self, simulator: Simulator, steps: Transitions, rng: np.random.Generator) -> Correction:
        """The joints' own forces alone, which take a few seconds."""
        if not (isinstance(simulator, MujocoSimulator) and self.force.rounds):
            return NO_CORRECTION
        return Correction(self.force.joint_curves(simulator, steps, rng), None)

    def fit(
        self,
        simulator: Simulator,
        steps: Transitions,
        held_out: np.ndarray,
        view: View,
        members: int,
        rng: np.random.Generator,
    ) -> list[Correction]:
        """The rows in the mask `held_out` only tell when to stop."""
        kept = np.sort(thinned(held_out, self.most_steps, rng))
        steps, held_out = steps.select(kept), held_out[kept]
        forces: list[Force | None] = [None] * members
        if isinstance(simulator, MujocoSimulator) and self.force.rounds:
            forces = [*self.force.fit(simulator, steps, held_out, view, members, rng)]
        corrections = [Correction(force, None, view) for force in forces]
        return [
            replace(c, residual=fit_residual(c(simulator), steps, held_out, view, self.residual, rng).regressor)
            for c in corrections
        ]
