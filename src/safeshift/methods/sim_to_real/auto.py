"""Auto: identify, imitate, improve, choose, forecast."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
from pydantic import NonNegativeFloat

from safeshift.core.journal import Journal
from safeshift.core.problem import Problem
from safeshift.core.protocols import Simulator
from safeshift.core.sensors import Sensors
from safeshift.identify.identification import Identification
from safeshift.identify.posterior import Posterior
from safeshift.methods.base import Trained
from safeshift.methods.sim_to_real.course import Course
from safeshift.methods.sim_to_real.forecast import Forecast
from safeshift.methods.sim_to_real.refinement import Refinement
from safeshift.methods.sim_to_real.trust_region import TrustRegion
from safeshift.models.discriminator import Discriminator
from safeshift.sims.worlds import Disturbed

FULL_TRUST_DRIFT = 0.05
"""The drift at which the trust region has its whole weight. Under it, the weight falls in proportion."""
PAIRS = 2
"""Of draws of the parameters, to train in and again to choose in."""


@dataclass(frozen=True)
class Auto(Identification, Refinement):
    """PPO-Lagrangian across all the robots that the logs allow."""

    noise_scale: NonNegativeFloat = 1.0
    """Training noise, as a multiple of the error that is left on held-out episodes."""
    discriminator: Discriminator = field(default_factory=Discriminator)
    trust_weight: NonNegativeFloat = 0.01
    """The bonus per unit of the discriminator's logit, where a step's reward is about 1."""
    forecast: Forecast = field(default_factory=Forecast)

    needs_states: ClassVar[bool] = False

    def train(self, problem: Problem, rng: np.random.Generator, journal: Journal) -> Trained:
        posterior = self.posterior(problem, rng, journal)
        problem = replace(problem, task=posterior.estimate.fitted_to(problem.task))
        course, decisions = self.course(problem, posterior, rng)
        trained = self.refine(problem, course, posterior.examples, rng, journal)
        journal.report("forecasting")
        evidence = trained.evidence | self.forecast.of(trained.controller, problem.task, posterior, rng)
        return Trained(trained.controller, evidence, posterior.estimate).explained(posterior.decisions + decisions)

    def course(self, problem: Problem, posterior: Posterior, rng: np.random.Generator) -> tuple[Course, list[str]]:
        members, noise, draws = posterior.members, posterior.noise, posterior.draws(PAIRS, rng)

        def world_of(draft: Simulator) -> Simulator:
            return Disturbed(posterior.worlds(members.training, draws, draft), self.noise_scale * noise.process, rng)

        judge = Disturbed(posterior.worlds(members.judging, posterior.draws(PAIRS, rng)), noise.process, rng)
        sensors = Sensors(noise.sensor, rng)
        course = Course(posterior.physics, world_of, judge, sensors, noise=self.noise_scale * noise.process)
        if not (weight := self.trust_weight * self.trust_share(posterior)):
            return course, []
        logged, view = posterior.split.usable(posterior.states.filtered).steps, problem.task.dynamics_view
        decision = f"Held the policy near the logs, with {weight / self.trust_weight:.0%} of the trust region's weight."
        return replace(course, trust_region=TrustRegion(self.discriminator, weight, logged, view, rng)), [decision]

    def trust_share(self, posterior: Posterior) -> float:
        """Physics holds away from the logs, and networks do not."""
        return posterior.uses_networks * min(posterior.drift / FULL_TRUST_DRIFT, 1)
