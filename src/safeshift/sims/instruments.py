"""The signals that a simulator offers, and what some of them tell of its state."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import mujoco
import numpy as np
from mujoco import mjtSensor

from safeshift.core.layout import Layout, numbered
from safeshift.core.protocols import Simulator
from safeshift.core.signals import WHOLE_STATE, Signals
from safeshift.core.views import quaternion_product, turn_between
from safeshift.sims.layouts import FREE, servo_activations, servo_anchors
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.signals import ACCELERATION, Source, sensors_of

TRIAL_STATES = 8


@dataclass(frozen=True, eq=False)
class Instruments:
    """Those of a simulator that has only its state to offer."""

    simulator: Simulator
    state_layout: Layout

    @property
    def sources(self) -> Mapping[str, Source]:
        return {WHOLE_STATE: Source("state", np.arange(len(self.state_layout.names)))}

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {name: len(source.entries) for name, source in self.sources.items()}

    def entries(self, names: Collection[str]) -> np.ndarray:
        """For signals that lie side by side, the entry of the state that each column is, or -1."""
        sources = (self.sources[name] for name in names)
        return np.concatenate([x.entries if x.field == "state" else np.full(len(x.entries), -1) for x in sources])

    def state_parts(self, names: Collection[str]) -> list[str]:
        """Those of the signals that make up as much of the state as they hold, in its order, with no entry twice."""
        parts, covered = [], set[int]()
        for name, source in self.sources.items():
            if name in names and source.field == "state" and covered.isdisjoint(source.entries.tolist()):
                parts.append(name)
                covered.update(source.entries.tolist())
        return sorted(parts, key=lambda name: self.sources[name].entries[0])

    def layout(self, sizes: Mapping[str, int]) -> Layout:
        """Of these signals, side by side."""
        own, entries = self.state_layout, self.entries(sizes).tolist()
        column = {entry: place for place, entry in reversed(list(enumerate(entries))) if entry >= 0}
        plain = (label for name, size in sizes.items() for label in numbered(name, size))
        return replace(
            own,
            groups=dict(sizes),
            names=tuple(own.names[entry] if entry >= 0 else label for entry, label in zip(entries, plain, strict=True)),
            rates={column[at]: column[rate] for at, rate in own.rates.items() if {at, rate} <= column.keys()},
            hinges={place: own.hinges[entry] for place, entry in enumerate(entries) if entry in own.hinges},
            quaternions={column[at]: column.get(rate or -1) for at, rate in own.quaternions.items() if at in column},
        )

    def anchors(self, names: Collection[str]) -> np.ndarray:
        """(columns, actuators): from these signals to the actions at which the servos would exert no force."""
        return np.zeros((len(self.entries(names)), self.simulator.actions.size))

    def keyframe(self) -> np.ndarray | None:
        """The state of the model's first one."""
        return None

    def logged_without_act(self) -> Simulator:
        """The simulator for logs that hold all of the state but its activations."""
        return self.simulator

    def states_from(self, signals: Signals) -> np.ndarray:
        return signals[WHOLE_STATE]

    def given_by(self, names: Collection[str]) -> np.ndarray:
        """Whether `states_from` these signals gives each entry of the state."""
        return np.isin(np.arange(len(self.state_layout.names)), self.entries(names))

    def following_from(self, names: Collection[str], rng: np.random.Generator) -> list[str]:
        """The signals that these fix, by kinematics alone."""
        return []


@dataclass(frozen=True, eq=False)
class MujocoInstruments(Instruments):
    simulator: MujocoSimulator

    @property
    def sources(self) -> Mapping[str, Source]:
        return self.simulator.sources

    @cached_property
    def sensors(self) -> dict[str, int]:
        own = sensors_of(self.simulator.model).items()
        return {name: index for name, index in own if name in self.sources and self.sources[name].field == "sensordata"}

    def layout(self, sizes: Mapping[str, int]) -> Layout:
        layout, model = super().layout(sizes), self.simulator.model
        firsts = dict(zip(sizes, np.cumsum([0, *sizes.values()]).tolist(), strict=False))
        quaternions = dict(layout.quaternions)
        for name in self._of_type(sizes, mjtSensor.mjSENS_FRAMEQUAT, mjtSensor.mjSENS_BALLQUAT):
            own = self.sensors[name]
            on_site = model.sensor_objtype[own] == int(mujoco.mjtObj.mjOBJ_SITE) and model.sensor_refid[own] < 0
            gyros = self._of_type(sizes if on_site else (), mjtSensor.mjSENS_GYRO)
            rates = (firsts[x] for x in gyros if model.sensor_objid[self.sensors[x]] == model.sensor_objid[own])
            quaternions[firsts[name]] = next(rates, None)
        return replace(layout, quaternions=quaternions)

    def anchors(self, names: Collection[str]) -> np.ndarray:
        anchors, own = super().anchors(names), servo_anchors(self.simulator.model)
        entries, columns = np.unique(self.entries(names), return_index=True)
        positions = (entries >= 0) & (entries < len(own))
        anchors[columns[positions]] = own[entries[positions]]
        return anchors

    def keyframe(self) -> np.ndarray | None:
        model = self.simulator.model
        return np.r_[model.key_qpos[0], model.key_qvel[0], model.key_act[0]] if model.nkey else None

    def logged_without_act(self) -> Simulator:
        return replace(self.simulator, act_is_logged=False)

    def states_from(self, signals: Signals) -> np.ndarray:
        """Encoders give their joints, and an IMU the attitude and the spin of a floating base that it is fixed to."""
        model, values = self.simulator.model, np.hstack(list(signals.values()))
        state, entries = np.tile(self._rest, (len(values), 1)), self.entries(signals)
        for name in self._of_type(signals, mjtSensor.mjSENS_FRAMEQUAT, mjtSensor.mjSENS_GYRO):
            body = self._body_of(self.sensors[name])
            if body and model.jnt_type[joint := model.body_jntadr[body]] == FREE:
                position, velocity = model.jnt_qposadr[joint] + 3, model.nq + model.jnt_dofadr[joint] + 3
                if self.sizes[name] == 4:
                    mount = turn_between(self._rest[position : position + 4], self._read(name, self._rest[None])[0])
                    state[:, position : position + 4] = quaternion_product(signals[name], mount * [1, -1, -1, -1])
                else:
                    spins = np.tile(self._rest, (3, 1))
                    spins[:, velocity : velocity + 3] = np.eye(3)
                    state[:, velocity : velocity + 3] = signals[name] @ self._read(name, spins).T
        state[:, entries[entries >= 0]] = values[:, entries >= 0]
        for entry, (position, factor) in self._servo_activations.items():
            if entry not in entries:  # so that the servo holds its joint where it is
                state[:, entry] = factor * state[:, position]
        return state

    def given_by(self, names: Collection[str]) -> np.ndarray:
        rng, given = np.random.default_rng(0), super().given_by(names)
        varies = np.ptp(self.states_from({name: rng.normal(size=(2, self.sizes[name])) for name in names}), axis=0) > 0
        return np.where(np.arange(len(given)) < self.state_layout.velocities.stop, varies, given)

    def following_from(self, names: Collection[str], rng: np.random.Generator) -> list[str]:
        """MuJoCo is asked: from these signals of some random states, it must give the other one back."""
        state = self._rest + rng.normal(0, 0.3, (TRIAL_STATES, len(self._rest)))
        for at in self.state_layout.quaternions:
            state[:, at : at + 4] /= np.linalg.norm(state[:, at : at + 4], axis=1, keepdims=True)
        kinematic = [name for name, source in self.sources.items() if source.stage < ACCELERATION and not source.late]
        if not (names := [name for name in names if not self.sources[name].late]):
            return []
        idle = np.zeros((TRIAL_STATES, self.simulator.model.nu))
        true = self.simulator.read({*names, *kinematic}, state, idle)
        found = self.simulator.read(kinematic, guess := self.states_from({name: true[name] for name in names}), idle)
        # One that gives the same in every trial, as a rangefinder that sees nothing does, has shown nothing.
        whole = np.allclose(guess, state)
        return [x for x in kinematic if np.allclose(found[x], true[x]) and (whole or np.ptp(true[x], axis=0).any())]

    @cached_property
    def _servo_activations(self) -> dict[int, tuple[int, float]]:
        return servo_activations(self.simulator.model)

    @cached_property
    def _rest(self) -> np.ndarray:
        model, keyframe = self.simulator.model, self.keyframe()
        return np.r_[model.qpos0, np.zeros(model.nv + model.na)] if keyframe is None else keyframe

    def _read(self, name: str, state: np.ndarray) -> np.ndarray:
        return self.simulator.read([name], state, np.zeros((len(state), self.simulator.model.nu)))[name]

    def _of_type(self, names: Collection[str], *kinds: mjtSensor) -> list[str]:
        types = self.simulator.model.sensor_type
        return [name for name in names if name in self.sensors and types[self.sensors[name]] in map(int, kinds)]

    def _body_of(self, sensor: int) -> int:
        """The moving body that it is fixed to, or 0 if it reads relative to another."""
        model = self.simulator.model
        kind, index = mujoco.mjtObj(model.sensor_objtype[sensor]), model.sensor_objid[sensor]
        owners = {
            kind.mjOBJ_SITE: model.site_bodyid,
            kind.mjOBJ_GEOM: model.geom_bodyid,
            kind.mjOBJ_CAMERA: model.cam_bodyid,
        }
        return (
            0
            if model.sensor_refid[sensor] >= 0
            else model.body_weldid[owners[kind][index] if kind in owners else index]
        )


def instruments_of(simulator: Simulator, layout: Layout) -> Instruments:
    return (
        MujocoInstruments(simulator, layout)
        if isinstance(simulator, MujocoSimulator)
        else Instruments(simulator, layout)
    )
