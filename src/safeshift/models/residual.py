"""A simulator plus a model of its one-step error on the logs."""

from dataclasses import dataclass

import numpy as np

from safeshift.core.delay import applied
from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.protocols import Simulator, Step
from safeshift.core.views import View
from safeshift.models.estimate import Estimate
from safeshift.models.inverse_dynamics import motion
from safeshift.models.regression import Fit, Regression, Regressor, held_out_rows
from safeshift.sims.worlds import Wrapper


def _inputs(state: np.ndarray, action: np.ndarray, simulated: np.ndarray, view: View) -> np.ndarray:
    return np.hstack([motion(state, simulated, view), action])


def fit_residual(
    simulator: Simulator,
    steps: Transitions,
    held_out: np.ndarray,
    view: View,
    settings: Regression,
    rng: np.random.Generator,
) -> Fit:
    simulated = simulator.step(steps.state, steps.action).next_state
    inputs = _inputs(steps.state, applied(simulator, steps.action), simulated, view)
    return settings.fit(inputs, view.change(simulated, steps.next_state), held_out, rng)


@dataclass(frozen=True, eq=False)
class CorrectedSimulator(Wrapper):
    """next state = the simulator's + the predicted error."""

    residual: Regressor
    view: View

    def step(self, state: np.ndarray, action: np.ndarray) -> Step:
        simulated, diverged = self.simulator.step(state, action)
        error = self.residual(_inputs(state, applied(self, action), simulated, self.view)).mean(axis=0)
        return Step(self.view.moved(simulated, ~diverged[:, None] * error), diverged)


def fit_judge(
    simulator: Simulator,
    logs: Episodes,
    view: View,
    settings: Regression,
    noise_share: float,
    rng: np.random.Generator,
) -> Estimate:
    """A corrected simulator to try controllers in. Its noise is `noise_share` of the held-out error."""
    held_out = held_out_rows(logs, rng)
    fit = fit_residual(simulator, logs.steps, held_out, view, settings, rng)
    corrected = CorrectedSimulator(simulator, fit.regressor, view)
    noise = np.pad(noise_share * fit.held_out_error, (0, view.hidden))
    return Estimate(corrected, noise, Episodes(logs.to_hold_out().steps.select(held_out)))
