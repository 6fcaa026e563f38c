"""A simulator plus a model of its one-step error on the logs."""

from dataclasses import dataclass

import numpy as np

from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.protocols import Simulator, Step
from safeshift.models.inverse_dynamics import motion
from safeshift.models.regression import Fit, Regression, Regressor, held_out_rows
from safeshift.sims.worlds import Disturbed, Wrapper


def _inputs(state: np.ndarray, action: np.ndarray, simulated: np.ndarray, ignore: tuple[int, ...]) -> np.ndarray:
    return np.hstack([motion(state, simulated, ignore), action])


def fit_residual(
    simulator: Simulator,
    steps: Transitions,
    held_out: np.ndarray,
    ignore: tuple[int, ...],
    settings: Regression,
    rng: np.random.Generator,
) -> Fit:
    simulated = simulator.step(steps.state, steps.action).next_state
    inputs = _inputs(steps.state, steps.action, simulated, ignore)
    return settings.fit(inputs, steps.next_state - simulated, held_out, rng)


@dataclass(frozen=True, eq=False)
class CorrectedSimulator(Wrapper):
    """next state = the simulator's + the predicted error."""

    residual: Regressor
    ignore: tuple[int, ...]

    def step(self, state: np.ndarray, action: np.ndarray) -> Step:
        simulated, diverged = self.simulator.step(state, action)
        error = self.residual(_inputs(state, action, simulated, self.ignore)).mean(axis=0)
        return Step(simulated + ~diverged[:, None] * error, diverged)


def fit_judge(
    simulator: Simulator,
    logs: Episodes,
    ignore: tuple[int, ...],
    settings: Regression,
    noise_share: float,
    rng: np.random.Generator,
) -> Simulator:
    """A corrected simulator to try controllers in. Its noise is `noise_share` of the held-out error."""
    fit = fit_residual(simulator, logs.steps, held_out_rows(logs, settings.held_out_share, rng), ignore, settings, rng)
    return Disturbed(CorrectedSimulator(simulator, fit.regressor, ignore), noise_share * fit.held_out_error, rng)
