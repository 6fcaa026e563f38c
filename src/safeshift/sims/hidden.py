"""What a MuJoCo model remembers beside qpos, qvel and act: the time, delay lines, plugins' state, plastic strain."""

import copy
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import mujoco
import numpy as np
from mujoco import mjtState
from mujoco.batch import Batch, SimulationError

from safeshift.core.cores import usable_cores

PHYSICS = (mjtState.mjSTATE_QPOS, mjtState.mjSTATE_QVEL, mjtState.mjSTATE_ACT)
HIDDEN = (mjtState.mjSTATE_TIME, mjtState.mjSTATE_HISTORY, mjtState.mjSTATE_PLUGIN, mjtState.mjSTATE_PLASTIC)
# MuJoCo lays out a history of n samples as: a phase, a cursor, n times, and n values.
CURSOR, TIMES = 1, 2


def columns_of(model: mujoco.MjModel, parts: tuple[mjtState, ...]) -> np.ndarray:
    """Where these lie in a row of a Batch, which has all parts in the order of their bits."""
    sizes = ((mujoco.mj_stateSize(model, int(part) - 1), mujoco.mj_stateSize(model, part)) for part in parts)
    return np.concatenate([first + np.arange(size) for first, size in sizes])


def late_sensors(model: mujoco.MjModel) -> np.ndarray:
    """Whether each sensor reads the past: it has a delay, or holds a sample for an interval."""
    return (model.sensor_delay > 0) | (model.sensor_interval[:, 0] > 0)


def hides_state(model: mujoco.MjModel) -> bool:
    stored = model.actuator_delay.any() or late_sensors(model).any() or model.npluginstate or model.nplastic
    return bool(stored or (model.na and _tells_first_step_by_time(model)))


def _tells_first_step_by_time(model: mujoco.MjModel) -> bool:
    """As the `pid` plugin does, which skips its slew limit at time 0. Only a trial shows what a plugin reads."""
    data, rates = mujoco.MjData(model), []
    data.act = 10.0 * np.arange(1, model.na + 1)
    for data.time in (0.0, 1.0):
        for stage in (mujoco.mj_fwdPosition, mujoco.mj_fwdVelocity, mujoco.mj_fwdActuation):
            stage(model, data)
        rates.append(data.act_dot.copy())
    return not np.array_equal(rates[0], rates[1], equal_nan=True)


def samples_needed(model: mujoco.MjModel) -> dict[str, int]:
    """For each actuator or sensor whose history is too short for its delay, which MuJoCo would silently shorten."""
    needs = {}
    for kind, periods in (("actuator", np.zeros(model.nactuator)), ("sensor", model.sensor_interval[:, 0])):
        counts = np.ceil(getattr(model, f"{kind}_delay") / np.maximum(periods, model.opt.timestep) - 1e-9)
        for index in np.flatnonzero(counts > getattr(model, f"{kind}_history")[:, 0]):
            needs[f"{kind} {getattr(model, kind)(index).name or str(index)!r}"] = int(counts[index])
    return needs


@dataclass(frozen=True, eq=False)
class Past:
    """Makes one up for simulations at time 0. MuJoCo's own is all zeros, which would jolt a servo."""

    model: mujoco.MjModel
    most_rows: int

    def fill(self, batch: Batch, count: int) -> None:
        """For the batch's first `count` rows, once their states and controls are loaded."""
        model = self.model
        if not len(new := np.flatnonzero(batch.bind("time")[:count] == 0)):
            return
        batch.state[np.ix_(new, self._columns)] = self._blank
        history = batch.bind("history")
        for actuator in np.flatnonzero(model.actuator_historyadr >= 0):
            samples = model.actuator_history[actuator, 0]
            first = model.actuator_historyadr[actuator] + TIMES + samples
            history[new, first : first + samples] = batch.bind("ctrl")[new, actuator, None]
        if (late := np.flatnonzero(late_sensors(model))).size:
            readings = self._present_readings(batch.state[new])
            for sensor in late:
                samples, size = model.sensor_history[sensor, 0], model.sensor_dim[sensor]
                first, own = model.sensor_historyadr[sensor] + TIMES + samples, model.sensor_adr[sensor]
                history[new, first : first + samples * size] = np.tile(readings[:, own : own + size], samples)

    def guard(self, batch: Batch, count: int) -> None:
        """MuJoCo trusts a cursor, so one from a made-up state would lead it out of its buffer."""
        history, (cursors, samples) = batch.bind("history"), self._cursors
        history[:count, cursors] = np.nan_to_num(history[:count, cursors]).clip(0, samples - 1)

    def _present_readings(self, rows: np.ndarray) -> np.ndarray:
        prompt = self._prompt
        readings, prompt.state[: len(rows)] = prompt.bind("sensordata"), rows
        with suppress(SimulationError):  # the step from such a state diverges
            prompt.forward(np.arange(len(rows)))
        return np.nan_to_num(readings[: len(rows)], posinf=0, neginf=0)

    @cached_property
    def _prompt(self) -> Batch:
        """The same model, with sensors that read the present."""
        model = copy.copy(self.model)
        model.sensor_delay[:] = model.sensor_interval[:] = 0
        return Batch(model, self.most_rows, usable_cores())

    @cached_property
    def _cursors(self) -> tuple[np.ndarray, np.ndarray]:
        model = self.model
        firsts = np.r_[model.actuator_historyadr, model.sensor_historyadr]
        samples = np.r_[model.actuator_history[:, 0], model.sensor_history[:, 0]]
        return firsts[firsts >= 0] + CURSOR, samples[firsts >= 0]

    @cached_property
    def _columns(self) -> np.ndarray:
        return columns_of(self.model, HIDDEN)

    @cached_property
    def _blank(self) -> np.ndarray:
        return Batch(self.model, 1, 1).state[0, self._columns]
