"""Gauss-Newton with robust errors and a heavy-tailed prior. It knows no parameter by name."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import minimize_scalar

QUADRATIC_RANGE = 0.5
"""In mean errors."""
PRIOR_TAILS = 2.0
"""Degrees of freedom of Student's t: most of a file is nearly right, and a load in a hand is far out."""
TAIL_WIDENING = 1.7
"""Draws are Gaussian, with so much more prior variance that their 90% interval allows for heavy tails."""
WIDENINGS = 2.0 ** np.arange(19)
MOST_INDEPENDENT = 2500
"""No model is right in all details, so errors count as at most so many. More would bend it to mimic those."""
REFUTING = 4.0
"""A fall in the logarithm of the likelihood."""
SOLE_SHARE = 0.05
"""Of the misfit: the most that a sole cause may leave."""
STEPS_PER_ROUND = 6
LEAST_GAIN = 0.003
"""The share by which a step must shrink the errors for another to be tried."""

Errors = Callable[[np.ndarray], np.ndarray]
"""From the parameters' changes to errors (windows, steps, columns), which are 0 where a window has no step."""


class Prior(NamedTuple):
    """The parameters' changes are `basis` times independent causes, each of which may move one or many."""

    basis: np.ndarray
    spread: np.ndarray
    reach: np.ndarray
    """For each cause: its usual size, and that over which its effect is no longer nearly linear."""
    low: np.ndarray
    high: np.ndarray
    """For each parameter."""

    def changes(self, causes: np.ndarray) -> np.ndarray:
        return (causes @ self.basis.T).clip(self.low, self.high)

    def within_bounds(self, causes: np.ndarray) -> np.ndarray:
        """Each parameter's last cause moves no other, and takes back what it is past its bound."""
        last = self.basis.shape[1] - 1 - self.basis[:, ::-1].argmax(axis=1)
        return causes + np.bincount(last, self.changes(causes) - self.basis @ causes, len(causes))


@dataclass(frozen=True, eq=False)
class Evidence:
    """What some windows of logs say, from the states at which they begin."""

    errors: Errors
    rough_errors: Errors
    """Cheaper ones for the slopes, which need not be exact."""
    live: np.ndarray
    floor: np.ndarray
    """For each column, an error that counts as none."""
    side_errors: Callable[[np.ndarray], np.ndarray]
    """Of what is known apart from the logs, in standard deviations."""

    def scale(self, errors: np.ndarray) -> np.ndarray:
        return np.abs(errors[self.live]).mean(axis=0) + self.floor


def _misfit(errors: np.ndarray) -> float:
    """Of a Laplace distribution with its peak rounded, so that impacts do not rule the fit."""
    return float(np.sum(np.hypot(QUADRATIC_RANGE, errors) - QUADRATIC_RANGE))


class Scan(NamedTuple):
    levels: Sequence[float]
    least_gains: tuple[float, float] = (2 * LEAST_GAIN, 2 * LEAST_GAIN)
    """The share of the misfit that a level must remove, before anything is fitted and after."""


class _Linearised(NamedTuple):
    """The negative logarithm of the likelihood, to second order in the free causes."""

    curvature: np.ndarray
    gradient: np.ndarray
    scores: np.ndarray
    """(windows and side errors, causes): how the gradient would scatter with other logs."""
    redundancy: float
    """How many errors tell as much as one independent error would."""


class Estimation:
    """A search for the most likely causes, which keeps the slopes that it has paid for."""

    def __init__(self, prior: Prior, evidence_at: Callable[[np.ndarray], Evidence]) -> None:
        """`evidence_at` some changes has windows that begin at the states that those would estimate."""
        self.prior, self._evidence_at = prior, evidence_at
        self.causes, self.variances = np.zeros(len(prior.spread)), prior.spread**2
        self._sloped_at, self._radius = np.full(len(self.causes), np.inf), 1.0
        self._refresh()
        self._centre = self._errors
        # For each parameter, the errors' slopes, and a sample of the noise in those.
        self._slopes = np.zeros((len(prior.low), 2, *self._errors.shape), np.float32)

    @property
    def changes(self) -> np.ndarray:
        return self.prior.changes(self.causes)

    @property
    def explained(self) -> bool:
        """Whether no error is left."""
        return bool((self.scale < 2 * self._evidence.floor).all())

    def switch_if_better(
        self, evidence_at: Callable[[np.ndarray], Evidence], concerned: Sequence[int], rng: np.random.Generator
    ) -> bool:
        """For a choice between two kinds of model. The causes `concerned` are fitted anew in each, to be fair."""
        other = copy.copy(self)
        other._evidence_at = evidence_at
        other._refresh()
        for each in (self, other):
            for secant in (0.25, 0.12):
                each._fit_only(concerned, secant, rng)
        if better := np.mean(np.log(self.scale / other.scale)) > LEAST_GAIN:
            self._evidence_at, self.causes = evidence_at, other.causes
            self._refresh()
        return bool(better)

    def _fit_only(self, causes: Sequence[int], secant: float, rng: np.random.Generator) -> None:
        sloped_at, variances = self._sloped_at, self.variances
        self._sloped_at, self.variances = np.full(len(sloped_at), np.inf), variances.copy()
        self.differentiate(causes, secant, rng)
        self.descend()
        self._sloped_at, self.variances = sloped_at, variances

    def scan(self, scans: Mapping[int, Scan], first: bool) -> None:
        """For what slopes miss, as when a foot that sticks does not feel a small change of friction."""
        for cause, (own, least_gains) in scans.items():
            misfits = [self._rough_misfit(cause, level) for level in own]
            if min(misfits) < (1 - least_gains[not first]) * self._rough_misfit(cause, self.causes[cause]):
                self.causes = self._with(cause, own[np.argmin(misfits)])
        self._errors = self._evidence.errors(self.changes)

    def settle_alone(self) -> bool:
        """Moves one cause, if that explains most of the error. In a joint step, rough slopes may stall it."""
        free, (curvature, gradient, *_) = self._free, self._linearised()
        steps, usual = -gradient / (np.diag(curvature) + 1e-12), _misfit(self._errors / self.scale)

        for index in np.argsort(steps * gradient)[:3]:
            cause, step, least = free[index], steps[index], usual
            # Spikes in the slopes, as at a contact's onset, make the step far too short.
            while (further := self._misfit_at(self.causes[cause] + step, cause)) < least:
                step, least = 2 * step, further
            if least < usual / 2:
                bounds = sorted(self.causes[cause] + np.array([0, step]))
                best = minimize_scalar(
                    self._misfit_at, bounds=bounds, args=(cause,), options={"maxiter": 30, "xatol": 1e-7}
                )
                if best.fun < SOLE_SHARE * usual:
                    self.causes = self._with(cause, best.x)
                    self.variances[cause] = max(self.variances[cause], best.x**2)
                    self._refresh()
                    return True
        return False

    def slide_to(self, changes: np.ndarray) -> None:
        """Along a valley, unless the logs tell its ends apart."""
        weighted = self.prior.spread[:, None] ** 2 * self.prior.basis.T
        causes = self.causes + weighted @ np.linalg.solve(self.prior.basis @ weighted, changes - self.changes)
        errors = self._evidence.errors(self.prior.changes(causes))
        if _misfit(errors / self.scale) <= _misfit(self._errors / self.scale) + REFUTING:
            self.causes, self._errors = causes, errors

    def _with(self, cause: int, level: float) -> np.ndarray:
        return np.where(np.arange(len(self.causes)) == cause, level, self.causes)

    def _misfit_at(self, level: float, cause: int) -> float:
        return _misfit(self._evidence.errors(self.prior.changes(self._with(cause, level))) / self.scale)

    def _rough_misfit(self, cause: int, level: float) -> float:
        return _misfit(self._evidence.rough_errors(self.prior.changes(self._with(cause, level))) / self.scale)

    def differentiate(self, causes: Sequence[int], secant: float, rng: np.random.Generator) -> None:
        """By central differences over the share `secant` of each cause's reach. Only these causes may then move."""
        self._centre = self._evidence.rough_errors(self.changes)
        for cause in causes:
            moved = self.prior.basis[:, cause]
            shift = secant * self.prior.reach[cause] * moved
            self.difference(self.changes + shift, self.changes - shift, moved, rng)
            self._sloped_at[cause] = self.causes[cause]

    def difference(self, above: np.ndarray, below: np.ndarray, blamed: np.ndarray, rng: np.random.Generator) -> None:
        """Broyden's update: the slopes of the parameters `blamed` are changed to fit the errors at these two points."""
        above, below = (x.clip(self.prior.low, self.prior.high) for x in (above, below))
        higher, lower = (self._evidence.rough_errors(x) for x in (above, below))
        one_sided = np.array_equal(above, self.changes) or np.array_equal(below, self.changes)
        # If errors are rough in a parameter, a second difference has three times the noise of a first.
        noise = (higher + lower - 2 * self._centre) * rng.choice([-1, 1], (*higher.shape[:2], 1)) / np.sqrt(3)
        moved, step = np.flatnonzero(above != below), above - below
        surprise = np.stack([higher - lower, 0 * noise if one_sided else noise])
        surprise -= np.tensordot(step[moved].astype(np.float32), self._slopes[moved], 1)
        self._slopes[blamed != 0] += (surprise / (blamed @ step)).astype(np.float32)

    def moved(self, causes: Sequence[int], share: float) -> list[int]:
        """Those whose slopes are from further away than this share of their reach."""
        return [x for x in causes if abs(self.causes[x] - self._sloped_at[x]) > share * self.prior.reach[x]]

    def descend(self) -> float:
        """Several steps by the present slopes. Gives their gain, as the share by which errors would shrink for it."""
        self._radius, gains = 0.5, [self._step()]
        while gains[-1] > LEAST_GAIN and len(gains) < STEPS_PER_ROUND:
            gains.append(self._step())
        self._refresh()
        return sum(gains)

    def draws(self, suspects: Sequence[int], rng: np.random.Generator, count: int) -> np.ndarray:
        """Of the changes. Each window's score gets a random weight, so errors that go together count once.

        Slopes miss an effect that only sets in further away, as that of a force limit which the logs never reach. So
        the `suspects` are tried out over their whole prior range.
        """
        # No prior need be much wider than its cause has turned out.
        self.variances = TAIL_WIDENING * np.minimum(self.variances, self.prior.spread**2 + 4 * self.causes**2)
        free, (curvature, _, scores, redundancy) = self._free, self._linearised(wary=True)
        precision = 1 / self.variances[free]
        pushes = rng.normal(size=(count, len(scores))) @ scores + rng.normal(size=(count, len(free))) * precision**0.5
        causes = np.tile(self.causes, (count, 1))
        causes[:, free] += np.linalg.solve(curvature + np.diag(precision), pushes.T).T
        for cause in suspects:
            spread = (self.variances[cause] / TAIL_WIDENING) ** 0.5
            ends = [self._unrefuted(cause, self.causes[cause] + way * 2.5 * spread, redundancy) for way in (-1, 1)]
            allowed = rng.normal(self.causes[cause], spread, count).clip(*ends)
            if allowed.std() > causes[:, cause].std() or causes[:, cause].std() > spread / 2:
                causes[:, cause] = allowed
        return self.prior.changes(causes)

    def _unrefuted(self, cause: int, end: float, redundancy: float) -> float:
        """The furthest level on the way to `end` that the logs allow."""
        own = self.causes[cause]
        most = _misfit(self._errors / self.scale) + REFUTING * redundancy
        levels = own + (end - own) * np.array([1, 0.5, 0.25, 0.12])
        return next((level for level in levels if self._misfit_at(level, cause) <= most), own)

    @property
    def _free(self) -> np.ndarray:
        return np.flatnonzero(np.isfinite(self._sloped_at))

    def _refresh(self) -> None:
        self._evidence = self._evidence_at(self.changes)
        self._errors = self._evidence.errors(self.changes)
        self.scale = self._evidence.scale(self._errors)

    def _linearised(self, wary: bool = False) -> _Linearised:
        errors, basis = self._errors / self.scale, self.prior.basis[:, self._free]
        root = np.hypot(QUADRATIC_RANGE, errors) ** -0.5
        weights = (root / self.scale).astype(np.float32)

        def of_causes(slopes: np.ndarray) -> np.ndarray:
            return basis.T @ (slopes * weights).reshape(len(basis), -1)

        slopes = of_causes(self._slopes[:, 0])
        scores = (slopes * (root * errors).ravel()).reshape(len(slopes), len(errors), -1).sum(axis=2).T
        curvature = slopes @ slopes.T
        together, apart = len(scores) * scores.var(axis=0), np.diag(curvature)
        redundancy = max(float(np.median(together[apart > 0] / apart[apart > 0])), 1.0) if apart.any() else 1.0
        redundancy = max(redundancy, self._evidence.live.sum() * len(self.scale) / MOST_INDEPENDENT)
        if wary:  # noise in the slopes would pass for knowledge of what the logs leave open
            noise = of_causes(self._slopes[:, 1])
            whole = curvature + np.diag(1e-9 * apart + 1e-3 / self.variances[self._free])
            unsound, directions = eigh(noise @ noise.T, whole)
            sound = whole @ directions * (1 - unsound).clip(0, 1) @ directions.T
            # Reweighting bounds the misfit from above, with more curvature than that has.
            live = root[self._evidence.live]
            true_share = np.mean(QUADRATIC_RANGE**2 * live**6) / np.mean(live**2)
            curvature, scores = true_share * sound @ curvature @ sound.T, scores @ sound.T
        curvature, scores = curvature / redundancy, scores / redundancy
        side = self._evidence.side_errors(self.changes)
        nudged = [self._evidence.side_errors(self.changes + 1e-5 * moved) for moved in basis.T]
        side_slopes = (np.transpose(nudged) - side[:, None]) / 1e-5
        return _Linearised(
            curvature + side_slopes.T @ side_slopes,
            scores.sum(axis=0) + side @ side_slopes,
            np.vstack([scores - scores.mean(axis=0), side_slopes]),
            redundancy,
        )

    def _step(self) -> float:
        self.scale = self._evidence.scale(self._errors)
        free, (curvature, gradient, _, redundancy) = self._free, self._linearised()
        prior, evidence, own = self.prior, self._evidence, self.causes[free]
        variances = relevance(curvature, curvature @ own - gradient, prior.spread[free] ** 2, self.variances[free])
        # A cause that has become needless is drawn back by degrees, while the others take over.
        self.variances[free] = variances = np.maximum(variances, own**2 / 30)
        curvature, gradient = curvature + np.diag(1 / variances), gradient + own / variances

        def objective(causes: np.ndarray, errors: np.ndarray) -> float:
            known = np.sum(evidence.side_errors(prior.changes(causes)) ** 2) + np.sum(causes**2 / self.variances)
            return _misfit(errors / self.scale) / redundancy + known / 2

        least = objective(self.causes, self._errors)
        for _ in range(4):
            causes = self.causes.copy()
            causes[free] += (step := self._bounded_step(curvature, gradient))
            causes = prior.within_bounds(causes)
            size, errors = np.abs(step / prior.reach[free]).max(), evidence.errors(prior.changes(causes))
            if objective(causes, errors) < least:
                further = prior.within_bounds(2 * causes - self.causes)  # reweighted steps fall short
                if objective(further, longer := evidence.errors(prior.changes(further))) < objective(causes, errors):
                    causes, errors = further, longer
                self.causes, self._errors, self._radius = causes, errors, min(max(self._radius, 2 * size), 1.0)
                return (least - objective(causes, errors)) * redundancy / (evidence.live.sum() * len(self.scale))
            self._radius = size / 3
        return 0.0

    def _bounded_step(self, curvature: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Levenberg-Marquardt within the trust radius. A parameter that would pass its bound is held on it."""
        prior, basis, reach = self.prior, self.prior.basis[:, self._free], self.prior.reach[self._free]
        changes, damping = prior.basis @ self.causes, 0.0
        stiffness = 1e3 * (basis**2 @ np.diag(curvature))
        while True:
            held, ends = np.zeros(len(changes), bool), changes.copy()
            for _ in range(5):
                springs = basis[held].T * stiffness[held]
                matrix = curvature + np.diag(damping / reach**2) + springs @ basis[held]
                step = np.linalg.solve(matrix, springs @ (ends - changes)[held] - gradient)
                wanted = changes + basis @ step
                if not (past := ~held & ((wanted < prior.low - 1e-9) | (wanted > prior.high + 1e-9))).any():
                    break
                held, ends[past] = held | past, wanted.clip(prior.low, prior.high)[past]
            if np.abs(step / reach).max() <= self._radius or damping > 1e18:
                return step
            damping = max(4 * damping, 1.0)


def relevance(curvature: np.ndarray, pull: np.ndarray, usual: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Each cause's prior variance: the `usual` one, unless a likelihood exp(pull x - x curvature x / 2) calls for more.

    From `variances`, one changes at a time, by what raises the marginal likelihood most (Tipping and Faul, 2003). So
    one cause that explains an error comes before several that could mimic it.
    """
    usual, variances = usual[:, None], variances.copy()
    covariance = np.linalg.inv(curvature + np.diag(1 / variances))
    for _ in variances:
        own = np.maximum(np.diag(covariance), 1e-300)[:, None]
        # What the logs say of each cause, with the others free.
        precision, evidence = np.maximum(1 / own - 1 / variances[:, None], 0), (covariance @ pull)[:, None] / own
        tried = np.hstack([variances[:, None], usual * WIDENINGS])
        merit = evidence**2 * tried / (1 + precision * tried) - np.log1p(precision * tried)
        merit -= PRIOR_TAILS * (np.log(tried) + usual / tried)
        cause, level = np.unravel_index(np.argmax(gains := merit - merit[:, :1]), merit.shape)
        if gains[cause, level] < 0.2:
            break
        change, column = 1 / tried[cause, level] - 1 / variances[cause], covariance[:, cause]
        covariance = covariance - np.outer(column, column) * change / (1 + change * column[cause])
        variances[cause] = tried[cause, level]
    return variances
