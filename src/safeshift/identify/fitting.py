"""Fitting an MJCF model's parameters to logged readings."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import mujoco
import numpy as np
from pydantic import PositiveFloat, PositiveInt

from safeshift.core.episodes import Episodes
from safeshift.core.signals import split
from safeshift.identify.estimation import Estimation, Evidence, Prior
from safeshift.identify.replay import Measurements, Windows
from safeshift.sims.drafts import with_euler
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.parameters import LONGEST_DELAY, MASSES_AND_FORCES, Motion, Parameter, changed, inner_joints, parameters_of, touches

DRAWS = 400
NEGLIGIBLE_ERROR = 2e-4
"""As a share of a reading's usual change in a step."""
LEAST_ROUND_GAIN = 0.02
SECANTS = (0.25, 0.12, 0.06)
"""In reaches, round by round. Contacts make small differences useless."""
SCALES_ERROR = 0.01
"""Of `total_mass`."""
COMMON_SCALE_ERROR = 0.2
SCANS = {"friction": (-1.6, -1.0, -0.6, -0.3, 0.3, 0.6, 1.0, 1.6), "wheel size": (0.05, 0.1, 0.2)}


@dataclass(frozen=True, eq=False)
class Candidates:
    """The robots that a file may stand for."""

    file: MujocoSimulator
    measurements: Measurements
    parameters: Sequence[Parameter]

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
        causes = [(quantities == name, x.shared_error, x.reach, name) for name, x in kinds.items() if x.shared_error]
        causes += [
            (row, x.kind.own_error, x.kind.reach, None)
            for x, row in zip(parameters, np.eye(len(parameters)), strict=True)
            if x.kind.own_error
        ]
        basis, spread, reach, names = zip(*causes, strict=True)
        limits = np.transpose([part.limits for part in parameters])
        return Prior(np.array(basis, float).T, np.array(spread), np.array(reach), *limits), list(names)


@dataclass(frozen=True, eq=False)
class Fitted:
    candidates: Candidates
    changes: np.ndarray
    """The most likely."""
    draws: np.ndarray
    """(draws, parameters), from the posterior."""

    @cached_property
    def simulator(self) -> MujocoSimulator:
        return self.candidates.simulator(self.changes)


@dataclass(frozen=True)
class ParameterFit:
    steps: PositiveInt = 1000
    """How many logged steps to fit to."""
    rounds: PositiveInt = 6
    """At most, for what all parts share and again for each part."""
    memory: PositiveFloat = 0.017
    """In seconds: how soon the replay is pulled to the readings. One that stays apart for long diverges."""

    def gain(self, period: float) -> float:
        return -float(np.expm1(-period / self.memory))

    def candidates(
        self, simulator: MujocoSimulator, logs: Episodes, sensors: Mapping[str, int], fixed: Collection[str] = ()
    ) -> Candidates:
        """The quantities in `fixed` stay as they are in the file."""
        simulator = replace(simulator, couplings=simulator.couplings or _couplings(simulator.model))
        measurements = Measurements.of(simulator, sensors)
        lags = [
            Parameter("sensor lag", name, None, 0.0, max(simulator.control_period / 10, 0.002))
            for name in measurements.sizes
            # Positions set the clock: a lag in all sensors alike is a delay of the commands.
            if name not in ("qpos", "joint_pos", "act")
        ]
        parameters = [*parameters_of(simulator, motion_of(simulator, measurements, logs)), *lags]
        return Candidates(simulator, measurements, [each for each in parameters if each.quantity not in fixed])

    def fit(self, candidates: Candidates, logs: Episodes, total_mass: float | None, rng: np.random.Generator) -> Fitted:
        prior, names = candidates.prior
        windows = self._windows(candidates, logs)
        search = Estimation(prior, partial(self._evidence, candidates, windows, total_mass))
        shared = [cause for cause, name in enumerate(names) if name]
        masses = np.array([each.quantity == "mass" for each in candidates.parameters], float)

        def valley() -> None:
            """Slopes that are each a little off would not add up to none along it."""
            search.difference(*(candidates.scaled(search.changes, x * SECANTS[-1]) for x in (1, -1)), masses, rng)

        for stage in (shared, range(len(names))):
            for done in range(self.rounds):
                if search.explained and done:
                    break
                if done < 2 and stage is shared or not done:
                    self._scan(search, candidates)
                if done and stage is shared and touches(model := candidates.file.model):
                    # The shape of MuJoCo's friction cone also sets its contacts' softness, which friction would mimic.
                    other = replace(candidates, file=candidates.file.overriding({"opt.cone": np.array([1 - model.opt.cone])}))
                    if search.switch_if_better(partial(self._evidence, other, windows, total_mass)):
                        candidates = other; print("cone")
                secant = SECANTS[min(done + (stage is not shared), len(SECANTS) - 1)]
                parts = search.moved([cause for cause in stage if cause not in shared], 2 * secant)
                search.differentiate([*parts, *shared], secant, rng)
                if stage is not shared:
                    valley()
                gain = search.descend()
                print(len(stage), done, round(gain, 3), np.exp(np.log(search.scale / search._evidence.floor).mean()) * NEGLIGIBLE_ERROR, __import__("time").process_time(), flush=True)
                if gain < LEAST_ROUND_GAIN:
                    break
            if search.explained:
                break
        return Fitted(candidates, search.changes, search.draws(rng, DRAWS).clip(prior.low, prior.high))

    def _windows(self, candidates: Candidates, logs: Episodes) -> Windows:
        length = round(6 / self.gain(candidates.file.control_period)) * (1 if candidates.measurements.shows_motion else 2)
        return Windows.spread(logs, max(min(length, len(logs.steps.state) // 16), 2), self.steps)

    def _evidence(
        self, candidates: Candidates, windows: Windows, total_mass: float | None, changes: np.ndarray
    ) -> Evidence:
        file, gain = candidates.file, self.gain(candidates.file.control_period)
        settling = windows.rows.shape[1] // 6  # the first errors show mostly those of the first state
        starts = windows.starts(candidates.simulator(changes), candidates.sensors(changes), gain)

        def errors(base: MujocoSimulator, changes: np.ndarray) -> np.ndarray:
            simulator = candidates.simulator(changes, base)
            return windows.replayed(simulator, candidates.sensors(changes), starts, gain).innovations[:, settling:]

        file_mass = robot_mass(candidates, 0 * changes)
        gains = [index for index, part in enumerate(candidates.parameters) if part.quantity == "gain"]

        def side_errors(changes: np.ndarray) -> np.ndarray:
            mass = robot_mass(candidates, changes)
            weighed = [] if total_mass is None else [np.log(mass / total_mass) / SCALES_ERROR]
            # A file's masses may be far off, or its motors, but hardly both by the same factor.
            heavier, stronger = np.log(mass / file_mass), np.sum(changes[gains]) / max(len(gains), 1)
            common = 2 / (1 / heavier + 1 / stronger) if heavier * stronger > 1e-12 else 0.0
            return np.array([*weighed, common / COMMON_SCALE_ERROR])

        before, after = candidates.measurements.logged(windows.logs)
        floor = NEGLIGIBLE_ERROR * (after - before).std(axis=0) + 1e-6
        rough = with_euler(file, file.substeps)
        return Evidence(partial(errors, file), partial(errors, rough), windows.live[:, settling:], floor, side_errors)

    def _scan(self, search: Estimation, candidates: Candidates) -> None:
        for cause, name in enumerate(candidates.prior[1]):
            if name == "delay":
                delay = next(each for each in candidates.parameters if each.quantity == name)
                search.scan(cause, np.linspace(0, delay.change_to(LONGEST_DELAY), 14).tolist())
            elif name in SCANS:
                search.scan(cause, SCANS[name])


def robot_mass(candidates: Candidates, changes: np.ndarray) -> float:
    """Without the objects and the scenery around it."""
    model = candidates.file.model
    actuated = model.jnt_bodyid[model.actuator_trnid[candidates.file.driven_joints.direct, 0]]
    roots = model.body_rootid[actuated] if len(actuated) else model.body_rootid[model.dof_bodyid[:1]]
    own = np.isin(model.body_rootid, roots)
    pairs = zip(candidates.parameters, changes, strict=True)
    return sum(part.value(change) for part, change in pairs if part.quantity == "mass" and own[part.row])


def motion_of(simulator: MujocoSimulator, measurements: Measurements, logs: Episodes) -> Motion:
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
