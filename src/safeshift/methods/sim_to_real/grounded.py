"""Grounded: train in a simulator that the logs have corrected, and stay where they support the correction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from safeshift.core.episodes import Episodes
from safeshift.core.journal import Journal
from safeshift.core.problem import Problem
from safeshift.core.protocols import Simulator
from safeshift.core.sensors import Sensors
from safeshift.core.settings import Discount, Share
from safeshift.core.task import Task
from safeshift.methods.base import Trained
from safeshift.methods.sim_to_real.course import Course
from safeshift.methods.sim_to_real.forecast import Forecast
from safeshift.methods.sim_to_real.refinement import Refinement
from safeshift.methods.sim_to_real.split import Split
from safeshift.methods.sim_to_real.trust_region import TrustRegion
from safeshift.models.accuracy import drift, leftover_noise
from safeshift.models.discriminator import Discriminator
from safeshift.models.estimate import Estimate
from safeshift.models.force_limit import open_force_limits
from safeshift.models.grounding import NO_CORRECTION, Correction, Grounding
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.parameters import FORCE_LIMIT, Parameter, changed, latin_hypercube, parameters_of
from safeshift.sims.worlds import Disturbed, Worlds

Variants = Sequence[Mapping[Parameter, float]]
VARIANTS = 4
LEAST_DOUBT, LARGEST_DOUBT = 0.02, 0.12
FILTER_PASSES = 2
"""Filtering the logs gives a better model, which filters them better."""


class Members(NamedTuple):
    """The corrections for each use."""

    training: Sequence[Correction]
    judging: Sequence[Correction]
    """A policy can learn its members' flaws, so half of its trials are in one that it never saw."""
    forecasting: Sequence[Correction]


class Grounds(NamedTuple):
    """All that is learned from the logs before any policy is."""

    simulator: Simulator
    members: Members
    trust_weight: float
    split: Split
    decisions: list[str]


def corrected(simulator: Simulator, corrections: Sequence[Correction], variants: Variants = ()) -> Worlds:
    pairs = zip(cycle(corrections), variants or [{}] * len(corrections))
    return Worlds([correct(_varied(simulator, changes)) for correct, changes in pairs])


def _varied(simulator: Simulator, changes: Mapping[Parameter, float]) -> Simulator:
    return changed(simulator, changes) if isinstance(simulator, MujocoSimulator) else simulator


def _across(limits: tuple[float, float], variants: Variants) -> Variants:
    levels = np.linspace(*limits, VARIANTS).tolist()
    return [{**changes, FORCE_LIMIT: level} for changes, level in zip(cycle(variants or [{}]), levels)]


def _chance_cut(checking: Episodes) -> float:
    """The share of drift by which so few held-out steps can flatter a fit."""
    count = len(checking.steps.state)
    # Successive steps are alike, so a hundred or fewer are only a handful of trials.
    return min(max(2.5 / np.sqrt(count), 40 / count), 0.5)


@dataclass(frozen=True)
class Grounded(Refinement):
    """PPO-Lagrangian in the simulator plus its learned error, held near the logs."""

    held_out_share: Discount = 0.1
    """Of the episodes: this share settles choices, and as many again are kept for the forecast."""
    grounding: Grounding = field(default_factory=Grounding)
    members: PositiveInt = 3
    """How many corrections to train in. One more helps to choose the checkpoint."""
    forecast_members: Annotated[int, Field(ge=2)] = 2
    least_network_cut: Share = 0.1
    """The share of drift that the networks must remove. If they remove less, they have mostly fitted noise."""
    doubt_scale: NonNegativeFloat = 1.5
    """On short logs, masses and motors vary by this multiple of the drift that is left."""
    noise_scale: NonNegativeFloat = 1.0
    """Training noise, as a multiple of the error that is left on held-out episodes."""
    discriminator: Discriminator = field(default_factory=Discriminator)
    trust_weight: NonNegativeFloat = 0.01
    """The bonus per unit of the discriminator's logit, where a step's reward is about 1."""
    forecast: Forecast = field(default_factory=Forecast)

    def train(self, problem: Problem, rng: np.random.Generator, journal: Journal) -> Trained:
        grounds = self.ground(problem, Split.of(problem.logs, self.held_out_share, rng), rng, journal)
        return self.learn(problem, grounds, rng, journal).explained(grounds.decisions)

    def ground(self, problem: Problem, split: Split, rng: np.random.Generator, journal: Journal) -> Grounds:
        journal.report("learning the simulator's error")
        for _ in range(FILTER_PASSES):
            if (split := self.denoised(problem.simulator, split, rng)).readings is None:
                break
        members, decision = self.correct(problem.task, problem.simulator, split, rng, journal)
        return Grounds(problem.simulator, members, self.trust_weight, split, [decision])

    def denoised(self, simulator: Simulator, split: Split, rng: np.random.Generator) -> Split:
        return split.denoised(self.grounding.fit_joints(simulator, split.fitting.steps, rng)(simulator))

    def correct(
        self, task: Task, simulator: Simulator, split: Split, rng: np.random.Generator, journal: Journal
    ) -> tuple[Members, str]:
        count, checking = self.members + 1 + self.forecast_members, split.as_logged.checking
        fit = partial(self.grounding.fit, simulator, split.usable.steps, split.checking_rows, task.dynamics_view)
        fitted = journal.once(rng, lambda: fit(count, rng))
        training, (judge, *forecasting) = fitted[: self.members], fitted[self.members :]
        plain = judge.without_networks()
        before, joints, full = (drift(corrected(simulator, c), checking) for c in ([NO_CORRECTION], [plain], training))
        chance = _chance_cut(checking)
        if full < (1 - max(self.least_network_cut, chance)) * joints:
            members, learned, left = Members(training, [training[0], judge], forecasting), "the simulator's error", full
        else:
            # Networks that may well predict worse than none stand for no doubt about the real system.
            limit = (1 + self.least_network_cut - 2 * chance) * joints
            judges, doubts = (
                [c for c in own if drift(c(simulator), checking) < limit] for own in ([judge], forecasting)
            )
            members, left = Members([plain], [plain, *judges], [*doubts, plain]), joints
            kept = "no correction" if plain.force is None else "the joints' own forces alone"
            learned = f"{kept}, as networks did little better ({full:.1%})"
        return members, f"Learned {learned}. Held-out drift went from {before:.1%} to {left:.1%}."

    def learn(self, problem: Problem, grounds: Grounds, rng: np.random.Generator, journal: Journal) -> Trained:
        simulator, members, trust_weight, split, _ = grounds
        problem = replace(problem, task=(task := replace(problem.task, delay=split.delay)))
        noise, logs = leftover_noise(corrected(simulator, members.training), split.as_logged.checking), split.usable

        training_variants, judging_variants, doubt = self.variants(grounds, rng)
        extremes: Variants = [{}]
        if limits := open_force_limits(problem.simulator, simulator, members.training[0], split.as_logged.checking):
            training_variants, judging_variants = (_across(limits, v) for v in (training_variants, judging_variants))
            extremes, (least, most) = [{FORCE_LIMIT: end} for end in limits], np.exp(limits)
            doubt.append(f"Varied the force limits from x {least:.3g} to x {most:.3g}, since the logs leave them open.")

        def world_of(simulator: Simulator) -> Simulator:
            world = corrected(simulator, members.training, training_variants)
            return Disturbed(world, self.noise_scale * noise.process, rng)

        judge = Disturbed(corrected(simulator, members.judging, judging_variants), noise.process, rng)
        course = Course(simulator, world_of, judge, Sensors(noise.sensor, rng), noise=self.noise_scale * noise.process)
        if trust_weight:
            trust_region = TrustRegion(self.discriminator, trust_weight, logs.steps, task.dynamics_view, rng)
            course = replace(course, trust_region=trust_region)
        controller, evidence, *_ = self.refine(problem, course, split.to_imitate, rng, journal)

        journal.report("forecasting")
        worlds = [[correct(_varied(simulator, changes)) for correct in members.forecasting] for changes in extremes]
        forecast = self.forecast.of(controller, task, worlds, split.reserved, logs.limit_costs.max(axis=0), rng)
        filtering = ["Filtered sensor noise out of the logs, and trained with as much."] if split.readings else []
        estimate = Estimate(corrected(simulator, members.training), noise.process, split.reserved, split.delay)
        return Trained(controller, {**evidence, "forecast": forecast}, estimate).explained(filtering + doubt)

    def variants(self, grounds: Grounds, rng: np.random.Generator) -> tuple[Variants, Variants, list[str]]:
        """For training and for judging. Short logs leave a steady error, which noise does not cover."""
        simulator, checking = grounds.simulator, grounds.split.as_logged.checking
        if not isinstance(simulator, MujocoSimulator) or _chance_cut(checking) <= self.least_network_cut:
            return [], [], []
        left = drift(corrected(simulator, grounds.members.training), checking)
        if (spread := min(self.doubt_scale * left, LARGEST_DOUBT)) < LEAST_DOUBT:
            return [], [], []
        doubted = [p for p in parameters_of(simulator.model) if p.quantity in ("mass", "gain") and p.part is not None]
        training, judging = (latin_hypercube(doubted, spread, VARIANTS, rng) for _ in range(2))
        return training, judging, [f"Varied each mass and motor by up to {spread:.0%}, since the logs are short."]
