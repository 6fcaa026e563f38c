"""Forces that each joint feels from its own command, position and velocity.

Most of what a model lacks is of this kind: motor curves, backlash, springs, stops and friction. With so few
inputs a little data pins them down, and they hold in gaits that the logs never showed.
"""

from dataclasses import dataclass, replace

import mujoco
import numpy as np

from safeshift.core.protocols import Servos, leads
from safeshift.sims.layouts import repeating_angles
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.parameters import inner_joints

KNOTS = 13
REWEIGHTINGS = 5
RIDGES = (1e-4, 1e-2, 1e-1, 1.0, 10.0, 100.0, 1e4)
FOLDS = 4
LEAST_GAIN = 0.03
"""The share of unseen error that looser curves must remove."""
OUTLIER_THRESHOLD = 0.01


def _inputs(state: np.ndarray, action: np.ndarray, columns: np.ndarray, wraps: np.ndarray) -> np.ndarray:
    inputs = np.hstack([state, action])[:, columns]
    return np.where(wraps, (inputs + np.pi) % (2 * np.pi) - np.pi, inputs) if wraps.any() else inputs


@dataclass(frozen=True, eq=False)
class JointForce:
    """A sum of piecewise-linear curves. Each reads one column of (state, action) and pushes one degree of freedom."""

    columns: np.ndarray  # (curves,)
    targets: np.ndarray  # (curves, nv), a single 1 in each row
    low: np.ndarray
    spacing: np.ndarray
    values: np.ndarray  # (curves, KNOTS)
    wraps: np.ndarray  # (curves,), whether the column is an angle that repeats
    servos: Servos | None = None

    @staticmethod
    def zero(simulator: MujocoSimulator, state: np.ndarray, action: np.ndarray) -> JointForce:
        """With knots that span the logged values."""
        model, servos = simulator.model, simulator.actions.servos
        joints = inner_joints(model)
        dofs = model.jnt_dofadr[joints]
        motors = np.flatnonzero(model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT))
        motors = motors[np.isin(model.actuator_trnid[motors, 0], joints)]
        columns = np.r_[model.jnt_qposadr[joints], model.nq + dofs, state.shape[1] + motors]
        targets = np.eye(model.nv)[np.r_[dofs, dofs, model.jnt_dofadr[model.actuator_trnid[motors, 0]]]]
        wraps = np.isin(columns, repeating_angles(model))
        low, high = np.quantile(_inputs(state, leads(servos, state, action), columns, wraps), [0.002, 0.998], axis=0)
        spacing = (high - low) / (KNOTS - 1) + 1e-12
        return JointForce(columns, targets, low, spacing, np.zeros((len(columns), KNOTS)), wraps, servos)

    def __call__(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        knot, part = self._places(state, action)
        curves = np.arange(len(self.columns))
        return ((1 - part) * self.values[curves, knot] + part * self.values[curves, knot + 1]) @ self.targets

    def refitted(self, state: np.ndarray, action: np.ndarray, response: np.ndarray, effect: np.ndarray) -> JointForce:
        """The curves whose force f best gives `effect` = `response` @ f in each row, by least absolute error.

        The rows must be in the order of the logs, so that each fold is of other episodes than the rest.
        """
        if not len(self.columns):
            return self
        knot, part = self._places(state, action)
        hats = np.maximum(1 - np.abs((knot + part)[..., None] - np.arange(KNOTS)), 0)
        reach = response @ self.targets.T
        design = (reach[..., None].astype(np.float32) * hats[:, None].astype(np.float32)).reshape(effect.size, -1)
        # Bending is penalised, so that a curve runs straight through knots that the logs skip.
        bending = np.kron(np.eye(len(self.columns)), np.diff(np.eye(KNOTS), 2, axis=0))
        prior = bending.T @ bending + 0.01 * np.eye(self.values.size)
        values, wanted = self.values.ravel(), effect.ravel().astype(np.float32)
        folds = list(map(slice, *(len(wanted) * (np.arange(FOLDS) + end) // FOLDS for end in (0, 1)), strict=True))

        def solved(gram: np.ndarray, moment: np.ndarray, ridge: float) -> np.ndarray:
            usual = np.diag(gram).reshape(self.values.shape).mean(axis=1).repeat(KNOTS) + 1e-12
            return np.linalg.solve(gram + ridge * usual[:, None] * prior, moment).astype(np.float32)

        def unseen_error(ridge: float) -> float:
            fits = (solved(gram - own, moment - mine, ridge) for own, mine in zip(grams, moments, strict=True))
            return sum(np.abs(wanted[fold] - design[fold] @ fit).sum() for fold, fit in zip(folds, fits, strict=True))

        ridge = RIDGES[0]
        for reweighting in range(REWEIGHTINGS):
            weight = (OUTLIER_THRESHOLD**2 + (wanted - design @ values.astype(np.float32)) ** 2) ** -0.25
            weighted, target = design * weight[:, None], wanted * weight
            grams = np.array([weighted[fold].T @ weighted[fold] for fold in folds], float)
            moments = np.array([weighted[fold].T @ target[fold] for fold in folds], float)
            gram, moment = grams.sum(axis=0), moments.sum(axis=0)
            if reweighting == REWEIGHTINGS - 2:
                # In short logs a joint's command, angle and velocity move together, and loose curves cancel only there.
                errors = {ridge: unseen_error(ridge) for ridge in RIDGES}
                ridge = max(ridge for ridge in RIDGES if errors[ridge] <= (1 + LEAST_GAIN) * min(errors.values()))
            values = solved(gram, moment, ridge)
        return replace(self, values=values.reshape(self.values.shape).astype(float))

    def _places(self, state: np.ndarray, action: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The knot before each input and the way on to the next. A curve is level beyond its ends."""
        inputs = _inputs(state, leads(self.servos, state, action), self.columns, self.wraps)
        place = ((inputs - self.low) / self.spacing).clip(0, KNOTS - 1)
        knot = np.minimum(place.astype(int), KNOTS - 2)
        return knot, place - knot
