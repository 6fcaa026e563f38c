"""Calibrated: fit the model's physical parameters to the logs, then train in it as if it were right."""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from safeshift.core.journal import Journal
from safeshift.core.problem import Problem
from safeshift.core.protocols import Simulator
from safeshift.core.sensors import Sensors
from safeshift.core.settings import Discount
from safeshift.methods.base import Trained
from safeshift.methods.sim_to_real.course import Course
from safeshift.methods.sim_to_real.refinement import Refinement
from safeshift.methods.sim_to_real.split import Split
from safeshift.models.accuracy import drift
from safeshift.models.estimate import Estimate
from safeshift.models.force import ForcedSimulator
from safeshift.models.joint_force import JointForce
from safeshift.identify.fitting import ParameterFit as Calibration
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.parameters import Parameter, changed, described


class Calibrating(NamedTuple):
    """A simulator, the changes that are kept so far, and what was decided on the way."""

    original: Simulator
    changes: dict[Parameter, float]
    decisions: list[str]

    @property
    def simulator(self) -> Simulator:
        return changed(self.original, self.changes) if isinstance(self.original, MujocoSimulator) else self.original

    def further(
        self,
        calibration: Calibration,
        split: Split,
        least_cut: float,
        rng: np.random.Generator,
        journal: Journal,
        curves: JointForce | None = None,
    ) -> Calibrating:
        """Keeps a new fit if it cuts held-out drift by more than the share `least_cut`, while `curves` act."""
        original, context = self.original, "" if curves is None else " beside the joints' own forces"
        if not isinstance(original, MujocoSimulator):
            return self._noting("Did not calibrate: only an MJCF model has parameters to fit.")
        fit = partial(calibration.fit, original, split.fitting.steps, rng, self.changes, curves)
        changes = dict(journal.once(rng, lambda: tuple(fit().items())))
        if changes == self.changes:
            return self._noting(f"Did not calibrate{context}: no physical parameter explains the error.")
        models = [changed(original, each) for each in (self.changes, changes)]
        before, after = (drift(m if curves is None else ForcedSimulator(m, curves), split.checking) for m in models)
        names, effect = described(changes), f"held-out drift from {before:.1%} to {after:.1%}"
        if after < (1 - least_cut) * before:
            return self._replace(changes=changes)._noting(f"Calibrated{context} ({names}), which cut {effect}.")
        return self._noting(f"Did not calibrate{context}: the best fit ({names}) only took {effect}.")

    def _noting(self, decision: str) -> Calibrating:
        return self._replace(decisions=[*self.decisions, decision])


@dataclass(frozen=True)
class Calibrated(Refinement):
    """PPO-Lagrangian in the simulator with its physical parameters fitted to the logs."""

    held_out_share: Discount = 0.1
    calibration: Calibration = field(default_factory=Calibration)

    def train(self, problem: Problem, rng: np.random.Generator, journal: Journal) -> Trained:
        split = Split.of(problem.logs, self.held_out_share, rng)
        journal.report("calibrating")
        fit = Calibrating(problem.simulator, {}, []).further(
            self.calibration.for_task(problem.task), split, 0, rng, journal
        )
        simulator = fit.simulator
        course = Course(simulator, lambda draft: draft, simulator, Sensors(np.zeros(simulator.state_size), rng))
        trained = self.refine(problem, course, split.to_imitate, rng, journal)
        estimate = Estimate(simulator, np.zeros(simulator.state_size), split.reserved)
        return trained._replace(estimate=estimate).explained(fit.decisions)
