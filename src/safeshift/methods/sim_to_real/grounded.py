"""Grounded: train in a simulator that the logs have corrected, and stay where they support the correction."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from safeshift.core.problem import Problem
from safeshift.core.protocols import Simulator
from safeshift.core.sensors import Sensors
from safeshift.core.settings import Discount
from safeshift.core.task import Task
from safeshift.methods.base import Report, Trained
from safeshift.methods.sim_to_real.forecast import Forecast
from safeshift.methods.sim_to_real.refinement import Course, Refinement
from safeshift.methods.sim_to_real.split import Split
from safeshift.methods.sim_to_real.trust_region import TrustRegion
from safeshift.models.accuracy import drift, leftover_noise
from safeshift.models.discriminator import Discriminator
from safeshift.models.grounding import Correction, Grounding
from safeshift.sims.worlds import Disturbed, Worlds


def corrected(simulator: Simulator, corrections: Sequence[Correction]) -> Worlds:
    return Worlds([correct(simulator) for correct in corrections])


@dataclass(frozen=True)
class Grounded(Refinement):
    """PPO-Lagrangian in the simulator plus its learned error, held near the logs."""

    held_out_share: Discount = 0.1
    """Of the episodes: this share settles choices, and as many again are kept for the forecast."""
    grounding: Grounding = field(default_factory=Grounding)
    members: PositiveInt = 3
    """How many corrections to train in. One more helps to choose the checkpoint."""
    forecast_members: Annotated[int, Field(ge=2)] = 2
    noise_scale: NonNegativeFloat = 1.0
    """Training noise, as a multiple of the error that is left on held-out episodes."""
    discriminator: Discriminator = field(default_factory=Discriminator)
    trust_weight: NonNegativeFloat = 0.01
    """The bonus per unit of the discriminator's logit, where a step's reward is about 1."""
    forecast: Forecast = field(default_factory=Forecast)

    def train(self, problem: Problem, rng: np.random.Generator, report: Report) -> Trained:
        split = Split.of(problem.logs, self.held_out_share, rng)
        corrections, decision = self.correct(problem.task, problem.simulator, split, rng, report)
        trained = self.learn(problem.task, problem.simulator, corrections, self.trust_weight, split, rng, report)
        return trained.explained([decision])

    def correct(
        self, task: Task, simulator: Simulator, split: Split, rng: np.random.Generator, report: Report
    ) -> tuple[list[Correction], str]:
        """The members to train in, the judge, the members for the forecast, and what they achieved."""
        report("learning the simulator's error", None)
        count = self.members + 1 + self.forecast_members
        steps, held_out = split.usable.steps, split.checking_rows
        corrections = self.grounding.fit(simulator, steps, held_out, task.dynamics_ignore, count, rng)
        before, after = (drift(each, split.checking) for each in (simulator, corrected(simulator, corrections)))
        return corrections, f"Learned the simulator's error: held-out drift went from {before:.1%} to {after:.1%}."

    def learn(
        self,
        task: Task,
        simulator: Simulator,
        corrections: Sequence[Correction],
        trust_weight: float,
        split: Split,
        rng: np.random.Generator,
        report: Report,
    ) -> Trained:
        training, forecasting = corrections[: self.members], corrections[-self.forecast_members :]
        noise, logs = leftover_noise(corrected(simulator, training), split.checking), split.usable

        def world_of(simulator: Simulator) -> Simulator:
            return Disturbed(corrected(simulator, training), self.noise_scale * noise.process, rng)

        # A policy can learn its members' flaws, so half of its trials are in one that it never saw.
        judges = [*corrections[:1], *corrections[self.members : self.members + 1]]
        judge = Disturbed(corrected(simulator, judges), noise.process, rng)
        course = partial(Course, simulator, world_of, judge, Sensors(noise.sensor, rng))
        if trust_weight:
            trust_region = TrustRegion(self.discriminator, trust_weight, logs.steps, task.dynamics_ignore, rng)
            course = partial(course, bonus=trust_region.bonus)
        controller, evidence = self.refine(task, course(), logs, rng, report)

        report("forecasting", None)
        worlds = corrected(simulator, forecasting).simulators
        forecast = self.forecast.of(controller, task, worlds, split.reserved, logs.costs.max(), rng)
        return Trained(controller, {**evidence, "forecast": forecast})
