"""Calibrated: fit the model's physical parameters to the logs, then train in it as if it were right."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from safeshift.core.journal import Journal
from safeshift.core.problem import Problem
from safeshift.core.sensors import Sensors
from safeshift.core.settings import Discount
from safeshift.identify.fitting import ParameterFit
from safeshift.identify.identification import Identification
from safeshift.methods.base import Trained
from safeshift.methods.sim_to_real.course import Course
from safeshift.methods.sim_to_real.refinement import Refinement
from safeshift.models.estimate import Estimate


@dataclass(frozen=True)
class Calibrated(Refinement):
    """PPO-Lagrangian in the simulator with its physical parameters fitted to the logs."""

    held_out_share: Discount = 0.1
    calibration: ParameterFit = field(default_factory=ParameterFit)

    needs_states: ClassVar[bool] = False

    def train(self, problem: Problem, rng: np.random.Generator, journal: Journal) -> Trained:
        posterior = Identification(self.held_out_share, self.calibration).physical(problem, rng, journal)
        simulator, no_noise = posterior.physics, np.zeros(problem.simulator.state_size)
        course = Course(simulator, lambda draft: draft, simulator, Sensors(no_noise, rng))
        trained = self.refine(problem, course, posterior.examples, rng, journal)
        estimate = Estimate(simulator, no_noise, posterior.reserved)
        return trained._replace(estimate=estimate).explained(posterior.decisions)
