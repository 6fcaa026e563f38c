"""Frame sensors that a controller works out from its joint readings, by the chain of transforms."""

from collections.abc import Iterator
from dataclasses import dataclass

import mujoco
import numpy as np
from mujoco import mjtObj, mjtSensor

from safeshift.core.protocols import Array
from safeshift.sims.layouts import HINGE, SLIDE

POINTS = {
    int(mjtSensor.mjSENS_FRAMEPOS): 3,
    int(mjtSensor.mjSENS_FRAMELINVEL): 3,
    int(mjtSensor.mjSENS_FRAMEXAXIS): 0,
    int(mjtSensor.mjSENS_FRAMEYAXIS): 1,
    int(mjtSensor.mjSENS_FRAMEZAXIS): 2,
}
"""For each type of sensor, the homogeneous unit vector that it follows: an axis, or the origin."""
FRAMES = {int(mjtObj.mjOBJ_SITE): "site", int(mjtObj.mjOBJ_GEOM): "geom", int(mjtObj.mjOBJ_CAMERA): "cam"}


@dataclass(frozen=True, eq=False)
class Chain:
    """Carries a homogeneous row vector from a frame to its reference, one joint at a time."""

    point: np.ndarray
    links: np.ndarray
    """(joints, 3, 4, 4): a hinge's transform is A + B cos q + C sin q, and a slide's A + B q."""
    hinges: tuple[bool, ...]
    positions: tuple[int, ...]
    """The entries of the readings that hold the joints' positions."""
    velocities: tuple[int, ...] = ()
    """If given, it is the point's velocity that is wanted."""

    def __call__(self, readings: Array) -> Array:
        xp = readings.__array_namespace__()
        rate = readings[:, :1] @ np.zeros((1, 4))
        point = rate + self.point
        for index, ((a, b, c), hinge, entry) in enumerate(zip(self.links, self.hinges, self.positions, strict=True)):
            angle = readings[:, entry : entry + 1]
            first, second = (xp.cos(angle), xp.sin(angle)) if hinge else (angle, angle)
            along, across = point @ b, point @ c
            if self.velocities:
                speed = readings[:, self.velocities[index] : self.velocities[index] + 1]
                slope = first * across - second * along if hinge else along
                rate = rate @ a + first * (rate @ b) + second * (rate @ c) + speed * slope
            point = point @ a + first * along + second * across
        return (rate if self.velocities else point)[:, :3]


def chain_for(model: mujoco.MjModel, sensor: int, read: np.ndarray) -> Chain | None:
    """`read` has the entry of the state that each reading is, or -1. None if those do not fix the sensor's value."""
    if (kind := int(model.sensor_type[sensor])) not in POINTS:
        return None
    (body, frame), (other, reference) = (
        _frame(model, int(kinds[sensor]), int(ids[sensor]))
        for kinds, ids in ((model.sensor_objtype, model.sensor_objid), (model.sensor_reftype, model.sensor_refid))
    )
    up, down = list(_ancestors(model, body)), list(_ancestors(model, other))
    up, down = [x for x in up if x not in down], [x for x in down if x not in up]
    moves = [(None, frame), *(move for each in up for move in _moves(model, each, 1))]
    moves += [move for each in reversed(down) for move in reversed([*_moves(model, each, -1)])]
    moves.append((None, np.linalg.inv(reference)))

    point, links, joints = np.eye(4)[POINTS[kind]], list[np.ndarray](), []
    for joint, matrices in moves:
        if joint is not None:
            links.append(matrices)
            joints.append(joint)
        elif links:
            links[-1] = links[-1] @ matrices
        else:
            point = point @ matrices
    moving = kind == int(mjtSensor.mjSENS_FRAMELINVEL)
    positions, velocities = model.jnt_qposadr[joints], model.nq + model.jnt_dofadr[joints if moving else []]
    if not joints or not np.isin(model.jnt_type[joints], (HINGE, SLIDE)).all():
        return None
    if not np.isin(np.r_[positions, velocities], read).all():
        return None
    places = (tuple(read.tolist().index(entry) for entry in entries) for entries in (positions, velocities))
    return Chain(point, np.array(links), tuple((model.jnt_type[joints] == HINGE).tolist()), *places)


def _ancestors(model: mujoco.MjModel, body: int) -> Iterator[int]:
    while body:
        yield body
        body = int(model.body_parentid[body])


def _frame(model: mujoco.MjModel, kind: int, index: int) -> tuple[int, np.ndarray]:
    """The body that an object is fixed to, and its pose there. With no object, the world."""
    if index < 0 or kind == int(mjtObj.mjOBJ_XBODY):
        return max(index, 0), np.eye(4)
    if kind == int(mjtObj.mjOBJ_BODY):
        return index, _pose(model.body_ipos[index], model.body_iquat[index])
    body, position, quaternion = (getattr(model, f"{FRAMES[kind]}_{part}")[index] for part in ("bodyid", "pos", "quat"))
    return int(body), _pose(position, quaternion)


def _pose(position: np.ndarray, quaternion: np.ndarray) -> np.ndarray:
    rotation, pose = np.empty(9), np.eye(4)
    mujoco.mju_quat2Mat(rotation, quaternion)
    pose[:3, :3], pose[3, :3] = rotation.reshape(3, 3).T, position
    return pose


def _moves(model: mujoco.MjModel, body: int, sign: int) -> Iterator[tuple[int | None, np.ndarray]]:
    """From a body's frame to its parent's: each joint with its three matrices, or None with a fixed one.

    With a `sign` of -1, each is inverted.
    """
    for joint in reversed(range(model.body_jntadr[body], model.body_jntadr[body] + model.body_jntnum[body])):
        axis, anchor = sign * model.jnt_axis[joint], model.jnt_pos[joint]
        rest, parts = model.qpos0[model.jnt_qposadr[joint]], np.zeros((3, 4, 4))
        if model.jnt_type[joint] == HINGE:
            parts[:, :3, :3] = np.outer(axis, axis), np.eye(3) - np.outer(axis, axis), np.cross(axis, np.eye(3))
            parts[:, 3, :3] = -anchor @ parts[:, :3, :3]
            parts[0, 3] += np.append(anchor, 1)
            to_rest = np.tensordot([1, np.cos(rest), -np.sin(rest)], parts, 1)
        else:
            parts[0], parts[1, 3, :3] = np.eye(4), axis
            to_rest = parts[0] - rest * parts[1]
        yield joint, parts @ to_rest
    yield None, np.linalg.matrix_power(_pose(model.body_pos[body], model.body_quat[body]), sign)
