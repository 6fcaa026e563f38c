"""Timed rows of state and action, and the checks that they are in the simulator's units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from safeshift.core.episodes import Transitions
from safeshift.core.errors import InputError
from safeshift.core.layout import Layout
from safeshift.core.protocols import ActionRange, Simulator
from safeshift.data.frames import turn_rate
from safeshift.data.tables import Table

DEGREE = np.pi / 180
SLOWEST = 1.9
"""Control periods between rows. Beyond it, most steps would be invented."""
LONGEST_INTERVAL = 1.75
"""As a multiple of the control period, or of a slower log's usual interval. A longer one is a hole."""
TIME_UNITS = {"milliseconds": "0.001", "microseconds": "1e-6", "nanoseconds": "1e-9"}
LENGTH_UNITS = {"millimetres": 0.001, "centimetres": 0.01, "inches": 0.0254}
SAMPLE = 2000
LEAST_MOVING_ROWS = 2
BRISK = 0.2
"""In metres or radians per second: more than a sensor at rest would show."""
IN_DEGREES = f"if it is in degrees, give it the factor {DEGREE:.8f} under [logs.scale]"


@dataclass(frozen=True, eq=False)
class Readings:
    """The table's columns are the time, the state and the action. A recording's last action is unused."""

    table: Table
    layout: Layout
    vouched: frozenset[int] = frozenset()
    """Entries of the state whose unit the user has given."""

    @property
    def time(self) -> np.ndarray:
        return self.table.columns[0]

    @property
    def state(self) -> list[np.ndarray]:
        return self.table.columns[1 : 1 + len(self.layout.names)]

    @property
    def action(self) -> list[np.ndarray]:
        return self.table.columns[1 + len(self.layout.names) :][: len(self.layout.actuators)]

    @cached_property
    def interval(self) -> np.ndarray:
        """From each row to the next, and 0 at a recording's last."""
        return np.where(self.table.last, 0, onward(self.time))

    @cached_property
    def usual_interval(self) -> np.ndarray:
        """For each row, that of its file."""
        parts = np.split(self.interval, self.table.file_starts[1:])
        usual = [np.sort(steps)[(len(steps) - 1) // 2] if len(steps := part[part > 0]) else 0 for part in parts]
        return np.repeat(usual, list(map(len, parts)))

    @cached_property
    def hole(self) -> np.ndarray:
        """Whether rows are missing after each."""
        return self.interval > LONGEST_INTERVAL * np.maximum(self.usual_interval, self.layout.period or 1)

    def states_at(self, rows: np.ndarray, entries: slice = slice(None)) -> np.ndarray:
        return np.stack([column[rows] for column in self.state[entries]], axis=1)

    def expected_change(self, entry: int) -> np.ndarray:
        """Of a position from each row to the next, by its logged velocity."""
        velocity = self.state[self.layout.rates[entry]]
        return (velocity + onward(velocity) / 2) * self.interval

    def place(self, row: int, entry: int) -> str:
        return self.table.place(row, 1 + entry)

    def check(self, actions: ActionRange | None, trials: bool = False) -> None:
        """What befell only some `trials` is no error: it is evidence, which must not be thrown away."""
        self.check_rows(trials)
        self._check_ranges()
        for entry in self.layout.rates:
            if not trials:
                self._check_alive(entry)
            self._check_rate(entry, trials)
        for entry, rate in self.layout.quaternions.items():
            self._check_quaternion(entry, rate)
        if actions is not None:
            self._check_actions(actions)

    def check_rows(self, trials: bool = False) -> None:
        """What must hold whatever the columns' units and conventions are."""
        for column in range(len(self.table.columns)):
            self.table.require_finite(column, column <= len(self.state) or ~self.table.last)
        alone = np.flatnonzero(self.table.first & self.table.last & ~self.table.terminated & ~self.table.truncated)
        if alone.size and not trials:
            raise InputError(f"{self.place(alone[0], 0)}: this episode has one row; one of T steps needs T + 1")
        self._check_clock()
        for entry in self.layout.quaternions:
            length = np.sqrt(sum(column**2 for column in self.state[entry : entry + 4]))
            if (bad := np.flatnonzero(np.abs(length - 1) > 0.25)).size:
                raise InputError(
                    f"{self.place(bad[0], entry)} begins a quaternion of length {length[bad[0]]:.3g}, not 1; "
                    "check the columns, and that the sensor was not dead"
                )

    def _check_clock(self) -> None:
        time, stuck = self.time, np.flatnonzero((self.interval <= 0) & ~self.table.last)
        # A row that was written twice does no harm.
        stuck = stuck[(self.interval[stuck] < 0) | (self.states_at(stuck) != self.states_at(stuck + 1)).any(axis=1)]
        if stuck.size:
            row = stuck[0] + 1
            motion = "runs backwards" if time[row] < time[row - 1] else "stands still"
            raise InputError(
                f"{self.table.place(row, 0)}: time {motion}, from {time[row - 1]:.12g} to {time[row]:.12g}; "
                "if an episode begins there, name an episode column or give each episode a file"
            )
        period = self.layout.period or 1
        if (slow := np.flatnonzero(self.usual_interval > SLOWEST * period)).size:
            apart = self.usual_interval[slow[0]]
            # Logs are seldom over a hundred times faster than their controller.
            units = [(unit, x) for unit, x in TIME_UNITS.items() if 0.01 <= apart * float(x) / period <= SLOWEST]
            hint = "log at least once a period"
            if units:
                hint = "if the time is in {}, give it the factor {} under [logs.scale]".format(*units[0])
            raise InputError(
                f"{self.table.place(slow[0], 0)}: rows are {apart:.3g} s apart, but control_period is {period:g} s; "
                + hint
            )

    def _check_ranges(self) -> None:
        for entry, limits in self.layout.hinges.items():
            angle = self.state[entry]
            if limits is None or entry in self.vouched:
                continue
            # A joint's stop is soft, and a model's may be misplaced, so only a gross excess counts.
            if (beyond := np.flatnonzero((angle < limits[0] - 1.5) | (angle > limits[1] + 1.5))).size:
                raise InputError(
                    f"{self.place(beyond[0], entry)} is {angle[beyond[0]]:g}, far outside the joint's range of "
                    f"{limits[0]:.3g} to {limits[1]:.3g} radians; {IN_DEGREES}"
                )

    def _check_alive(self, position: int) -> None:
        """Refuses a position or a velocity that never changes, though the other shows motion."""
        rate, moving = self.layout.rates[position], (self.interval > 0) & ~self.hole
        speeds = {
            position: self.state[rate][moving],
            rate: onward(self.state[position])[moving] / self.interval[moving],
        }
        for (entry, speed), other in zip(speeds.items(), (rate, position), strict=True):
            stuck = np.ptp(self.state[entry]) == 0 and (entry == position or self.state[entry][0] == 0)
            if stuck and entry not in self.vouched and len(speed) > 20 and np.quantile(np.abs(speed), 0.75) > BRISK:
                raise InputError(
                    f"{self.place(0, entry)} never changes, though {self.layout.names[other]} shows motion; "
                    "if that sensor did work, give the column the factor 1 under [logs.scale]"
                )

    def _check_rate(self, entry: int, in_every_file: bool) -> None:
        """Refuses a position that follows its velocity closely, but on another scale."""
        starts = self.table.file_starts
        sizes = np.diff(starts, append=len(self.time))
        broken = self.table.last | self.hole
        moved, expected = (np.where(broken, 0, x) for x in (onward(self.state[entry]), self.expected_change(entry)))

        def unusual(change: np.ndarray) -> np.ndarray:
            return np.abs(change) / np.repeat(np.add.reduceat(np.abs(change), starts) / sizes + 1e-300, sizes)

        # A jump stands out in the position alone, and a brief move in both.
        smooth = unusual(moved) <= 10 * np.maximum(unusual(expected), 1)
        moved, expected = moved * smooth, expected * smooth
        own, shared, told = (np.add.reduceat(x, starts) for x in (moved**2, moved * expected, expected**2))
        ratio = shared / (told + 1e-300)
        # One impact between two rows can give any ratio.
        ample = (sizes > 20) & (told > LEAST_MOVING_ROWS * np.maximum.reduceat(expected**2, starts))
        wrong = (shared**2 > 0.8 * own * told) & ample & ((ratio < 0.4) | (ratio > 2.5))
        if in_every_file and (ample & ~wrong).any():
            return
        for file in np.flatnonzero(wrong)[:1]:
            row = starts[file] + np.abs(moved[starts[file] :][: sizes[file]]).argmax()
            rate, factor = self.layout.rates[entry], ratio[file]
            if entry in self.layout.hinges and 0.7 < factor / DEGREE < 1.4:
                raise InputError(
                    f"{self.place(row, rate)} is {1 / factor:.0f} times the rate of its angle; {IN_DEGREES}"
                )
            degrees = entry in self.layout.hinges and 0.7 < factor * DEGREE < 1.4
            raise InputError(
                f"{self.place(row, entry)} changes {factor:.3g} times as fast as its velocity says; "
                + (
                    IN_DEGREES
                    if degrees
                    else "check the order of the columns and that no sensor is stuck or saturated, "
                    "and give units or signs under [logs.scale]"
                )
            )

    def _check_quaternion(self, entry: int, rate: int | None) -> None:
        rows = np.flatnonzero((self.interval > 0) & ~self.hole)
        if rate is None or len(rows := rows[:: 1 + len(rows) // SAMPLE]) < 20:
            return
        now, then = (self.states_at(at, slice(entry, entry + 4)) for at in (rows, rows + 1))
        spin = sum(self.states_at(at, slice(rate, rate + 3)) for at in (rows, rows + 1)) / 2

        def misfit(attitudes: np.ndarray, unit: float = 1) -> float:
            logged = turn_rate(attitudes[0], attitudes[1], self.interval[rows, None])
            return float(np.median(np.linalg.norm(logged - unit * spin, axis=1)))

        both = np.array([now, then])
        other_readings = {
            "its entries are in the order x, y, z, w; name the w column first": misfit(np.roll(both, 1, -1)),
            f"that is not in radians per second; {IN_DEGREES}": misfit(both, DEGREE) * 5,
        }
        reading, error = min(other_readings.items(), key=lambda item: item[1])
        if 3 * error + 1e-6 < misfit(both):
            fault = f"would fit its angular velocity if {reading}"
            if (now == then).all(axis=1).mean() > 0.5:  # it would fit any slower spin
                fault = "stands still, though its angular velocity shows motion; check that the sensor was not frozen"
            raise InputError(f"{self.place(rows[0], entry)}: this quaternion {fault}")

    def _check_actions(self, actions: ActionRange) -> None:
        for index, (column, low, high) in enumerate(zip(self.action, actions.low, actions.high, strict=True)):
            slack = 0.01 * (high - low)  # a measured torque wavers around its limit
            if (outside := np.flatnonzero(((column < low - slack) | (column > high + slack)) & ~self.table.last)).size:
                raise InputError(
                    f"{self.place(outside[0], len(self.state) + index)} is {column[outside[0]]:g}, outside the "
                    f"actuator's range {low:g} to {high:g}; log the action as applied, in the actuator's units, "
                    "or give action_scale and action_offset under [logs]"
                )

    def check_motion(self, steps: Transitions, rows: np.ndarray, simulator: Simulator) -> None:
        """Refuses positions and velocities that agree with each other, but with the simulator only in another unit."""
        rates, hinges = self.layout.rates, self.layout.hinges
        speeds = {entry: np.abs(steps.state[:, rate]) for entry, rate in rates.items() if entry not in self.vouched}
        angles = {e: (np.abs(steps.state[:, e]) > 2 * np.pi) | (x > 30) for e, x in speeds.items() if e in hinges}
        lengths = {entry: speed > 10 for entry, speed in speeds.items() if entry not in hinges}
        for wild, own, units in ((angles, "radians", {"degrees": DEGREE}), (lengths, "metres", LENGTH_UNITS)):
            suspects = [entry for entry, marks in wild.items() if marks.sum() >= 10]
            for entry, converted in [*((e, list(wild)) for e in suspects[:1]), *((e, [e]) for e in suspects)]:
                picked = np.flatnonzero(wild[entry])
                sample = steps.select(picked[:: 1 + len(picked) // 200])
                scaled = np.isin(np.arange(len(self.state)), [*converted, *(rates[each] for each in converted)])
                misfits = {
                    name: _misfit(simulator, sample, np.where(scaled, factor, 1), rates[entry])
                    for name, factor in ({own: 1} | units).items()
                }
                if misfits[best := min(units, key=misfits.__getitem__)] < min(0.55, misfits[own] - 0.2):
                    raise InputError(
                        f"{self.place(rows[picked[0]], entry)}: this and its velocity fit the simulator far better as "
                        f"{best} than as {own}; give both the factor {units[best]:.7g} under [logs.scale], or 1 if not"
                    )


def onward(column: np.ndarray) -> np.ndarray:
    """The change from each row to the next."""
    return np.diff(column, append=column[-1])


def _misfit(simulator: Simulator, steps: Transitions, unit: np.ndarray, entry: int) -> float:
    """From 0 if the simulator changes the entry as the logs did, to about 1 if there is no likeness."""
    state = steps.state * unit
    logged, simulated = (
        (x - state)[:, entry] for x in (steps.next_state * unit, simulator.step(state, steps.action)[0])
    )
    return np.abs(logged - simulated).sum() / (np.abs(logged).sum() + np.abs(simulated).sum() + 1e-300)
