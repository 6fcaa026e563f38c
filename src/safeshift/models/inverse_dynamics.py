"""The real system's inverse dynamics: which action moves it from one state to another."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import ActionRange, Simulator
from safeshift.core.views import View
from safeshift.models.regression import Fit, Regression, Regressor, held_out_rows


def motion(state: np.ndarray, next_state: np.ndarray, view: View) -> np.ndarray:
    """A pair of states as networks see it. The change is apart because it is small beside the state."""
    return np.concatenate([view(state), view.change(state, next_state)], axis=-1)


@dataclass(frozen=True, eq=False)
class InverseDynamics:
    """Maps a simulated step to the real action that makes the same move.

    With a `twin`, fitted in the same way to the simulator's version of each logged step, the answer is
    real model + (simulator's action - twin). The two share most of their fitting error, which cancels, and
    where the states do not reveal the action, as at a joint's stop, the simulator's action passes through.
    """

    regressor: Regressor
    twin: Regressor | None
    ignore: tuple[int, ...]
    actions: ActionRange
    angles: tuple[int, ...] = ()
    quaternions: tuple[int, ...] = ()
    hidden: int = 0

    @cached_property
    def view(self) -> View:
        return View(self.ignore, self.angles, self.quaternions, self.hidden)

    @staticmethod
    def fit(
        logs: Episodes, simulator: Simulator, view: View, settings: Regression, twin: bool, seed: int
    ) -> tuple[InverseDynamics, np.ndarray]:
        """DASaR's Eq. 64. Also gives the held-out error of each action."""
        steps = logs.steps

        def fit_to(next_state: np.ndarray) -> Fit:
            # One seed for both, so that they start alike, see the same batches and make the same mistakes.
            inputs, targets = (
                motion(steps.state, next_state, view),
                simulator.actions.to_unit(steps.state, steps.action),
            )
            rng = np.random.default_rng(seed)
            return settings.fit(inputs, targets, held_out_rows(logs, rng), rng)

        real = fit_to(steps.next_state)
        simulated = fit_to(simulator.step(steps.state, steps.action).next_state).regressor if twin else None
        inverse = InverseDynamics(
            real.regressor, simulated, view.ignore, simulator.actions, view.angles, view.quaternions, view.hidden
        )
        return inverse, real.held_out_error

    def features(self, state: np.ndarray, next_state: np.ndarray) -> np.ndarray:
        """The standardised pair of states that the ensemble sees."""
        return self.regressor.scaler(motion(state, next_state, self.view))

    def guesses(self, state: np.ndarray, action: np.ndarray, next_state: np.ndarray) -> np.ndarray:
        """Each member's real action (members, batch, action_size), unclipped and in [-1, 1] units."""
        inputs = motion(state, next_state, self.view)
        if self.twin is None:
            return self.regressor(inputs)
        return self.regressor(inputs) - self.twin(inputs) + self.actions.to_unit(state, action)

    def __call__(self, state: np.ndarray, action: np.ndarray, next_state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The members' mean action in the actuators' units, and their spread in [-1, 1] units (Eq. 17)."""
        guesses = self.guesses(state, action, next_state)
        return self.actions.to_physical(state, guesses.mean(axis=0)), guesses.std(axis=0)
