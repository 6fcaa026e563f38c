"""The first thing that a simple relabelling explains far better than the logs' stated conventions do."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.data.csv_header import folded
from safeshift.data.frames import BASE_VELOCITIES, Windows, is_far_better
from safeshift.data.logs import LogFormat
from safeshift.problems.conventions.motion import CLEAR_GAIN, Motion
from safeshift.problems.conventions.raw_actions import action_map
from safeshift.problems.conventions.relabelling import Relabelling
from safeshift.problems.conventions.stepping import Stepper, suspects
from safeshift.problems.conventions.velocities import Rates
from safeshift.problems.rows import Rows

TIE = 0.05
"""In Fisher's z."""
BEYOND_RANGE = 0.3
"""In radians: more than a soft stop or an encoder's zero accounts for."""


class Finding(NamedTuple):
    sentence: str
    mended: LogFormat
    as_it_is: dict[str, Any]
    """The keys of [logs] that say that the logs are right as they are read now."""
    overruled: bool
    """Whether the user has said so."""


@dataclass(frozen=True, eq=False)
class Inspection:
    """Of logs that were read by `form`."""

    logs: Episodes
    rows: Rows
    form: LogFormat

    @property
    def objections(self) -> list[Finding]:
        return [each for each in self._findings if not each.overruled]

    @property
    def overruled(self) -> list[Finding]:
        return [each for each in self._findings if each.overruled]

    @cached_property
    def _findings(self) -> list[Finding]:
        """Those of the first test that finds any, since each takes for granted what the earlier ones have passed."""
        tests = (
            self._frames,
            self._attitudes,
            self._velocities,
            self._actions,
            self._raw_actions,
            self._forces,
            self._steps,
        )
        return next(filter(None, (list(test()) for test in tests)), [])

    def lags(self) -> list[str]:
        """A sentence on the velocities that trail their positions, if any do."""
        if (windows := self._windows) is None:
            return []
        groups = (Rates.of_positions(windows), *Rates.of_attitudes(windows))
        lags = {at: lag for rates in groups for at, lag in rates.lags(windows.layout.period or 1).items()}
        if not lags:
            return []
        return [
            f"The velocities in {self._listed(list(lags))} trail their positions by about "
            f"{1000 * np.median([*lags.values()]):.0f} ms, as low-pass filtered ones do. "
            "Keep that filter as it is when the controller runs."
        ]

    @cached_property
    def _windows(self) -> Windows | None:
        return Windows.of(self.logs, self.rows.layout)

    @cached_property
    def _motion(self) -> Motion | None:
        return Motion.of(self.logs, self.rows)

    @cached_property
    def _stepper(self) -> Stepper | None:
        return Stepper.of(self.logs, self.rows, self._motion)

    @cached_property
    def _names(self) -> list[str]:
        """Those of a row's columns, and then of the action's."""
        return self.form.names(self.rows.layout)

    def _listed(self, places: Iterable[int]) -> str:
        return ", ".join(repr(self._names[place]) for place in places)

    def _frames(self) -> Iterator[Finding]:
        for velocity in BASE_VELOCITIES:
            stated = getattr(self.form, velocity.key)
            converted = stated == velocity.other
            taken, other = (velocity.other, velocity.native) if converted else (velocity.native, velocity.other)
            if self._windows and (first := self._windows.fits_other_frame(velocity, converted)) is not None:
                yield Finding(
                    f"The {velocity.kind} velocity in {self._listed(range(first, first + 3))} fits the logged poses "
                    f"far better in the {other}'s frame than in the {taken}'s.",
                    self.form.model_copy(update={velocity.key: other}),
                    {velocity.key: taken},
                    stated is not None,
                )

    def _attitudes(self) -> Iterator[Finding]:
        if (windows := self._windows) is None:
            return
        size, firsts = len(self._names), [at for at, rate in windows.layout.quaternions.items() if rate is not None]
        for at, rates in zip(firsts, Rates.of_attitudes(windows), strict=True):
            # Near one heading, a quaternion in another order looks just like a gyro with other axes.
            w_first, spin = Relabelling(np.array([3, 0, 1, 2]), np.ones(4)), windows.rows[..., rates.columns]
            reordered = windows.misfit(windows.spin(w_first(windows.rows[..., at : at + 4])), spin)
            if is_far_better(reordered, windows.misfit(rates.moved, spin)):
                yield self._relabelled([w_first.within(size, at + np.arange(4))], "the angular velocity")
            elif (found := rates.relabelling()).changed.size:
                yield self._relabelled([found.within(size, rates.columns)], "the orientation")

    def _velocities(self) -> Iterator[Finding]:
        if self._windows is None or not self.rows.layout.rates:
            return
        rates, size = Rates.of_positions(self._windows), len(self._names)
        if (found := rates.relabelling()).changed.size:
            positions = np.array(list(self.rows.layout.rates))
            sides = [found.within(size, rates.columns), found.inverse.within(size, positions)]
            yield self._relabelled(sides, "the other columns")

    def _actions(self) -> Iterator[Finding]:
        if self._motion is not None and (found := self._motion.of_actions()).changed.size:
            yield self._of_actions(found, self._motion)

    def _of_actions(self, found: Relabelling, motion: Motion) -> Finding:
        size, columns = len(self._names), motion.columns
        readings = (columns[kind] for kind in ("position", "velocity") if kind in columns)
        sides = [found.within(size, columns["action"]), found.inverse.within(size, *readings)]
        return self._relabelled(sides, "the other columns")

    def _raw_actions(self) -> Iterator[Finding]:
        if (motion := self._motion) is None or not (found := action_map(motion, self._stepper)):
            return
        form, own = self.form, motion.drives.actuators
        scale, offset = form.action_map(len(self.rows.layout.actuators))
        scale[own], offset[own] = found.scale * scale[own], found.scale * offset[own] + found.offset
        scales, offsets = [float(f"{x:.3g}") for x in scale], [round(x, 3) + 0.0 for x in offset.tolist()]
        keys = {"action_scale": scales[:1] if len(set(scales)) == 1 else scales, "action_offset": offsets}
        yield Finding(
            "The joints follow the actions far better after a scale and an offset, as if a policy's raw output was "
            "logged in place of the servos' targets. The values are estimates: if you can, take the exact ones from "
            "the robot's code.",
            form.model_copy(update=keys),
            {"action_scale": form.action_scale or [1.0], "action_offset": form.action_offset or [0.0]},
            form.action_scale is not None and form.action_offset is not None,
        )

    def _forces(self) -> Iterator[Finding]:
        if (motion := self._motion) is not None and (found := motion.of_forces()).changed.size:
            yield self._relabelled([found.within(len(self._names), motion.columns["force"])], "the other columns")

    def _steps(self) -> Iterator[Finding]:
        if (stepper := self._stepper) is None:
            return
        size, columns = len(self._names), stepper.motion.columns
        of_actions, of_drives = suspects(stepper.motion, stepper.simulator.model)
        candidates = {x.within(size, columns["action"]): x for x in of_actions}
        # Logged activations would have to move with their actuators.
        whole = [] if "act" in self.rows.sensors else [x.within(size, *columns.values()) for x in of_drives]
        if not (found := stepper.far_better(list(candidates), whole)):
            return
        if found[0] in candidates:
            yield self._of_actions(candidates[found[0]], stepper.motion)
        else:  # a robot that is its own mirror image fits two of them alike
            yield self._relabelled([x for x in found if x not in candidates][:2], "the model")

    def _relabelled(self, sides: list[Relabelling], witness: str) -> Finding:
        """Of two `sides` that would each reconcile the logs with the `witness`, it takes the more plausible."""
        scores = np.array([self._plausibility(side) for side in sides]) if len(sides) > 1 else np.zeros(1)
        ranked = sides[::-1] if scores[-1] > scores[0] + TIE else sides
        best, told = ranked[0], []
        if moved := [place for place in best.changed if best.order[place] != place]:
            told.append(f"{self._listed(moved)} in the order {self._listed(best.order[moved])}")
        if (flipped := best.order[best.signs < 0]).size:
            told.append(f"the sign of {self._listed(flipped)} flipped")
        sentence = f"The logs fit {witness} far better with {' and '.join(told)}."
        if len(sides) > 1 and np.ptp(scores) < CLEAR_GAIN:
            sentence += f" They hardly tell whether it is {self._listed(ranked[1].changed)} that should change instead."
        confirmed = self.form.confirmed or []
        doubted = [name for x in best.changed if folded(name := self._names[x]) not in map(folded, confirmed)]
        mended = best.applied_to(self.form, self.rows.layout)
        return Finding(sentence, mended, {"confirmed": confirmed + doubted}, not doubted)

    def _plausibility(self, relabelling: Relabelling) -> float:
        """By steps of the model, or without velocities by the actions, less much for each joint out of its range."""
        steps, size = self.logs.steps, len(self.rows.layout.names)
        (state, action), (next_state, _) = (
            np.hsplit(relabelling(np.c_[x, steps.action]), [size]) for x in (steps.state, steps.next_state)
        )
        logs = Episodes(steps._replace(state=state, action=action, next_state=next_state))
        score = 0.0
        if stepper := Stepper.of(logs, self.rows, motion := Motion.of(logs, self.rows)):
            score = stepper.score
        elif motion is not None:
            score = np.trace(motion.likeness[:, 0], axis1=1, axis2=2).max()
        for column, limits in self.rows.layout.hinges.items():
            if limits is not None:
                score -= 100 * np.mean(np.abs(state[:, column] - state[:, column].clip(*limits)) > BEYOND_RANGE)
        return score
