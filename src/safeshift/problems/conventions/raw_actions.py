"""Whether the logged actions are the servos' targets, or a policy's output before its scale and offset."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from safeshift.problems.conventions.motion import Motion
from safeshift.problems.conventions.stepping import Change, Stepper

FAR_BETTER = 3
"""How many times closer a joint must follow the mapped actions than any fault of the model lets it follow these."""
STILL, BEST_FIT, WORST_FIT = 0.1, 0.02, 0.7
"""Shares of a joint's spread: of the liveliest one's, an error that needs no explaining, and a useless fit's."""
ALIKE = 1.25
"""The ratio within which two scales are taken for one."""
ENCODER_ZERO = 0.3
"""In radians or metres: the largest offset that is left to the fit."""
WRONG_FORCES, LIKELY_FORCES = (0.0, 10.0), (1 / 3, 3.0)
"""Bounds of a factor on the lead over its joint that the model's servo needs for a force."""
TRIED_SCALES = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.7, 1.0)
TRIED_GAINS = (0.1, 0.2, 1 / 3, 0.6, 1.7, 3.0)

type Bounds = tuple[float, float]
ANY, POSITIVE = (-np.inf, np.inf), (0.0, np.inf)


class ActionMap(NamedTuple):
    """For each drive."""

    scale: np.ndarray
    offset: np.ndarray


def action_map(motion: Motion, stepper: Stepper | None) -> ActionMap | None:
    """A servo lags its target by its load. Only steps of the model show that of legs, unless it was logged."""
    if not (servos := np.flatnonzero(motion.drives.holding)).size:
        return None
    if motion.force is None and motion.drives.on_ground[servos].any():
        return None if stepper is None else _by_steps(stepper)
    return _by_forces(motion, [_Servo(motion, drive) for drive in servos])


def _by_forces(motion: Motion, servos: list[_Servo]) -> ActionMap | None:
    """None unless at least half of the servos that move show one: a single joint may just press on something."""
    liveliest = max(servo.spread for servo in servos)
    moving = [x for x in servos if x.spread > STILL * liveliest and np.ptp(motion.action[0, :, x.drive])]
    followed = {x: fit for x in moving if (fit := x.mapped()).error < WORST_FIT * x.spread and fit.scale > 0}
    raw = [x for x, fit in followed.items() if not x.fits_as_logged(FAR_BETTER * fit.error + BEST_FIT * x.spread)]
    if not raw or 2 * len(raw) < len(moving):
        return None
    found = ActionMap(np.ones(len(motion.drives.dofs)), np.zeros(len(motion.drives.dofs)))
    usual = np.median([fit.scale for fit in followed.values()])
    for servo in servos:
        own = followed[servo].scale if servo in followed else usual
        found.scale[servo.drive] = scale = usual if 1 / ALIKE < own / usual < ALIKE else own
        found.offset[servo.drive] = servo.mapped(_exactly(scale)).offset
    return found


def _by_steps(stepper: Stepper) -> ActionMap | None:
    """Round scales about likely poses, against the logged targets under servos of any stiffness."""
    motion = stepper.motion
    actions, positions = motion.columns["action"], motion.columns["position"]
    holding, keyframe = motion.drives.holding, stepper.rows.instruments.keyframe()
    servos = holding != 0

    def sending(scale: np.ndarray | float, offset: np.ndarray | float, held: float = 0) -> Change:
        def change(table: np.ndarray) -> np.ndarray:
            table = table.copy()
            command = scale * table[..., actions] + offset + held * holding * table[..., positions]
            table[..., actions[servos]] = command[..., servos]
            return table

        return change

    poses = [np.zeros(len(holding))] + ([] if keyframe is None else [holding * keyframe[motion.drives.positions]])
    maps = {}
    for scale in TRIED_SCALES:
        centred = holding * motion.position.mean(axis=0) - scale * motion.action[0].mean(axis=0)
        # The sag would pass for a part of the offset, so a pose that is near enough is taken as it is.
        errors = [np.abs((pose - centred)[servos] / holding[servos]).mean() for pose in poses]
        offset = poses[np.argmin(errors)] if min(errors) < ENCODER_ZERO else centred
        if scale < 1 / ALIKE**2 or np.abs(offset[servos] / holding[servos]).mean() > ENCODER_ZERO:
            maps[sending(scale, offset)] = ActionMap(np.where(servos, scale, 1), np.where(servos, offset, 0))
    best = stepper.far_better(list(maps), rivals=[sending(gain, 0, 1 - gain) for gain in TRIED_GAINS])
    return maps[best[0]] if best else None


class _Fit(NamedTuple):
    error: float
    scale: float
    offset: float


@dataclass(frozen=True, eq=False)
class _Servo:
    motion: Motion
    drive: int

    @property
    def held(self) -> np.ndarray:
        """The joint's position, as the command that would hold it there."""
        return self.motion.drives.holding[self.drive] * self.motion.position[:, self.drive]

    @property
    def spread(self) -> float:
        return float(self.held.std())

    @property
    def forces(self) -> list[np.ndarray]:
        motion = self.motion
        return [x[:, self.drive] for x in ((motion.inertial, motion.load) if motion.force is None else (motion.force,))]

    def mapped(self, scales: Bounds = POSITIVE) -> _Fit:
        """The model's forces are trusted unless they plainly do not fit, since gravity's can pass for a scale."""
        trusted, free = (
            self._fit(self.motion.likeliest[0], scales, ANY, [sum(self.forces[1:], self.forces[0])], factors)
            for factors in (_exactly(1), LIKELY_FORCES)
        )
        return free if self.motion.force is not None or 2 * free.error < trusted.error else trusted

    def fits_as_logged(self, error: float) -> bool:
        """Whether some delay and some wrong model bring the joint within this `error` of the logged targets."""
        motion = self.motion
        zero, leeway = ENCODER_ZERO * abs(motion.drives.holding[self.drive]), ALIKE ** (1 + (motion.force is None))
        # The likeliest first, which settles it for sound logs.
        delays = sorted(range(len(motion.delays)), key=lambda delay: abs(delay - motion.likeliest[0]))
        about = float(motion.action[0, :, self.drive].mean())
        fits = (self._fit(x, (1 / leeway, leeway), (-zero, zero), self.forces, WRONG_FORCES, about) for x in delays)
        return any(fit.error <= error for fit in fits)

    def _fit(
        self, delay: int, scales: Bounds, offsets: Bounds, forces: list[np.ndarray], factors: Bounds, about: float = 0
    ) -> _Fit:
        """Of the position as the action, scaled `about` a value and offset, less the leads that the forces take."""
        actions = self.motion.action[:, :, self.drive]
        velocity = self.motion.velocity[:, self.drive] * np.sign(self.motion.drives.gain[self.drive])
        terms = [
            (actions[delay] - about, scales),
            (np.ones(len(velocity)), offsets),
            *((-force, factors) for force in forces),
            *((-friction, POSITIVE) for friction in (velocity, np.sign(velocity))),
            # For a delay between two of those that are tried.
            *((actions[x] - actions[delay], ANY) for x in (delay - 1, delay + 1) if 0 <= x < len(actions)),
        ]
        columns, bounds = zip(*terms, strict=True)
        fit = lsq_linear(np.column_stack(columns), self.held - about, tuple(np.transpose(bounds)), "bvls")
        return _Fit(float(np.sqrt(np.mean(fit.fun**2))), *fit.x[:2])


def _exactly(value: float) -> Bounds:
    return value, value + 1e-9
