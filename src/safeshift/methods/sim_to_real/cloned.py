"""Cloned: imitate the safe logged episodes, and learn nothing more."""

from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt

from safeshift.core.journal import Journal
from safeshift.core.problem import Problem
from safeshift.core.protocols import Controller
from safeshift.methods.base import Trained
from safeshift.methods.selection import Selection
from safeshift.methods.sim_to_real.aided import Judged
from safeshift.methods.sim_to_real.cloning import Cloning


@dataclass(frozen=True)
class Cloned(Judged):
    """A network that imitates the best safe logged episodes."""

    cloning: Cloning = field(default_factory=partial(Cloning, shares=(0.03, 0.08, 0.17, 1.0), updates=5000))
    hidden: tuple[PositiveInt, ...] = (64, 64)
    selection: Selection = field(default_factory=partial(Selection, caution=0.08))
    unused_settings: ClassVar = dict.fromkeys(["selection.checkpoints", "selection.start"], "every clone is tried")

    def train(self, problem: Problem, rng: np.random.Generator, journal: Journal) -> Trained:
        task, simulator, logs = problem.task, problem.simulator, problem.logs
        assert logs is not None
        journal.report("imitating the logs")
        clones = self.cloning.clones(task, simulator, logs, self.hidden, rng)
        choices: dict[Controller, str] = {clone.controller: f"Imitated {clone.source}." for clone in clones}
        if problem.earlier is not None:
            choices[problem.earlier] = "Kept the earlier controller, as no clone did better."
        trained = self.judged([(0, controller) for controller in choices], problem, rng, journal)
        return trained.explained([choices[trained.controller]])
