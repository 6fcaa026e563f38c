"""How far the logs leave the actuators' force limits open.

A robot moves the same if all its masses and forces are doubled, until an actuator meets its limit. So where the logs
never meet one, a calibration cannot tell a heavier robot from a weaker one, though a bolder controller can.
"""

from collections.abc import Callable
from operator import attrgetter

import mujoco
import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import Simulator
from safeshift.models.accuracy import drift
from safeshift.models.grounding import Correction
from safeshift.sims.actuators import strength
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.parameters import FIELDS, FORCE_LIMIT, changed, parameters_of

LEVELS = 7
LEAST_RANGE = 0.02
REFUTING_RISE, LEAST_REFUTING_DRIFT = 1.1, 0.0005


def open_force_limits(
    given: Simulator, calibrated: Simulator, correct: Correction, checking: Episodes
) -> tuple[float, float] | None:
    """The least and the most change to the calibrated limits. The file's masses may be right, or its gains."""
    if not (isinstance(given, MujocoSimulator) and FORCE_LIMIT in parameters_of(given.model)):
        return None
    assert isinstance(calibrated, MujocoSimulator)

    def growth(measure: Callable[[mujoco.MjModel], np.ndarray]) -> float:
        before, after = (np.abs(measure(each.model)).sum() for each in (given, calibrated))
        return float(np.log(after / before)) if before else 0.0

    fitted = max((growth(attrgetter(field)) for field in FIELDS[FORCE_LIMIT.quantity]), key=abs)
    scales = [0, growth(attrgetter("body_mass")) - fitted, growth(strength) - fitted]
    if np.ptp(scales) < LEAST_RANGE:
        return None
    refuting = REFUTING_RISE * drift(correct(calibrated), checking) + LEAST_REFUTING_DRIFT
    levels = np.linspace(min(scales), max(scales), LEVELS).tolist()
    kept = [0, *(x for x in levels if drift(correct(changed(calibrated, {FORCE_LIMIT: x})), checking) <= refuting)]
    return (min(kept), max(kept)) if np.ptp(kept) >= LEAST_RANGE else None
