"""Samples of how the driven joints moved, by their logged positions alone, beside the actions that came before."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.signals import split
from safeshift.data.frames import LEAST_STEPS, spread
from safeshift.problems.conventions.relabelling import BONUS, Relabelling
from safeshift.problems.rows import Rows
from safeshift.sims.inverse import JointDrives, joint_drives, needs_of_motion
from safeshift.sims.mujoco import MujocoSimulator

SHORTEST_STRIDE = 0.02
"""In seconds. Over less, an encoder's noise would drown the acceleration."""
LONGEST_DELAY = 0.3
MOST_SAMPLES = 1000
SOFT = 0.3
TRACE, LEAST_OWN = 0.02, 0.3
"""As shares of a variance."""
CLEAR_GAIN = 0.7
"""In Fisher's z: from no correlation to 0.6, or from a close one to a quarter of its squared error."""


def actions_at(logs: Episodes, steps: np.ndarray, delay: np.ndarray | float) -> np.ndarray:
    """Those in force in these steps, under a `delay` in periods. An episode's first stands for earlier ones."""
    moment = np.maximum(steps - delay, steps - logs.clocks[steps])
    early, share = np.floor(moment).astype(int), (moment % 1)[..., None]
    return (1 - share) * logs.steps.action[early] + share * logs.steps.action[np.ceil(moment).astype(int)]


def fisher(correlation: np.ndarray) -> np.ndarray:
    """Fisher's z, on which a gain is as sure near 0 as near 1. It levels off, since no log is exact."""
    return np.arctanh(0.995 * correlation.clip(-1, 1))


@dataclass(frozen=True, eq=False)
class Motion:
    """Arrays are (samples, drives). Forces are in units of the command that would give them."""

    drives: JointDrives
    columns: dict[str, np.ndarray]
    """Among a row's and then the action's: each drive's `action` and `position`, and any `velocity` and `force`."""
    rows: np.ndarray
    """The samples as they were logged."""
    delays: np.ndarray
    """Those that the commands may have, in control periods."""
    action: np.ndarray
    """(delays, samples, drives)"""
    position: np.ndarray
    velocity: np.ndarray
    inertial: np.ndarray
    load: np.ndarray
    force: np.ndarray | None
    """The actuators' own, if it was logged."""

    @staticmethod
    def of(logs: Episodes, rows: Rows) -> Motion | None:
        """None where there is nothing to go by."""
        if not isinstance(rows.simulator, MujocoSimulator):
            return None
        model, period, steps = rows.simulator.model, rows.simulator.control_period, logs.steps
        drives = joint_drives(model)
        drives = JointDrives(*(x[np.isin(drives.positions, rows.entries)] for x in drives))
        stride, clocks = max(round(SHORTEST_STRIDE / period), 1), logs.clocks
        middles = np.flatnonzero((clocks >= stride) & (clocks + stride <= np.repeat(logs.lengths, logs.lengths)))
        if len(middles) < 2 * LEAST_STEPS * stride or not len(drives.actuators):
            return None
        middles = spread(middles, MOST_SAMPLES)
        logged = np.vstack(
            [steps.state[middles - stride], steps.state[middles], steps.next_state[middles + stride - 1]]
        )
        qpos = np.stack(np.split(rows.instruments.states_from(split(logged, rows.sensors))[:, : model.nq], 3), axis=1)
        velocity, inertial, load = (x[:, drives.dofs] for x in needs_of_motion(model, qpos, stride * period))
        # A second difference weighs the forces of the strides before and after it alike.
        delays = np.arange(0, LONGEST_DELAY / period + 0.5, stride / 2)
        action = [actions_at(logs, middles, delay + 0.5)[:, drives.actuators] for delay in delays]
        force = split(steps.state[middles], rows.sensors).get("actuator_force")
        return Motion(
            drives,
            _columns_of(drives, rows),
            steps.state[middles],
            delays,
            np.array(action),
            qpos[:, 1, drives.positions],
            velocity,
            inertial / drives.gain,
            load / drives.gain,
            None if force is None else force[:, drives.actuators] * drives.gear / drives.gain,
        )

    @cached_property
    def firm(self) -> np.ndarray:
        """Whether each drive is a servo whose stiffness far outweighs gravity's, so that it has its way.

        A leg's counts as one, since its `load` is that of a robot in the air.
        """
        stiff = self.load.std(axis=0) < SOFT * (self.drives.holding * self.position).std(axis=0)
        return stiff | (self.drives.on_ground & (self.drives.holding != 0))

    @cached_property
    def likeness(self) -> np.ndarray:
        """(delays, signs + and -, joints, columns): how closely each column follows the command that a motion implies.

        What a wrong model would get wrong is taken out of both, and with it a controller's feedback on the joint.
        """
        holding, actions, scores = self.drives.holding, np.hstack(list(self.action)), []
        implied = holding * self.position + self.inertial + self.load
        for joint, velocity in enumerate(self.velocity.T):
            own, doubtful = implied[:, joint], [velocity, np.sign(velocity)]
            if not self.firm[joint]:
                doubtful += [self.position[:, joint], self.load[:, joint]]
            elif self.force is not None:
                own = holding[joint] * self.position[:, joint]
                doubtful.append(self.force[:, joint])
            scores.append(_partial_correlation(own[:, None], actions, doubtful).reshape(len(self.delays), -1))
        return _likeness(scores)

    @cached_property
    def likeliest(self) -> tuple[int, Relabelling]:
        """The place in `delays`, and the relabelling of the actions, that fit best together."""
        return _likeliest(self.likeness)

    @property
    def follows_state(self) -> np.ndarray:
        """Whether each joint's position and velocity account for most of its action's variance."""
        states = np.stack([np.ones_like(self.position), self.position, self.velocity], axis=-1).transpose(1, 0, 2)
        actions = self.action[0].T[..., None]
        left = actions - states @ (np.linalg.pinv(states) @ actions)
        return left.var(axis=(1, 2)) <= LEAST_OWN * actions.var(axis=(1, 2))

    def of_actions(self) -> Relabelling:
        """Where they fit other joints or the other sign far better than their own."""
        return _clear_part(self.likeness, *self.likeliest)

    def of_forces(self) -> Relabelling:
        """Where the logged ones fit other actuators or the other sign far better, if the actions are right."""
        if self.force is None or "velocity" not in self.columns:
            return Relabelling.none(len(self.drives.dofs))
        leads = (self.action - self.drives.holding * self.position).T
        # A servo's damping may be wrong in the model. Its part goes by the velocity of the very instant.
        velocities = self.rows[:, self.columns["velocity"]].T
        doubtful = [[x] if damped else [] for x, damped in zip(velocities, self.drives.damped, strict=True)]
        likeness = _likeness([_partial_correlation(x, self.force, y) for x, y in zip(leads, doubtful, strict=True)])
        return _clear_part(likeness, *_likeliest(likeness), least=CLEAR_GAIN)


def _partial_correlation(these: np.ndarray, those: np.ndarray, doubtful: list[np.ndarray]) -> np.ndarray:
    """Of each column of `these` with each of `those`, beyond what the `doubtful` ones account for."""
    basis = np.linalg.qr(np.column_stack([np.ones(len(these)), *doubtful]))[0]
    parts, left = (basis.T @ these, basis.T @ those), []
    for columns, part in zip((these, those), parts, strict=True):
        size = np.einsum("ij,ij->j", columns, columns)
        # A mere trace that is left, as of a stuck joint or of a constant's rounding, must correlate with nothing.
        left.append(size - np.sum(part**2, axis=0) + TRACE * (size - part[0] ** 2) + 1e-9 * size)
    return (these.T @ those - parts[0].T @ parts[1]) / (np.sqrt(np.outer(*left)) + 1e-12)


def _likeness(correlations: list[np.ndarray]) -> np.ndarray:
    """From each joint's (delays, columns)."""
    scores = fisher(np.stack(correlations, axis=1))
    return np.stack([scores, -scores], axis=1)


def _likeliest(likeness: np.ndarray) -> tuple[int, Relabelling]:
    best = [Relabelling.best(scores) for scores in likeness]
    totals = [x.picked(scores).sum() - BONUS * len(x.changed) for x, scores in zip(best, likeness, strict=True)]
    return (delay := int(np.argmax(totals))), best[delay]


def _clear_part(likeness: np.ndarray, delay: int, best: Relabelling, least: float = -np.inf) -> Relabelling:
    """Each column as it is may have whichever delay suits it, and counts as scoring at `least` so much."""
    gain = best.picked(likeness[delay]) - np.einsum("djj->dj", likeness[:, 0]).max(axis=0, initial=least)
    return best.only([x for x in best.cycles() if gain[x].mean() > CLEAR_GAIN and gain[x].min() > 0])


def _columns_of(drives: JointDrives, rows: Rows) -> dict[str, np.ndarray]:
    layout, entries = rows.layout, rows.entries.tolist()
    positions = [entries.index(entry) for entry in drives.positions]
    columns = {"action": len(layout.names) + drives.actuators, "position": np.array(positions)}
    if set(positions) <= layout.rates.keys():
        columns["velocity"] = np.array([layout.rates[position] for position in positions])
    if (forces := split(np.arange(len(layout.names)), layout.groups).get("actuator_force")) is not None:
        columns["force"] = forces[drives.actuators]
    return columns
