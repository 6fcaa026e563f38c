"""One belief about the real system, and the worlds that are drawn from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from safeshift.core.delay import as_logged, lag_weights_of
from safeshift.core.episodes import Episodes
from safeshift.core.protocols import Simulator
from safeshift.core.signals import Signals, split
from safeshift.identify.fitted import Fitted
from safeshift.identify.replay import Measurements
from safeshift.identify.split import Split
from safeshift.identify.states import States
from safeshift.models.accuracy import Noise, leftover_noise
from safeshift.models.estimate import Estimate
from safeshift.models.grounding import NO_CORRECTION, Correction
from safeshift.sims.drafts import integrated_as
from safeshift.sims.worlds import Worlds

LEAST_SENSOR_LAG = 0.02
"""As a share of a reading."""


class Members(NamedTuple):
    """The learned corrections for each use."""

    training: Sequence[Correction] = (NO_CORRECTION,)
    judging: Sequence[Correction] = (NO_CORRECTION,)
    """A policy can learn its members' flaws, so half of its trials are in one that it never saw."""
    forecasting: Sequence[Correction] = (NO_CORRECTION,)


@dataclass(frozen=True, eq=False)
class Posterior:
    physics: Simulator
    """With the most likely parameters, and nothing learned."""
    fitted: Fitted | None
    """None if it has no parameters, or they are taken as given."""
    measurements: Measurements
    split: Split
    states: States
    members: Members
    decisions: list[str]

    def worlds(
        self, corrections: Sequence[Correction], draws: np.ndarray | None = None, draft: Simulator | None = None
    ) -> Worlds:
        """The corrections, which share out the `draws` of the parameters. Each is integrated as `draft` is."""
        if draws is None or self.fitted is None:
            return Worlds([correct(draft or self.physics) for correct in corrections])
        candidates = self.fitted.candidates
        file = integrated_as(candidates.file, draft or self.physics)
        robots = [candidates.simulator(draw, file) for draw in draws]
        count = min(len(corrections), len(robots))
        return Worlds([correct(Worlds(robots[first::count])) for first, correct in enumerate(corrections[:count])])

    def noting(self, decision: str) -> Posterior:
        return replace(self, decisions=[*self.decisions, decision])

    def draws(self, pairs: int, rng: np.random.Generator) -> np.ndarray | None:
        return self.fitted and self.fitted.spanning(pairs, rng)

    @cached_property
    def simulator(self) -> Simulator:
        """The most likely, with what was learned."""
        return self.worlds(self.members.training)

    @cached_property
    def examples(self) -> Episodes:
        """For a policy to imitate, with one action at each step."""
        return self.split.to_imitate(as_logged(self.states.filtered))

    @cached_property
    def reserved(self) -> Episodes:
        return self.split.reserved(self.states.as_read)

    @cached_property
    def noise(self) -> Noise:
        return self.noise_in(self.simulator, self.split.checking(self.states.as_read))

    def noise_in(self, world: Simulator, logs: Episodes) -> Noise:
        measured = np.pad(self.states.measured, (0, world.state_size - len(self.states.measured)))
        return Noise(*(measured * size for size in leftover_noise(world, logs)))

    def drift_with(self, *corrections: Correction) -> float:
        return self.states.drift(self.worlds(corrections), self.split.checking(self.states.as_read))

    @cached_property
    def drift(self) -> float:
        """What is left, beyond the sensors' noise."""
        return self.states.drift(self.simulator, self.split.checking(self.states.as_read), beyond_noise=True)

    @property
    def delay(self) -> float:
        """How many control periods late a command acts, on average."""
        weights = lag_weights_of(self.physics)
        return round(float(weights @ np.arange(len(weights))), 1)

    @property
    def uses_networks(self) -> bool:
        return self.members.training[0].residual is not None

    @property
    def sensor_lag(self) -> Signals:
        lags = split(self.measurements.lag, self.measurements.sizes)
        return {name: share for name, share in lags.items() if share.max() > LEAST_SENSOR_LAG}

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.simulator, self.noise.process, self.reserved, self.sensor_lag)

    @property
    def advice(self) -> list[str]:
        return self.fitted.advice if self.fitted else []
