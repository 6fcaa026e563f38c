"""A user's methods, for `bench` to import."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from safeshift.methods.sim_to_real.naive import NaivePPO


@dataclass(frozen=True)
class Stalling(NaivePPO):
    """On a worker that is about to be killed, it says that it has begun, and waits."""

    def train(self, problem, rng, journal):
        if signal := os.environ.get("STALL"):
            Path(signal).touch()
            time.sleep(600)
        return super().train(problem, rng, journal)


@dataclass(frozen=True)
class Broken(NaivePPO):
    def train(self, problem, rng, journal):
        raise ZeroDivisionError("<b>no luck</b>")


class Shapeless:
    pass
