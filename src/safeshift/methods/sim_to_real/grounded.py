"""Grounded: leave the simulator's parameters as they are, learn its error, and stay where the logs support that."""

from dataclasses import dataclass, field
from functools import partial

from safeshift.identify.fitting import ParameterFit
from safeshift.identify.posterior import Posterior
from safeshift.methods.sim_to_real.auto import Auto


@dataclass(frozen=True)
class Grounded(Auto):
    """PPO-Lagrangian in the simulator plus its learned error, held near the logs."""

    calibration: ParameterFit = field(default_factory=partial(ParameterFit, rounds=0))

    def trust_share(self, posterior: Posterior) -> float:
        return 1.0
