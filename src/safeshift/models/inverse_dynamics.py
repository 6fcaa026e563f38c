"""The real system's inverse dynamics: which action moves it from one state to another."""

from dataclasses import dataclass

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import ActionRange
from safeshift.models.regression import Fit, Regression, Regressor


def motion(state: np.ndarray, next_state: np.ndarray, ignore: tuple[int, ...]) -> np.ndarray:
    """A pair of states as networks see it. The change is apart because it is small beside the state."""
    return np.concatenate([np.delete(state, ignore, axis=-1), next_state - state], axis=-1)


@dataclass(frozen=True, eq=False)
class InverseDynamics:
    regressor: Regressor
    ignore: tuple[int, ...]
    actions: ActionRange

    @staticmethod
    def fit(
        logs: Episodes,
        ignore: tuple[int, ...],
        actions: ActionRange,
        settings: Regression,
        rng: np.random.Generator,
    ) -> tuple["InverseDynamics", Fit]:
        """DASaR's Eq. 64."""
        steps = logs.steps
        fit = settings.fit(logs, motion(steps.state, steps.next_state, ignore), actions.to_unit(steps.action), rng)
        return InverseDynamics(fit.regressor, ignore, actions), fit

    def features(self, state: np.ndarray, next_state: np.ndarray) -> np.ndarray:
        """The standardised pair of states that the ensemble sees."""
        return self.regressor.scaler(motion(state, next_state, self.ignore))

    def guesses(self, state: np.ndarray, next_state: np.ndarray) -> np.ndarray:
        """Each member's action (members, batch, action_size), unclipped and in [-1, 1] units."""
        return self.regressor(motion(state, next_state, self.ignore))

    def __call__(self, state: np.ndarray, next_state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The members' mean action in the actuators' units, and their spread in [-1, 1] units (Eq. 17)."""
        guesses = self.guesses(state, next_state)
        return self.actions.to_physical(guesses.mean(axis=0)), guesses.std(axis=0)
