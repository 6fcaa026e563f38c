"""Fitting an MJCF model's parameters to logged readings."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from safeshift.core.episodes import Episodes
from safeshift.core.journal import Journal
from safeshift.core.problem import Problem
from safeshift.identify.candidates import Candidates
from safeshift.identify.estimation import Estimation, Evidence, Scan
from safeshift.identify.fitted import Fitted
from safeshift.identify.replay import Windows
from safeshift.sims.drafts import with_euler
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.parameters import touches

DRAWS = 400
NEGLIGIBLE_ERROR = 2e-4
"""As a share of a reading's usual change in a step."""
LEAST_ROUND_GAIN = 0.02
SECANTS = (0.25, 0.12, 0.06)
"""In reaches, round by round. Contacts make small differences useless."""
MEMORIES = 4
"""The length of a window."""
SHORTEST_WINDOW, USUAL_WINDOW = 9, 25
"""In steps. Longer windows, as at high rates, are no fewer."""
SCALES_ERROR = 0.01
"""Of `total_mass`."""
COMMON_SCALE_ERROR = 0.2
SCANS = {
    "friction": Scan([-1.6, -1.0, -0.6, -0.3, 0.3, 0.6, 1.0, 1.6], least_gains=(0.5, 0.2)),
    "force limit": Scan([-1.8, -1.3, -0.9, -0.6, -0.3], least_gains=(0.7, 0.3)),
    "wheel size": Scan([0.05, 0.1, 0.2]),
}
"""Levels to try of the quantities that have no effect until they pass some threshold.

In a model that is still far off, sliding feet or stalling motors would hide other errors, so those take a large gain.
"""
CONTACT = ("friction", "contact time constant", "contact damping")


@dataclass(frozen=True)
class ParameterFit:
    steps: PositiveInt = 1000
    """How many logged steps to fit to. Logs at a high rate get more."""
    rounds: NonNegativeInt = 6
    """At most, for what all parts share and again for each part. With 0 the simulator is taken as given."""
    memory: tuple[PositiveFloat, PositiveFloat] = (0.1, 0.017)
    """In seconds, without contacts and with them: how soon the replay is pulled to the readings.

    A long one shows errors that add up slowly. But one that stays apart for long meets other contacts than the robot.
    """

    def gain(self, file: MujocoSimulator) -> float:
        return -float(np.expm1(-file.control_period / self.memory[touches(file.model)]))

    def fit(self, problem: Problem, fixed: Collection[str], rng: np.random.Generator, journal: Journal) -> Fitted:
        file, logs = problem.simulator, problem.logs
        assert isinstance(file, MujocoSimulator) and logs is not None
        candidates = Candidates.of(file, logs, problem.sensors, fixed)
        cone, changes, draws = journal.once(rng, lambda: self._searched(candidates, logs, problem.total_mass, rng))
        return Fitted(candidates.with_cone(cone), changes, draws)

    def _searched(
        self, candidates: Candidates, logs: Episodes, total_mass: float | None, rng: np.random.Generator
    ) -> tuple[int, np.ndarray, np.ndarray]:
        """First for what all parts share, and then for each part."""
        (prior, names), cone = candidates.prior, int(candidates.file.model.opt.cone)
        evidence = partial(self._evidence, windows=self._windows(candidates, logs), total_mass=total_mass)
        search = Estimation(prior, partial(evidence, candidates))
        shared, scans = [cause for cause, name in enumerate(names) if name], _scans(candidates)
        # Soft or slippery contacts would mimic a link of the wrong length, so lengths do not wait.
        coarse = sorted({*shared, *np.flatnonzero(prior.basis[candidates.among("link offset")].any(axis=0)).tolist()})
        for stage in (coarse, range(len(names))):
            for done in range(self.rounds):
                if done < 2:
                    search.scan(scans, first=stage is coarse and not done)
                # The shape of MuJoCo's friction cone also sets its contacts' softness, which friction would mimic.
                if done == 1 and touches(candidates.file.model):
                    other = partial(evidence, candidates.with_cone(1 - cone))
                    cone ^= search.switch_if_better(other, [cause for cause in shared if names[cause] in CONTACT], rng)
                secant = SECANTS[min(done + (stage is not coarse), len(SECANTS) - 1)]
                parts = search.moved([cause for cause in stage if cause not in shared], 2 * secant)
                search.differentiate([*parts, *shared], secant, rng)
                if stage is not coarse:  # slopes that are each a little off would not add up to none along this valley
                    ends = (candidates.scaled(search.changes, way * SECANTS[-1]) for way in (1, -1))
                    search.difference(next(ends), next(ends), candidates.among("mass").astype(float), rng)
                if stage is coarse and not done and search.settle_alone():
                    if search.explained:
                        break
                elif search.descend() < LEAST_ROUND_GAIN or search.explained:
                    break
            if search.explained:
                break
        # Where errors are tiny, the least fault of a slope outweighs all that is known of the scale.
        found = search.changes
        if excess := np.log(candidates.mass(found) / total_mass) if total_mass else candidates.common_scale(found):
            search.slide_to(candidates.scaled(found, -excess))
        return cone, search.changes, search.draws([cause for cause in shared if names[cause] in SCANS], rng, DRAWS)

    def _windows(self, candidates: Candidates, logs: Episodes) -> Windows:
        length = max(round(MEMORIES / self.gain(candidates.file)), SHORTEST_WINDOW)
        if not candidates.measurements.shows_motion:  # what nothing measures is slower to show its errors
            length *= 2
        length = max(min(length, len(logs.steps.state) // 16), 2)
        return Windows.spread(logs, length, max(self.steps, self.steps * length // USUAL_WINDOW))

    def _evidence(
        self, candidates: Candidates, changes: np.ndarray, windows: Windows, total_mass: float | None
    ) -> Evidence:
        file, gain = candidates.file, self.gain(candidates.file)
        settling = windows.rows.shape[1] // 6  # the first errors show mostly those of the first state
        starts = windows.starts(candidates.simulator(changes), candidates.sensors(changes), gain)

        def errors(base: MujocoSimulator, changes: np.ndarray) -> np.ndarray:
            simulator = candidates.simulator(changes, base)
            return windows.replayed(simulator, candidates.sensors(changes), starts, gain).innovations[:, settling:]

        def side_errors(changes: np.ndarray) -> np.ndarray:
            weighed = [] if total_mass is None else [np.log(candidates.mass(changes) / total_mass) / SCALES_ERROR]
            return np.array([*weighed, candidates.common_scale(changes) / COMMON_SCALE_ERROR])

        before, after = candidates.measurements.logged(windows.logs)
        floor = NEGLIGIBLE_ERROR * (after - before).std(axis=0) + 1e-6
        rough = with_euler(file, file.substeps)
        return Evidence(partial(errors, file), partial(errors, rough), windows.live[:, settling:], floor, side_errors)


def _scans(candidates: Candidates) -> dict[int, Scan]:
    """By cause, the levels to try."""
    delays = [
        Scan(np.linspace(*each.limits, 14).tolist()) for each in candidates.parameters if each.quantity == "delay"
    ]
    levels = SCANS | dict(zip(["delay"], delays, strict=False))
    return {cause: levels[name] for cause, name in enumerate(candidates.prior[1]) if name in levels}
