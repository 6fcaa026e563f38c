"""Randomized: domain randomisation, with the pessimistic cost of SPiDR."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat

from safeshift.core.episodes import Transitions
from safeshift.core.hidden import visible
from safeshift.core.journal import Journal
from safeshift.core.problem import Problem
from safeshift.core.protocols import Simulator
from safeshift.core.sensors import Sensors
from safeshift.identify.candidates import Candidates
from safeshift.methods.base import Trained
from safeshift.methods.sim_to_real.course import Course
from safeshift.methods.sim_to_real.refinement import Refinement
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.parameters import RESISTANCES, Parameter, changed
from safeshift.sims.worlds import Worlds

SHARES = {
    **dict.fromkeys(["gravity", "friction", "mass", "inertia", "gain", "stiffness", *RESISTANCES], 1.0),
    "link offset": 0.2,
    "wheel size": 0.2,
}
"""Of the spread, for each quantity that is varied. A drawing gives lengths better than anything else."""


def perturbations(
    parameters: Sequence[Parameter], spread: float, count: int, rng: np.random.Generator
) -> list[dict[Parameter, float]]:
    """A Latin hypercube, so that few worlds still cover each quantity's range. Its parts change alike."""
    levels = {name: rng.permutation(np.linspace(-spread, spread, count)) * share for name, share in SHARES.items()}
    return [{x: levels[x.quantity][world] for x in parameters if x.quantity in levels} for world in range(count)]


def disagreement(next_state: np.ndarray, other: np.ndarray, usual_change: np.ndarray) -> np.ndarray:
    """An unbiased estimate, from two worlds, of the next state's variance across worlds, averaged over entries."""
    return np.mean(((next_state - other) / usual_change) ** 2, axis=1) / 2


def second_opinion(worlds: Worlds) -> Worlds:
    """Steps each row in another world than its own."""
    own = worlds.simulators
    # Of an odd number, the middle one is its own mirror image.
    return Worlds([own[0] if mirrored is mine else mirrored for mine, mirrored in zip(own, own[::-1], strict=True)])


@dataclass(frozen=True)
class Randomized(Refinement):
    """PPO-Lagrangian in randomly perturbed simulators, with their disagreement added to the cost."""

    worlds: Annotated[int, Field(ge=2)] = 8
    spread: Annotated[float, Field(ge=0, lt=1)] = 0.3
    """Each physical quantity changes by up to about this share, either way."""
    longest_delay: NonNegativeFloat = 0.0
    """In seconds. Commands act late by up to this."""
    pessimism: NonNegativeFloat = 0.2
    """The share of the budget that the logged behaviour would spend on disagreement alone."""
    needs_mjcf: ClassVar[bool] = True

    def train(self, problem: Problem, rng: np.random.Generator, journal: Journal) -> Trained:
        task, simulator, logs = problem.task, problem.simulator, problem.logs
        assert isinstance(simulator, MujocoSimulator) and logs is not None
        parameters = Candidates.of(simulator, logs, {}, ()).parameters
        variants = perturbations(parameters, self.spread, self.worlds, rng)
        delays = rng.permutation(np.linspace(0, self.longest_delay, self.worlds))[:, None]

        def world_of(simulator: Simulator) -> Worlds:
            assert isinstance(simulator, MujocoSimulator)
            worlds = [changed(simulator, changes) for changes in variants]
            return Worlds(
                [x.overriding({"actuation.delay": s}) if s else x for x, s in zip(worlds, delays, strict=True)]
            )

        usual_change, seen = logs.steps.usual_change(), visible(simulator)

        def doubt(world: Simulator, step: Transitions) -> np.ndarray:
            assert isinstance(world, Worlds)
            other = second_opinion(world).step(step.state, step.action).next_state
            return disagreement(step.next_state[:, seen], other[:, seen], usual_change[seen])

        judge, sample = world_of(simulator), logs.steps.select(rng.integers(len(logs.steps.state), size=2000))
        usual_doubt = doubt(judge, sample._replace(next_state=judge.step(sample.state, sample.action).next_state))
        price = self.pessimism * task.terms.amounts / task.horizon / max(usual_doubt.mean(), 1e-12)

        def relabel(world: Simulator, step: Transitions) -> Transitions:
            assert step.pressure is not None
            extra = np.minimum(price * doubt(world, step)[:, None], largest := task.terms.max_step_costs)
            return step._replace(limit_costs=step.limit_costs + extra, pressure=step.pressure + extra / largest)

        course = Course(simulator, world_of, judge, Sensors(np.zeros(simulator.state_size), rng), relabel)
        return self.refine(problem, course, logs, rng, journal)
