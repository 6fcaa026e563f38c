"""From a simulator and logs of any of its signals to a posterior."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from safeshift.core.episodes import Episodes
from safeshift.core.journal import Journal
from safeshift.core.problem import Problem
from safeshift.core.settings import Discount, Share
from safeshift.core.views import View
from safeshift.identify.fitting import ParameterFit
from safeshift.identify.latency import action_delay
from safeshift.identify.posterior import Members, Posterior
from safeshift.identify.replay import Measurements
from safeshift.identify.split import Split
from safeshift.identify.states import States
from safeshift.models.grounding import NO_CORRECTION, Correction, Grounding
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.parameters import KINEMATIC
from safeshift.sims.worlds import Delayed

LEAST_JOINTS_CUT = 0.03
"""The share of drift that the joints' own forces must remove."""


@dataclass(frozen=True)
class Identification:
    """Physical parameters first, then the states along the logs, then learned corrections for what is left."""

    held_out_share: Discount = 0.1
    """Of the episodes: this share settles choices, and as many again are kept for the forecast."""
    calibration: ParameterFit = field(default_factory=ParameterFit)
    negligible_drift: NonNegativeFloat = 0.0005
    """Under it nothing is learned. It is small, since gravity 3% off drifts by 0.4%, and changes a hopper's cost."""
    grounding: Grounding = field(default_factory=Grounding)
    members: PositiveInt = 3
    """How many corrections to train in. One more helps to choose the checkpoint."""
    forecast_members: Annotated[int, Field(ge=2)] = 2
    least_network_cut: Share = 0.1
    """The share of drift that the networks must remove. If they remove less, they have mostly fitted noise."""

    def posterior(self, problem: Problem, rng: np.random.Generator, journal: Journal) -> Posterior:
        return self.corrected(self.physical(problem, rng, journal), problem, rng, journal)

    def corrected(
        self, posterior: Posterior, problem: Problem, rng: np.random.Generator, journal: Journal
    ) -> Posterior:
        """With what its physics lacks."""
        if posterior.drift <= self.negligible_drift:
            return posterior.noting(f"Learned no correction: held-out drift is only {posterior.drift:.2%}.")
        assert problem.logs is not None
        journal.report("learning the simulator's error")
        posterior, joints = self._with_joints(posterior, problem.logs, rng, journal)
        # A network would read entries that are only estimates, and learn their errors in place of the simulator's.
        if not posterior.measurements.whole:
            members, decision = _joints_alone(posterior, joints, "as the logs lack part of the state")
        else:
            if posterior.states.noisy:  # filtering the logs gives a better model, which filters them better
                states = States.of(joints(posterior.physics), posterior.measurements, problem.logs)
                posterior = replace(posterior, states=states)
            members, decision = self._corrections(posterior, problem.task.dynamics_view, rng, journal)
        # The parameters were in doubt by an error that is now partly explained.
        left = posterior.drift_with(*members.training) / posterior.drift_with(NO_CORRECTION)
        fitted = posterior.fitted and posterior.fitted.around(posterior.fitted.changes, left)
        return replace(posterior, members=members, fitted=fitted).noting(decision)

    def _with_joints(
        self, posterior: Posterior, logs: Episodes, rng: np.random.Generator, journal: Journal
    ) -> tuple[Posterior, Correction]:
        """The joints' own forces. If those do as well with the file's parameters, the fit has only mimicked them."""

        def joints_for(own: Posterior) -> Correction:
            steps = own.split.fitting(own.states.filtered).steps
            return journal.once(rng, partial(self.grounding.fit_joints, own.physics, steps, rng))

        joints = joints_for(posterior)
        if posterior.fitted is None or not posterior.measurements.whole:
            return posterior, joints
        fitted = posterior.fitted.around(0 * posterior.fitted.changes)
        measurements = fitted.candidates.measurements
        states = States.of(fitted.simulator, measurements, logs)
        given = replace(posterior, physics=fitted.simulator, fitted=fitted, measurements=measurements, states=states)
        if given.drift_with(own := joints_for(given)) > posterior.drift_with(joints):
            return posterior, joints
        decision = "Went back to the file's parameters, as the joints' own forces explain the logs better."
        return given.noting(decision), own

    def physical(
        self, problem: Problem, rng: np.random.Generator, journal: Journal, fixed: Collection[str] = ()
    ) -> Posterior:
        """With no learned correction. The quantities in `fixed` stay as they are in the file."""
        given, logs = problem.simulator, problem.logs
        assert logs is not None
        parts = Split.of(logs, self.held_out_share, rng)
        physics, fitted, measurements, decisions = given, None, Measurements.of(given, problem.sensors), []
        if self.calibration.rounds and isinstance(given, MujocoSimulator):
            journal.report("calibrating")
            # A controller that works out kinematics does so by the file's.
            fixed = [*fixed, *KINEMATIC * bool(getattr(problem.task.observer, "chains", ()))]
            fitted = self.calibration.fit(replace(problem, logs=parts.usable(logs)), fixed, rng, journal)
            physics, measurements = fitted.simulator, fitted.candidates.sensors(fitted.changes)
        elif self.calibration.rounds:
            decisions.append("Did not calibrate: only an MJCF model has parameters to fit.")
            if delay := action_delay(given, parts.usable(logs)):
                physics = Delayed(given, delay)
                decisions.append(f"Found that commands act {delay:g} control periods late.")
        states = States.of(physics, measurements, logs)
        if fitted is not None:
            before, after = (states.drift(each, parts.checking(states.as_read)) for each in (given, physics))
            decisions.append(
                f"Calibrated ({fitted.summary}), which took held-out drift from {before:.1%} to {after:.1%}."
            )
        decisions += ["Estimated what no sensor measures of the state."] * (not measurements.shows_motion)
        decisions += ["Filtered sensor noise out of the logs."] * states.noisy
        return Posterior(physics, fitted, measurements, parts, states, Members(), decisions)

    def _corrections(
        self, posterior: Posterior, view: View, rng: np.random.Generator, journal: Journal
    ) -> tuple[Members, str]:
        parts, states = posterior.split, posterior.states
        count, checking = self.members + 1 + self.forecast_members, parts.checking(states.as_read)
        fit = partial(self.grounding.fit, posterior.physics, parts.usable(states.filtered).steps, parts.checking_rows)
        learned = journal.once(rng, lambda: fit(view, count, rng))
        training, (judge, *forecasting) = learned[: self.members], learned[self.members :]

        curves, chance = judge.without_networks(), _chance_cut(checking)
        before, full = posterior.drift_with(NO_CORRECTION), posterior.drift_with(*training)
        joints = min(before, posterior.drift_with(curves))
        if full < (1 - max(self.least_network_cut, chance)) * joints:
            decision = f"Learned the simulator's error. Held-out drift went from {before:.1%} to {full:.1%}."
            return Members(training, [training[0], judge], forecasting), decision
        ((plain,), *_), decision = _joints_alone(posterior, curves, f"as networks did little better ({full:.1%})")
        # Networks that may well predict worse than none stand for no doubt about the real system.
        limit = (1 + self.least_network_cut - 2 * chance) * joints
        judges, doubts = ([c for c in own if posterior.drift_with(c) < limit] for own in ([judge], forecasting))
        return Members([plain], [plain, *judges], [*doubts, plain]), decision


def _joints_alone(posterior: Posterior, joints: Correction, why: str) -> tuple[Members, str]:
    before, left = posterior.drift_with(NO_CORRECTION), posterior.drift_with(joints)
    if left >= (1 - LEAST_JOINTS_CUT) * before:
        return Members(), f"Learned no correction, {why}. Held-out drift is {before:.1%}."
    decision = f"Learned the joints' own forces alone, {why}. Held-out drift went from {before:.1%} to {left:.1%}."
    return Members([joints], [joints], [joints]), decision


def _chance_cut(checking: Episodes) -> float:
    """The share of drift by which so few held-out steps can flatter a fit."""
    count = len(checking.steps.state)
    # Successive steps are alike, so a hundred or fewer are only a handful of trials.
    return min(max(2.5 / np.sqrt(count), 40 / count), 0.5)


def with_whole_states(problem: Problem, rng: np.random.Generator, journal: Journal) -> Problem:
    """For a method that steps the simulator from logged states. It is told nothing else of the fit."""
    if problem.whole_states or problem.logs is None:
        return problem
    estimated = Identification().physical(problem, rng, journal).states.filtered.steps
    logs = Episodes(problem.logs.steps._replace(state=estimated.state, next_state=estimated.next_state))
    return replace(problem, logs=logs, whole_states=True)
