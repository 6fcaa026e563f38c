"""The frames of a floating base's velocities: converting them to MuJoCo's, and telling which the logs are in."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.layout import Layout
from safeshift.core.views import quaternion_product, turn_between

type Frame = Literal["world", "body"]

WINDOW = 0.08
"""In seconds: long enough to average a position's noise away, and short against a stride."""
MOST_WINDOWS, MOST_WINDOW_STEPS, LEAST_STEPS = 1000, 20, 40
FAR_BETTER = 4
"""How many times smaller another reading's squared error must be."""
LEAST_MISFIT, WORST_FIT = 0.002, 0.5
"""As shares of the motion's mean square: an error that needs no explaining, and one that explains nothing."""


class BaseVelocity(NamedTuple):
    kind: Literal["linear", "angular"]
    native: Frame
    """MuJoCo's."""

    @property
    def key(self) -> str:
        return f"{self.kind}_velocity_frame"

    @property
    def other(self) -> Frame:
        return "body" if self.native == "world" else "world"

    def places(self, layout: Layout) -> dict[int, int]:
        """For the first entry of each, that of its body's quaternion."""
        spins = {rate: at for at, rate in layout.quaternions.items() if rate is not None}
        if self.kind == "angular":
            return spins
        return {
            rate - 3: at
            for rate, at in spins.items()
            if all(layout.rates.get(at - back) == rate - back and at - back not in layout.hinges for back in (1, 2, 3))
        }

    def converted(self, vector: np.ndarray, attitude: np.ndarray, back: bool = False) -> np.ndarray:
        """From the other frame to MuJoCo's, or `back`."""
        turn = attitude / np.linalg.norm(attitude, axis=-1, keepdims=True).clip(min=1e-9)
        inverse, pure = turn * [1, -1, -1, -1], np.insert(vector, 0, 0, axis=-1)
        if (self.native == "body") != back:
            turn, inverse = inverse, turn
        return quaternion_product(quaternion_product(turn, pure), inverse)[..., 1:]


BASE_VELOCITIES = (BaseVelocity("linear", "world"), BaseVelocity("angular", "body"))


@dataclass(frozen=True, eq=False)
class Windows:
    """Short runs of logged rows, over which a position's change should be its velocity's integral."""

    rows: np.ndarray
    """(windows, rows in each, entries)"""
    layout: Layout

    @staticmethod
    def of(logs: Episodes, layout: Layout) -> Windows | None:
        """None if the logs are too short to tell anything."""
        if not layout.period or len(logs.steps.state) < LEAST_STEPS:
            return None
        length = int(np.clip(round(WINDOW / layout.period), 1, min(MOST_WINDOW_STEPS, logs.lengths.max())))
        firsts = np.flatnonzero(logs.clocks + length <= np.repeat(logs.lengths, logs.lengths))
        if len(firsts) < LEAST_STEPS:
            return None
        firsts = spread(firsts, MOST_WINDOWS)
        later = logs.steps.next_state[firsts[:, None] + np.arange(length)]
        return Windows(np.concatenate([logs.steps.state[firsts, None], later], axis=1), layout)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return np.trapezoid(values, axis=1) / (values.shape[1] - 1)

    def rate(self, values: np.ndarray) -> np.ndarray:
        return (values[:, -1] - values[:, 0]) / ((values.shape[1] - 1) * (self.layout.period or 1))

    def spin(self, attitude: np.ndarray) -> np.ndarray:
        return turn_rate(attitude[:, :-1], attitude[:, 1:], self.layout.period or 1).mean(axis=1)

    def misfit(self, rate: np.ndarray, velocity: np.ndarray) -> float:
        """The share of a vector's rate that its logged velocity leaves unexplained."""
        return float(np.sum((rate - self.mean(velocity)) ** 2) / (np.sum(rate**2) + 1e-300))

    def fits_other_frame(self, velocity: BaseVelocity, was_converted: bool = False) -> int | None:
        """The first entry of such a velocity that fits far better in the frame that it was not taken to be in."""
        for first, at in velocity.places(self.layout).items():
            logged, attitude = self.rows[..., first : first + 3], self.rows[..., at : at + 4]
            rate = self.rate(self.rows[..., at - 3 : at]) if velocity.kind == "linear" else self.spin(attitude)
            other = velocity.converted(logged, attitude, back=was_converted)
            if is_far_better(self.misfit(rate, other), self.misfit(rate, logged)):
                return first
        return None


def is_far_better(misfit: float, own: float) -> bool:
    return misfit < WORST_FIT and FAR_BETTER * misfit + LEAST_MISFIT < own


def spread(rows: np.ndarray, most: int) -> np.ndarray:
    """A sample that is the same each time. A fixed stride could meet one phase of a gait only."""
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def turn_rate(now: np.ndarray, then: np.ndarray, seconds: float | np.ndarray) -> np.ndarray:
    """The angular velocity, in the body's frame, that takes one attitude to a nearby one."""
    turn = turn_between(now, then)
    return 2 * np.sign(turn[..., :1]) * turn[..., 1:] / seconds
