"""Auto: as much calibration, correction and caution as held-out episodes show to be needed."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from safeshift.core.journal import Journal
from safeshift.core.problem import Problem
from safeshift.core.protocols import Simulator
from safeshift.core.sensors import Sensors
from safeshift.core.settings import Share
from safeshift.methods.base import Trained
from safeshift.methods.sim_to_real.calibrated import Calibrating
from safeshift.methods.sim_to_real.course import Course
from safeshift.methods.sim_to_real.grounded import FILTER_PASSES, Grounded, Grounds, Members, corrected
from safeshift.methods.sim_to_real.split import Split
from safeshift.models.accuracy import drift, drift_from_noise
from safeshift.models.grounding import NO_CORRECTION
from safeshift.models.latency import action_delay
from safeshift.models.sensor_noise import reading_noise
from safeshift.identify.fitting import ParameterFit as Calibration
from safeshift.sims.mujoco import MujocoSimulator

DELAY_PASSES = 2
UNGROUNDED = (
    "Trained in the simulator as it was given, since the logs do not hold the whole state. "
    "So there is no forecast, and the real system may differ by any amount."
)
UNCORRECTED = Members([NO_CORRECTION], [NO_CORRECTION], [NO_CORRECTION])


@dataclass(frozen=True)
class Auto(Grounded):
    """Calibrates, corrects and holds near the logs, each only as far as held-out episodes call for it."""

    calibration: Calibration = field(default_factory=Calibration)
    least_calibration_cut: Share = 0.5
    """The share of drift that a calibration must remove. One that removes less is mimicking something else."""
    negligible_drift: NonNegativeFloat = 0.0005
    """Small, since a steady error adds up: gravity 3% off drifts by 0.4%, and changes a hopper's cost."""
    full_trust_drift: PositiveFloat = 0.05
    """The drift at which the trust region has its whole weight. Under it, the weight falls in proportion."""

    needs_states: ClassVar[bool] = False

    def train(self, problem: Problem, rng: np.random.Generator, journal: Journal) -> Trained:
        if problem.whole_states:
            return super().train(problem, rng, journal)
        assert problem.logs is not None
        simulator = problem.simulator
        course = Course(simulator, lambda draft: draft, simulator, Sensors(np.zeros(simulator.state_size), rng))
        return self.refine(problem, course, problem.logs, rng, journal).explained([UNGROUNDED])

    def ground(self, problem: Problem, split: Split, rng: np.random.Generator, journal: Journal) -> Grounds:
        journal.report("calibrating")
        method = replace(self, calibration=self.calibration.for_task(problem.task))
        fit, split, lateness = method.calibrate_and_time(problem.simulator, split, rng, journal)
        if (left := drift(fit.simulator, split.checking)) <= self.negligible_drift:
            decision = f"Used no correction and no trust region: held-out drift is only {left:.2%}."
            return Grounds(fit.simulator, UNCORRECTED, 0, split, [*lateness, *fit.decisions, decision])

        for _ in range(FILTER_PASSES):
            if (split := self.denoised(fit.simulator, split, rng)).readings is None:
                break
            fit = method.calibrate(problem.simulator, split, rng, journal)
        journal.report("learning the simulator's error")
        simulator = fit.simulator
        members, correction = self.correct(problem.task, simulator, split, rng, journal)
        left = drift(corrected(simulator, members.training), split.checking)
        if problem.task.noise and (raw := split.readings) is not None:
            # Noisy sensors are no reason to distrust the model.
            noise = reading_noise(raw.fitting.steps.state, raw.fitting)
            floor = drift_from_noise(simulator, raw.checking, noise, rng)
            left = max(drift(corrected(simulator, members.training), raw.checking) - floor, 0)
        tightness = min(left / self.full_trust_drift, 1)
        decision = f"Set the trust region to {tightness:.0%} of its weight, in step with the drift that is left."
        decisions = [*lateness, *fit.decisions, correction, decision]
        return Grounds(simulator, members, tightness * self.trust_weight, split, decisions)

    def calibrate_and_time(
        self, simulator: Simulator, sent: Split, rng: np.random.Generator, journal: Journal
    ) -> tuple[Calibrating, Split, list[str]]:
        """A delay and a wrong parameter each blur the other, so they are fitted in turn."""
        fit, split = self.calibrate(simulator, sent, rng, journal), sent
        for _ in range(DELAY_PASSES):
            if drift(fit.simulator, split.checking) <= self.negligible_drift:
                break
            if (delay := action_delay(fit.simulator, sent.usable)) == split.delay:
                break
            fit = self.calibrate(simulator, split := sent.delayed(simulator, delay), rng, journal)
        decision = f"Found that commands act {split.delay:g} control periods late, and trained with that delay."
        return fit, split, [decision] * bool(split.delay)

    def calibrate(self, simulator: Simulator, split: Split, rng: np.random.Generator, journal: Journal) -> Calibrating:
        fit = Calibrating(simulator, {}, [])
        if drift(simulator, split.checking) > self.negligible_drift:
            fit = fit.further(self.calibration, split, self.least_calibration_cut, rng, journal)
        simulator = fit.simulator
        if isinstance(simulator, MujocoSimulator) and drift(simulator, split.checking) > self.negligible_drift:
            # A wrong motor curve hides a wrong parameter, so look again with the joints' own errors taken out.
            # That leaves less to mimic, so half the cut will do.
            curves = self.grounding.force.joint_curves(simulator, split.fitting.steps, rng)
            fit = fit.further(self.calibration, split, self.least_calibration_cut / 2, rng, journal, curves)
        return fit
