"""The forces that a MuJoCo model lacks, learned from the logs.

A missing force is a smooth function of state and action, even where its effect on the next state is not,
and MuJoCo still resolves the contacts. So this holds further from the logs than a correction of the state.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from safeshift.core.delay import applied
from safeshift.core.episodes import Transitions
from safeshift.core.protocols import Servos, Step, leads
from safeshift.core.views import View
from safeshift.models.joint_force import JointForce
from safeshift.models.regression import Regression, Regressor, Rows, thinned
from safeshift.nets.scaling import Scaler
from safeshift.sims.drafts import with_euler
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.worlds import Worlds, Wrapper


def _inputs(state: np.ndarray, action: np.ndarray, view: View, servos: Servos | None) -> np.ndarray:
    return np.hstack([view(state), leads(servos, state, action)])


@dataclass(frozen=True, eq=False)
class Force:
    """Each joint's own curves, and a network for what they leave."""

    joints: JointForce
    rest: Regressor
    view: View

    def __call__(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        return self.joints(state, action) + self.rest(_inputs(state, action, self.view, self.joints.servos)).mean(
            axis=0
        )


@dataclass(frozen=True, eq=False)
class ForcedSimulator(Wrapper):
    simulator: MujocoSimulator | Worlds
    force: Callable[[np.ndarray, np.ndarray], np.ndarray]

    def step(self, state: np.ndarray, action: np.ndarray) -> Step:
        return self.simulator.step(state, action, self.force(state, applied(self, action)))

    def read(self, names: Collection[str], state: np.ndarray, action: np.ndarray) -> dict[str, np.ndarray]:
        one = self.simulator.simulators[0] if isinstance(self.simulator, Worlds) else self.simulator
        assert isinstance(one, MujocoSimulator)
        felt = any(one.sources[name].feels_forces for name in names)
        return self.simulator.read(names, state, action, *([self.force(state, applied(self, action))] if felt else []))


@dataclass(frozen=True)
class ForceFit:
    """Gauss-Newton: linearise the simulator in the force at each logged step, train through that, and repeat."""

    rounds: NonNegativeInt = 2
    steps: Annotated[int, Field(ge=3)] = 7000
    """How many logged steps each round draws."""
    hidden: tuple[PositiveInt, ...] = (64, 64)
    updates: PositiveInt = 1500
    """For each member in each round."""

    def joint_curves(self, simulator: MujocoSimulator, steps: Transitions, rng: np.random.Generator) -> JointForce:
        joints = JointForce.zero(simulator, steps.state, applied(simulator, steps.action))
        for _ in range(2):
            sample = steps.select(np.sort(rng.permutation(len(steps.state))[: self.steps // 3]))
            seen = sample.state, applied(simulator, sample.action)
            joints = joints.refitted(*seen, *_linearised(simulator, steps, sample, joints(*seen), rng))
        return joints

    def fit(
        self,
        simulator: MujocoSimulator,
        steps: Transitions,
        held_out: np.ndarray,
        view: View,
        members: int,
        rng: np.random.Generator,
    ) -> list[Force]:
        regression = Regression(members, self.hidden, max_updates=self.updates, outlier_threshold=0.03)
        inputs = partial(_inputs, view=view, servos=simulator.actions.servos)
        scaler = Scaler.fit(inputs(steps.state, applied(simulator, steps.action)))
        unit = _unit_force(simulator, steps)
        rest = Regressor(scaler, regression.untrained(scaler.size, len(unit), rng, output_gain=0), 0 * unit, unit)
        force = Force(self.joint_curves(simulator, steps.select(~held_out), rng), rest, view)
        for _ in range(self.rounds):
            drawn = np.sort(thinned(held_out, self.steps, rng))
            sample, fitting = steps.select(drawn), ~held_out[drawn]
            seen = sample.state, applied(simulator, sample.action)
            response, effect = _linearised(simulator, steps, sample, force(*seen), rng)
            joints = force.joints.refitted(*(x[fitting] for x in (*seen, response, effect)))
            left = effect - np.einsum("rvf,rf->rv", response, joints(*seen))
            rows = Rows(scaler(inputs(*seen)), left, response * unit)
            nets, _ = regression.fit_ensemble(rows, ~fitting, rng, force.rest.nets)
            force = Force(joints, replace(rest, nets=nets), view)
        return [replace(force, rest=member) for member in force.rest.apart()]


def _unit_force(simulator: MujocoSimulator, logged: Transitions) -> np.ndarray:
    """About the force that would make a tenth of a usual change of velocity."""
    return 0.1 * logged.usual_change()[simulator.velocities] * simulator.model.dof_M0 / simulator.control_period


def _linearised(
    simulator: MujocoSimulator, logged: Transitions, sample: Transitions, force: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """`response` and `effect`, such that a force f near `force` gives a sample's velocity if response @ f = effect.

    Both are in usual changes of velocity.
    """
    usual_change = logged.usual_change()[simulator.velocities]

    def velocity(simulator: MujocoSimulator, force: np.ndarray) -> np.ndarray:
        return simulator.step(sample.state, sample.action, force).next_state[:, simulator.velocities] / usual_change

    nudges = _unit_force(simulator, logged) * rng.choice([-1, 1], force.shape)
    draft = with_euler(simulator, simulator.substeps)  # the slopes need not be exact
    plain = velocity(draft, force)
    changes = [velocity(draft, force + nudges * axis) - plain for axis in np.eye(force.shape[1])]
    response = np.stack(changes, axis=-1) / nudges[:, None]
    error = sample.next_state[:, simulator.velocities] / usual_change - velocity(simulator, force)
    return response, error + np.einsum("rvf,rf->rv", response, force)
