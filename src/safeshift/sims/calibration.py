"""A bounded fit of an MJCF model's physical parameters to logged steps.

Parameters join the fit one at a time, and only while each explains much of the error. Fitting all at once
lets them conspire to mimic an error that none of them causes, which goes wrong away from the logs.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy.optimize import approx_fprime, least_squares

from safeshift.core.episodes import Transitions
from safeshift.core.settings import Discount
from safeshift.core.task import Task
from safeshift.sims.drafts import with_euler
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.parameters import FORCE_LIMIT, FRICTION, Parameter, changed, parameters_of, shifts_of

NUDGE = 5e-3
NEGLIGIBLE_CHANGE = 1e-3
NEGLIGIBLE_ERROR = 1e-4
EXPLAINED_ERROR = 5e-3
PRIOR = 1e-3
USUAL_SUSPECTS = ("mass", "armature", "damping", "dry friction")
"""What a model made from drawings gets wrong. Too much mass can hide too little armature, so these are also
tried together."""


class Fitted(NamedTuple):
    changes: dict[Parameter, float]
    misfit: float

    @property
    def physical(self) -> bool:
        return all(part.allows(change) for part, change in self.changes.items())


@dataclass(frozen=True)
class Calibration:
    steps: PositiveInt = 400
    """How many logged steps to fit to."""
    most_parameters: PositiveInt = 8
    shortlist: PositiveInt = 3
    """How many of the most promising parameters are fitted in each round, to keep the best."""
    least_gain: Discount = 0.06
    """The share of the remaining error that a parameter must explain to join."""
    least_whole_gain: Discount = 0.7
    """The share of the remaining error that a fit of every part at once must explain to take over."""
    outlier_threshold: PositiveFloat = 0.01
    """Errors beyond this share of a usual step count linearly, so that impacts do not rule the fit."""
    moves_links: bool = True

    def for_task(self, task: Task) -> Calibration:
        """Trials are judged by the file's own kinematics, so a task that reads signals must train with those."""
        return replace(self, moves_links=False) if task.needs else self

    def fit(
        self,
        simulator: MujocoSimulator,
        logged: Transitions,
        rng: np.random.Generator,
        start: dict[Parameter, float] | None = None,
        force: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
    ) -> dict[Parameter, float]:
        """The changes that explain the logged steps, while `force` acts. None lies on an unphysical bound."""
        order, draft = rng.permutation(len(logged.state)), with_euler(simulator, simulator.substeps)

        def search_on(count: int) -> _Search:
            steps = logged.select(order[:count])
            pushes = None if force is None else force(steps.state, steps.action)
            return _Search(
                simulator, draft, steps, pushes, logged.usual_change(), self.outlier_threshold, self.moves_links
            )

        search = search_on(self.steps)
        best = self._grown(search, search.fitted(start or {}))
        if best.misfit >= NEGLIGIBLE_ERROR and force is None:
            # The first of each quantity is that of the whole robot.
            suspects = {p.quantity: p for p in reversed(parameters_of(simulator.model)) if p.quantity in USUAL_SUSPECTS}
            rival = search.rough_if_enough(best).refine(dict.fromkeys(suspects.values(), 0.0))
            # Under sensor noise the two differ little, so more steps decide.
            if rival.physical and rival.misfit < (1 + self.least_gain) * best.misfit:
                wider = search_on(3 * self.steps).rough_if_enough(best)
                if (rival := wider.refine(rival.changes)).physical and rival.misfit < wider.fitted(best.changes).misfit:
                    best = self._grown(search, search.fitted(rival.changes))
        if best.misfit >= EXPLAINED_ERROR:
            whole = search.rough_if_enough(best).wholly(best, (1 - self.least_whole_gain) * best.misfit)
            best = whole or best
        return {part: change for part, change in best.changes.items() if abs(change) > NEGLIGIBLE_CHANGE}

    def _grown(self, search: _Search, best: Fitted) -> Fitted:
        for _ in range(self.most_parameters - len(best.changes)):
            if best.misfit < NEGLIGIBLE_ERROR:
                break
            challenger = search.rough_if_enough(best).extended(best, self.shortlist)
            if challenger.misfit > (1 - self.least_gain) * best.misfit:
                break
            best = search.rough_if_enough(challenger).polished(challenger)
        return best


@dataclass(frozen=True)
class _Search:
    simulator: MujocoSimulator
    draft: MujocoSimulator
    """Gives the slopes, which need not be exact."""
    steps: Transitions
    force: np.ndarray | None
    scale: np.ndarray
    threshold: float
    moves_links: bool

    def errors(self, simulator: MujocoSimulator, changes: dict[Parameter, float]) -> np.ndarray:
        predicted = changed(simulator, changes).step(self.steps.state, self.steps.action, self.force).next_state
        return ((predicted - self.steps.next_state) / self.scale)[:, simulator.velocities].ravel()

    def fitted(self, changes: dict[Parameter, float]) -> Fitted:
        return Fitted(changes, float(np.abs(self.errors(self.simulator, changes)).mean()))

    def rough_if_enough(self, fit: Fitted) -> _Search:
        """In the draft throughout, if that is far closer to the simulator than the simulator is to the logs."""
        roughness = np.abs(self.errors(self.draft, fit.changes) - self.errors(self.simulator, fit.changes)).mean()
        return replace(self, simulator=self.draft) if roughness < 0.1 * fit.misfit else self

    def slopes(self, changes: dict[Parameter, float]) -> np.ndarray:
        """(errors, parameters)."""
        slopes = approx_fprime(
            list(changes.values()), lambda x: self.errors(self.draft, dict(zip(changes, x, strict=True))), NUDGE
        )
        # A nudge that makes or breaks a contact gives a jump, which would pass for a steep slope.
        limit = 3 * np.quantile(np.abs(slopes), 0.98, axis=0)
        return slopes.clip(-limit, limit)

    def extended(self, fit: Fitted, shortlist: int) -> Fitted:
        """The best physical fit with one more parameter."""

        def best_of(starts: list[dict[Parameter, float]], best: Fitted) -> Fitted:
            return min([best, *(new for new in map(self.refine, starts) if new.physical)], key=lambda new: new.misfit)

        ranked = self.ranked(fit.changes)
        best = best_of([*(fit.changes | {p: 0.0} for p in ranked[:shortlist]), self.friction_scanned(fit.changes)], fit)
        # A wheel that is too small hangs in the air and shows no slope, so it is approached from above.
        best = best_of([fit.changes | {part: 0.1} for part in ranked if part.quantity == "wheel size"], best)
        if any(part.quantity == "link offset" for part in best.changes.keys() - fit.changes):
            # Slopes barely tell the links of a leg apart, and no learned force can make up for the wrong one.
            links = [part for part in ranked[shortlist:] if part.quantity == "link offset"]
            best = best_of([fit.changes | {link: 0.0} for link in links[:shortlist]], best)
        return best

    def ranked(self, changes: dict[Parameter, float]) -> list[Parameter]:
        """The other parameters, by how much error each would explain if the simulator were linear in it."""
        others = [part for part in parameters_of(self.simulator.model) if part not in changes]
        others = [part for part in others if self.moves_links or part.quantity != "link offset"]
        errors, slopes = self.errors(self.simulator, changes), self.slopes(changes | dict.fromkeys(others, 0.0))

        left = [
            self.unexplained(errors, slopes[:, [*range(len(changes)), len(changes) + i]]) for i in range(len(others))
        ]
        return [others[index] for index in np.argsort(left)]

    def unexplained(self, errors: np.ndarray, slopes: np.ndarray) -> float:
        """The misfit that would be left if the simulator were linear."""
        left = errors
        for _ in range(5):
            weight = (self.threshold**2 + left**2) ** -0.25
            left = errors - slopes @ np.linalg.lstsq(slopes * weight[:, None], errors * weight)[0]
        return np.abs(left).mean()

    def wholly(self, fit: Fitted, wanted: float) -> Fitted | None:
        """Of every part at once, if that leaves a misfit under `wanted`. A load in a hand changes several together."""
        model = self.simulator.model
        parts = [
            p for p in parameters_of(model) if (p.part and p.quantity != "link offset") or p in (FRICTION, FORCE_LIMIT)
        ]
        start = dict.fromkeys([*parts, *shifts_of(model)], 0.0)
        # The errors that it would have to explain are large, so it is linear in them only roughly.
        if self.unexplained(self.errors(self.simulator, fit.changes), self.slopes(start | fit.changes)) > 2 * wanted:
            return None
        whole = self.refine(start, 0.02, PRIOR, 30)
        return whole if whole.misfit < wanted else None

    def friction_scanned(self, changes: dict[Parameter, float]) -> dict[Parameter, float]:
        """Slopes miss friction: a foot that sticks does not feel a small change in it."""
        trials = [changes | {FRICTION: level} for level in (-1.6, -1.0, -0.6, -0.3, 0.3, 0.6, 1.0, 1.6)]
        return min(trials, key=lambda trial: np.abs(self.errors(self.simulator, trial)).mean())

    def polished(self, fit: Fitted) -> Fitted:
        """With exact slopes and more care. Where contacts are stiff, half a percent off still drifts."""
        better = replace(self, draft=self.simulator, threshold=self.threshold / 10).refine(fit.changes, 5e-4)
        return better if better.physical and better.misfit < fit.misfit else fit

    def refine(
        self, changes: dict[Parameter, float], tolerance: float = 5e-3, prior: float = 0, tries: int = 12
    ) -> Fitted:
        """`prior` pulls changes that the steps leave open toward none."""
        pull = prior * np.sqrt(len(self.steps.state)) * np.eye(len(changes))[: len(changes) if prior else 0]

        def named(vector: np.ndarray) -> dict[Parameter, float]:
            return dict(zip(changes, vector.tolist(), strict=True))

        result = least_squares(
            lambda vector: np.r_[self.errors(self.simulator, named(vector)), pull @ vector],
            list(changes.values()),
            jac=lambda vector: np.vstack([self.slopes(named(vector)), pull]),
            bounds=np.transpose([part.limits for part in changes]),
            method="trf" if prior else "dogbox",
            loss=_reweighted_soft_l1,
            f_scale=self.threshold,
            ftol=tolerance,
            xtol=tolerance / 50,
            max_nfev=tries,
        )
        return Fitted(named(result.x), float(np.abs(result.fun[: len(result.fun) - len(pull)]).mean()))


def _reweighted_soft_l1(squared: np.ndarray) -> np.ndarray:
    """SciPy's `soft_l1` without its second derivative, with which large errors make the steps erratic."""
    root = np.sqrt(1 + squared)
    return np.stack([2 * (root - 1), 1 / root, np.zeros_like(root)])
