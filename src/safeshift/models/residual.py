"""A simulator plus a model of its one-step error on the logs."""

from dataclasses import dataclass

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import ActionRange, Simulator, Step
from safeshift.models.inverse_dynamics import motion
from safeshift.models.regression import Regression, Regressor


def _inputs(state: np.ndarray, action: np.ndarray, simulated: np.ndarray, ignore: tuple[int, ...]) -> np.ndarray:
    return np.hstack([motion(state, simulated, ignore), action])


@dataclass(frozen=True, eq=False)
class CorrectedSimulator:
    """next state = the simulator's + the predicted error + Gaussian noise for what is left."""

    simulator: Simulator
    residual: Regressor
    ignore: tuple[int, ...]
    noise: np.ndarray
    rng: np.random.Generator

    @staticmethod
    def fit(
        simulator: Simulator,
        logs: Episodes,
        ignore: tuple[int, ...],
        settings: Regression,
        noise_share: float,
        rng: np.random.Generator,
    ) -> "CorrectedSimulator":
        """The noise is `noise_share` of the error that remains on held-out episodes."""
        steps = logs.steps
        simulated = simulator.step(steps.state, steps.action).next_state
        fit = settings.fit(
            logs, _inputs(steps.state, steps.action, simulated, ignore), steps.next_state - simulated, rng
        )
        return CorrectedSimulator(simulator, fit.regressor, ignore, noise_share * fit.held_out_error, rng)

    @property
    def state_size(self) -> int:
        return self.simulator.state_size

    @property
    def actions(self) -> ActionRange:
        return self.simulator.actions

    def step(self, state: np.ndarray, action: np.ndarray) -> Step:
        simulated, diverged = self.simulator.step(state, action)
        error = self.residual(_inputs(state, action, simulated, self.ignore)).mean(axis=0)
        corrected = simulated + error + self.noise * self.rng.standard_normal(state.shape)
        return Step(np.where(diverged[:, None], state, corrected), diverged)
