"""Sensors that physics shows to be dead. The logs of training are no yardstick here, as theirs may be dead too."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.layout import Layout
from safeshift.core.signals import split
from safeshift.core.task import Task
from safeshift.core.views import turn_between
from safeshift.data.readings import BRISK
from safeshift.problems.rows import Rows
from safeshift.problems.samples import wandered
from safeshift.runs.trials.pool import in_parts
from safeshift.runs.trials.sensors import LONGEST_LAG, WINDOW, Inspection

FORCE = "actuator_force"
LEAST_SWING = 0.5
"""Of the spread of the model's force. A reading may well stand still while that changes less."""
FAINTEST = 0.1
"""Of the swing of the model's force. No model of a drive is so far off."""
LIVELY_SHARE = 0.9
LEAST_TURN = 0.02
"""In radians: more than rounding hides."""


def columns_of(rows: Rows) -> dict[str, np.ndarray]:
    return split(np.arange(len(rows.layout.names)), rows.layout.groups)


def never_alive(task: Task, rows: Rows, logs: Episodes, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The columns of each sensor that is constant in the logs, though the model's changes at nearly every step."""
    columns = columns_of(rows)
    constant = [x for x in rows.sensors if not np.ptp(logs.steps.state[:, columns[x]], axis=0).any()]
    if not constant:
        return ()
    signals = wandered(task, rows, constant, rng).signals
    distinct = {name: len(np.unique(signals[name].round(9), axis=0)) / len(signals[name]) for name in constant}
    return tuple(columns[name] for name in constant if distinct[name] > LIVELY_SHARE)


def stuck_imus(layout: Layout, inspection: Inspection) -> Iterator[tuple[int, np.ndarray]]:
    """The first column of an attitude or of its gyro, and the steps in which it repeats though the other disagrees."""
    steps, seconds = inspection.steps, inspection.duration[:, None] * (layout.period or 1)
    for first, rate in layout.quaternions.items():
        if rate is None:
            continue
        attitude, spin = slice(first, first + 4), slice(rate, rate + 3)
        turn = turn_between(steps.state[:, attitude], steps.next_state[:, attitude])
        slip = 2 * np.sign(turn[:, :1]) * turn[:, 1:] - seconds * (steps.state + steps.next_state)[:, spin] / 2
        slipped = np.linalg.norm([inspection.windows(axis).sum(axis=1) for axis in slip.T], axis=0)
        at_odds = slipped > np.maximum(LEAST_TURN, BRISK * WINDOW * seconds[:, 0])
        for columns in (attitude, spin):
            changed = (steps.next_state != steps.state)[:, columns].any(axis=1)
            if (marks := inspection.within(at_odds & ~inspection.windows(changed).any(axis=1))).any():
                yield columns.start, marks


def unmoved_forces(rows: Rows, inspection: Inspection, sound: Transitions) -> Iterator[tuple[int, np.ndarray]]:
    """Each logged force's column, and the steps in which it stands still while the commands should swing it."""
    if FORCE not in rows.sensors:
        return

    def forces(row: np.ndarray, action: np.ndarray) -> np.ndarray:
        return rows.simulator.read([FORCE], rows.states(row), action)[FORCE]

    steps, lengths = inspection.steps, np.repeat(inspection.lengths, inspection.lengths)
    due, usual = (in_parts(forces, each.next_state, each.action) for each in (steps, sound))
    swings = LEAST_SWING * np.maximum(due.std(axis=0), usual.std(axis=0)) + 1e-6
    for actuator, column in enumerate(columns_of(rows)[FORCE].tolist()):
        marks = np.zeros(len(due), bool)
        # Without its joint's position, the model only knows that a servo's force changes, and not by how much.
        for noisy in (False, True) if "joint_pos" in rows.measured else (False,):
            stills = inspection.stills(column, noisy)
            for run in (stills.rows[first:stop] for first, stop in pairwise([*stills.starts, len(stills.rows)])):
                # A late command or friction keeps a true force within its noise for a while.
                if len(run) <= max(WINDOW, noisy * lengths[run[0]] / 2):
                    continue
                swing = np.ptp(due[run[:-LONGEST_LAG], actuator])  # the last commands may not have arrived
                if swing > swings[actuator] and np.ptp(steps.next_state[run, column]) < FAINTEST * swing:
                    marks[run] |= swing > 3 * inspection.resolution(column, run[0])
        if marks.any():
            yield column, marks
