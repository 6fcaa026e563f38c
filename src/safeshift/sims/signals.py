"""The signals that an MJCF model offers, and where MuJoCo keeps each."""

from typing import NamedTuple

import mujoco
import numpy as np

from safeshift.core.signals import ACTION_SIGNALS, WHOLE_STATE, signal_name
from safeshift.sims.hidden import late_sensors

ACCELERATION = int(mujoco.mjtStage.mjSTAGE_ACC)


class Source(NamedTuple):
    field: str
    """`state`, or a field of MjData."""
    entries: np.ndarray
    stage: int = 0
    """How far MuJoCo must compute for it."""
    needs_contacts: bool = False
    """Whether it depends on contacts or other constraints."""
    late: bool = False
    """Whether it tells of an earlier state."""

    @property
    def feels_forces(self) -> bool:
        return self.field == "sensordata" and self.stage == ACCELERATION


def sources_of(model: mujoco.MjModel) -> dict[str, Source]:
    single = np.isin(model.jnt_type, [int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)])
    qpos, qvel, act = np.split(np.arange(model.nq + model.nv + model.na), [model.nq, model.nq + model.nv])
    parts = {"qpos": qpos, "qvel": qvel}
    parts |= {"joint_pos": qpos[model.jnt_qposadr[single]], "joint_vel": qvel[model.jnt_dofadr[single]], "act": act}
    sources = {name: Source("state", entries) for name, entries in parts.items() if len(entries)}
    on_bodies = model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_BODY)
    sources["actuator_force"] = Source("actuator_force", np.arange(model.nu), ACCELERATION, bool(on_bodies.any()))
    late = late_sensors(model)
    taken = {*parts, *sources, *ACTION_SIGNALS, WHOLE_STATE, ""}
    for name, sensor in sensors_of(model).items():
        if name not in taken:
            entries = model.sensor_adr[sensor] + np.arange(model.sensor_dim[sensor])
            stage, kind = int(model.sensor_needstage[sensor]), mujoco.mjtSensor(model.sensor_type[sensor]).name
            constrained = stage == ACCELERATION or any(word in kind for word in ("LIMIT", "PLUGIN", "USER"))
            sources[name] = Source("sensordata", entries, stage, constrained, bool(late[sensor]))
    return sources


def sensors_of(model: mujoco.MjModel) -> dict[str, int]:
    """Their indices by their signals' names. A sensor that has that very name comes before one that is renamed."""
    names = [model.sensor(index).name for index in range(model.nsensor)]
    return {signal_name(name): index for index, name in enumerate(names)} | {
        name: index for index, name in enumerate(names) if signal_name(name) == name
    }
