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
from safeshift.methods.sim_to_real.cloning import Cloning
from safeshift.models.regression import Regression
from safeshift.models.residual import fit_judge


@dataclass(frozen=True)
class Cloned:
    """A network that imitates the best safe logged episodes."""

    cloning: Cloning = field(default_factory=partial(Cloning, shares=(0.03, 0.08, 0.17, 1.0), updates=5000))
    hidden: tuple[PositiveInt, ...] = (64, 64)
    judge: Regression = field(default_factory=partial(Regression, members=2, outlier_threshold=0.3))
    """The model of the simulator's error that the clones are tried in."""
    selection: Selection = field(default_factory=partial(Selection, caution=0.08))
    uses_logs: ClassVar[bool] = True
    needs_mjcf: ClassVar[bool] = False

    def train(self, problem: Problem, rng: np.random.Generator, journal: Journal) -> Trained:
        task, simulator, logs = problem.task, problem.simulator, problem.logs
        assert logs is not None
        journal.report("imitating the logs")
        clones = self.cloning.clones(task, simulator, logs, self.hidden, rng)
        choices: dict[Controller, str] = {clone.controller: f"Imitated {clone.source}." for clone in clones}
        if problem.earlier is not None:
            choices[problem.earlier] = "Kept the earlier controller, as no clone did better."
        controllers = list(choices)
        journal.report("choosing a checkpoint")
        judge = fit_judge(simulator, logs, task.dynamics_view, self.judge, 0.5, rng)
        best, evidence = self.selection.choose([0] * len(controllers), controllers, task, judge.disturbed(rng), rng)
        return Trained(controllers[best], evidence, judge).explained([choices[controllers[best]]])
