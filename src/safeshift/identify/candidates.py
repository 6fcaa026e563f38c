"""The robots that an MJCF file may stand for, and how likely each is before any log is read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import mujoco
import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.signals import split
from safeshift.identify.estimation import Prior
from safeshift.identify.replay import Measurements
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.parameters import (
    MASSES_AND_FORCES,
    Motion,
    Parameter,
    changed,
    inner_joints,
    parameters_of,
    touches,
)


@dataclass(frozen=True, eq=False)
class Candidates:
    file: MujocoSimulator
    measurements: Measurements
    parameters: Sequence[Parameter]

    @staticmethod
    def of(file: MujocoSimulator, logs: Episodes, sensors: Mapping[str, int], fixed: Collection[str]) -> Candidates:
        """The quantities in `fixed` stay as they are in the file."""
        file = replace(file, couplings=file.couplings or _couplings(file.model))
        measurements = Measurements.of(file, sensors)
        lags = [
            Parameter("sensor lag", name, None, 0.0, max(file.control_period / 10, 0.002))
            for name in measurements.sizes
            # Positions set the clock: a lag in all sensors alike is a delay of the commands.
            if name not in ("qpos", "joint_pos", "act")
        ]
        parameters = [*parameters_of(file, _motion_of(file, measurements, logs)), *lags]
        return Candidates(file, measurements, [each for each in parameters if each.quantity not in fixed])

    def with_cone(self, cone: int) -> Candidates:
        if cone == self.file.model.opt.cone:
            return self
        return replace(self, file=self.file.overriding({"opt.cone": np.array([cone])}))

    def among(self, quantity: str) -> np.ndarray:
        return np.array([each.quantity == quantity for each in self.parameters])

    def simulator(self, changes: np.ndarray, base: MujocoSimulator | None = None) -> MujocoSimulator:
        return changed(base or self.file, dict(zip(self.parameters, changes.tolist(), strict=True)))

    def sensors(self, changes: np.ndarray) -> Measurements:
        lag = np.zeros(len(self.measurements.lag))
        for part, change in zip(self.parameters, changes, strict=True):
            if part.quantity == "sensor lag":
                seconds = part.value(change)
                split(lag, self.measurements.sizes)[str(part.part)][:] = seconds / (seconds + self.file.control_period)
        return self.measurements.with_lag(lag)

    def scaled(self, changes: np.ndarray, change: float) -> np.ndarray:
        """With every mass and force larger by one factor, which leaves the motion as it is up to a force limit."""
        return np.array(
            [
                part.change_to(part.value(own) * np.exp(change)) if part.quantity in MASSES_AND_FORCES else own
                for part, own in zip(self.parameters, changes, strict=True)
            ]
        )

    @cached_property
    def prior(self) -> tuple[Prior, list[str | None]]:
        """With the quantity of each cause that moves all its parts, and None for those that move one."""
        parameters = self.parameters
        kinds, quantities = {x.quantity: x.kind for x in parameters}, np.array([x.quantity for x in parameters])
        causes: list[tuple[np.ndarray, float, float, str | None]]
        causes = [(quantities == name, x.shared_error, x.reach, name) for name, x in kinds.items() if x.shared_error]
        causes += [
            (row, x.kind.own_error, x.kind.reach, None)
            for x, row in zip(parameters, np.eye(len(parameters)), strict=True)
            if x.kind.own_error
        ]
        basis, spread, reach, names = zip(*causes, strict=True)
        limits = np.transpose([part.limits for part in parameters])
        return Prior(np.array(basis, float).T, np.array(spread), np.array(reach), *limits), list(names)

    def mass(self, changes: np.ndarray) -> float:
        """The robot's, without the objects and the scenery around it."""
        return sum(self.parameters[index].value(changes[index]) for index in self._own_masses)

    def common_scale(self, changes: np.ndarray) -> float:
        """The change that masses and motors share. A file may be far off in either, but hardly in both alike."""
        gains = changes[self.among("gain")]
        heavier, stronger = np.log(self.mass(changes) / self.mass(0 * changes)), gains.sum() / max(len(gains), 1)
        return float(2 / (1 / heavier + 1 / stronger)) if heavier * stronger > 1e-12 else 0.0

    @cached_property
    def _own_masses(self) -> list[int]:
        model = self.file.model
        actuated = model.jnt_bodyid[model.actuator_trnid[self.file.driven_joints.direct, 0]]
        own = np.isin(model.body_rootid, model.body_rootid[actuated if len(actuated) else model.dof_bodyid[:1]])
        return [index for index, part in enumerate(self.parameters) if part.quantity == "mass" and own[part.row]]


def _motion_of(simulator: MujocoSimulator, measurements: Measurements, logs: Episodes) -> Motion:
    model, period = simulator.model, simulator.control_period
    steps, rates = logs.steps, measurements.instruments.state_layout.rates
    velocity, position = steps.state.copy(), steps.state.copy()
    for at, rate in rates.items():
        position[:, rate] = steps.state[:, at]
        if not measurements.measured[rate]:
            velocity[:, rate] = (steps.next_state - steps.state)[:, at] / period
    velocity, sample = velocity[:, simulator.velocities], slice(None, None, 1 + len(velocity) // 500)
    speed = velocity.std(axis=0) + 1e-3
    # Differences over 20 ms or more, since shorter ones show mostly noise.
    apart = min(max(round(0.02 / period), 1), int(logs.lengths.max()) - 1) or 1
    change = (velocity - np.roll(velocity, apart, axis=0))[logs.clocks >= min(apart, logs.clocks.max())]
    acceleration = np.abs(change).mean(axis=0) * 1.25 / (apart * period) + 1e-2
    data, pushes = mujoco.MjData(model), []
    for state, action in zip(steps.state[sample], steps.action[sample], strict=True):
        data.qpos, data.qvel, data.ctrl = state[: model.nq], state[simulator.velocities], action
        data.act = state[simulator.velocities.stop :][: model.na]
        for stage in (mujoco.mj_fwdPosition, mujoco.mj_fwdVelocity, mujoco.mj_fwdActuation):
            stage(model, data)
        pushes.append(data.qfrc_actuator.copy())
    force = np.maximum(np.nan_to_num(pushes).std(axis=0), 0.3 * model.dof_M0 * acceleration)
    lead = simulator.driven_joints.leads(steps.state, steps.action).std(axis=0) + 1e-6
    return Motion(force, position[:, simulator.velocities].std(axis=0) + 1e-2, speed, acceleration, lead)


def _couplings(model: mujoco.MjModel) -> tuple[tuple[str, str, float], ...]:
    """In a geared arm, a motor may turn with the sum or the difference of its joint and the one before."""
    if touches(model) or len(inner_joints(model)) < model.njnt:
        return ()
    driven = model.actuator_trnid[model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT), 0]
    hinges = {
        int(model.jnt_dofadr[joint]): model.joint(joint).name
        for joint in driven
        if model.jnt_type[joint] == int(mujoco.mjtJoint.mjJNT_HINGE) and model.joint(joint).name
    }
    pairs = ((hinges.get(int(model.dof_parentid[dof])), name) for dof, name in hinges.items())
    return tuple((first, second, sign) for first, second in pairs if first for sign in (1.0, -1.0))
