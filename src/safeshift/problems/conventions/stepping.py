"""Relabellings judged by steps of the model, which know the contacts and how the joints move each other."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product

import mujoco
import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.hidden import at_start
from safeshift.core.signals import split
from safeshift.data.frames import spread
from safeshift.problems.conventions.motion import Motion, actions_at, fisher
from safeshift.problems.conventions.relabelling import Relabelling
from safeshift.problems.rows import Rows
from safeshift.sims.mujoco import MujocoSimulator

FEW_STEPS, MANY_STEPS = 40, 240
"""For each candidate, and for the best of them."""
FINALISTS, SUSPECTED_ACTIONS, SUSPECTED_DRIVES = 3, 6, 36
CHAIN, SETTLING = 20, 6
"""Steps in a row where the logs lack a part of the state, and how many of them it takes the model to find that."""
SOME_GAIN, PLAIN_LOSS = 0.15, -0.7
"""In Fisher's z, for one joint."""
CLEAR_GAIN = 1.5
"""In Fisher's z, summed over the velocities."""

type Change = Callable[[np.ndarray], np.ndarray]
"""Of a table whose columns are a row's, and then the action's."""


@dataclass(frozen=True, eq=False)
class Stepper:
    logs: Episodes
    rows: Rows
    simulator: MujocoSimulator
    motion: Motion
    firsts: np.ndarray
    """The steps that a chain may begin with."""
    length: int

    @staticmethod
    def of(logs: Episodes, rows: Rows, motion: Motion | None) -> Stepper | None:
        """None unless the logs hold the driven joints' velocities, and are long enough."""
        if motion is None or not isinstance(simulator := rows.simulator, MujocoSimulator):
            return None
        length = 1 if np.isin(np.arange(simulator.velocities.stop), rows.entries).all() else CHAIN
        firsts = np.flatnonzero(logs.clocks + length <= np.repeat(logs.lengths, logs.lengths))
        if len(firsts) < MANY_STEPS or "velocity" not in motion.columns:
            return None
        return Stepper(logs, rows, simulator, motion, firsts, length)

    @cached_property
    def delays(self) -> np.ndarray:
        """Whole strides, from the one that suits the logs as they are best."""
        delays = self.motion.delays[::2]
        return delays[np.argsort(-self._scores([(_as_logged, delay) for delay in delays], FEW_STEPS))]

    @cached_property
    def score(self) -> float:
        return float(self._scores([(_as_logged, self.delays[0])], MANY_STEPS)[0])

    def far_better[Each: Change](
        self, of_actions: Sequence[Each], of_drives: Sequence[Each] = (), rivals: Sequence[Change] = ()
    ) -> list[Each]:
        """The best few in order, if the first beats the `rivals`, and the logs as they are under any delay."""
        # With the wrong actions the best delay is no guide: in a gait, another leg's pass for late ones.
        trials = [*product(of_actions, {self.delays[0], 0.0}), *product(of_drives, self.delays[:1])]
        if not trials:
            return []
        finalists = [trials[x] for x in np.argsort(-self._scores(trials, FEW_STEPS))[:FINALISTS]]
        scores = self._scores(finalists, MANY_STEPS)
        if (bar := scores.max() - CLEAR_GAIN) <= self.score:
            return []
        delay = finalists[scores.argmax()][1]
        others = [*product([_as_logged], self.delays), *product(rivals, {delay, self.delays[0]})]
        if self._scores(others, MANY_STEPS).max() >= bar:
            return []
        return [finalists[x][0] for x in np.argsort(-scores)]

    def _scores(self, trials: Sequence[tuple[Change, float]], count: int) -> np.ndarray:
        """Under each change and delay: how the velocities' changes follow the model's, whatever their size."""
        steps = spread(self.firsts, count // self.length) + np.arange(self.length)[:, None]
        size, actions = len(self.rows.layout.names), {x: actions_at(self.logs, steps, x) for _, x in trials}
        before, after = (
            np.concatenate([each(np.dstack([rows[steps], actions[delay]])) for each, delay in trials], axis=1)
            for rows in (self.logs.steps.state, self.logs.steps.next_state)
        )
        logged, next_logged = (self._states(x[..., :size]) for x in (before, after))
        # The model carries on what no sensor gives.
        measured = np.flatnonzero(np.ptp(logged, axis=(0, 1))[: self.simulator.velocities.stop])
        state, predicted = at_start(self.simulator, logged[0]).copy(), []
        for reading, command in zip(logged, before[..., size:], strict=True):
            state[:, measured] = reading[:, measured]
            state = self.simulator.step(state, command).next_state
            predicted.append(state[:, : logged.shape[-1]].copy())
        scored, settled = measured[measured >= self.simulator.velocities.start], min(SETTLING, self.length - 1)
        changes = (np.array([predicted, next_logged]) - logged)[:, settled:][..., scored]
        changes = np.sign(changes) * np.sqrt(np.abs(changes))  # so that a few impacts do not decide
        changes = changes.reshape(*changes.shape[:2], len(trials), steps.shape[1], len(scored))
        model, real = changes - changes.mean(axis=(1, 3), keepdims=True)
        shared, *sizes = (np.sum(x, axis=(0, 2)) for x in (model * real, model**2, real**2))
        return fisher(shared / (np.sqrt(sizes[0] * sizes[1]) + 1e-12)).clip(min=0).sum(axis=1)

    def _states(self, rows: np.ndarray) -> np.ndarray:
        signals = split(rows.reshape(-1, rows.shape[-1]), self.rows.sensors)
        return self.rows.instruments.states_from(signals).reshape(*rows.shape[:-1], -1)


def _as_logged(table: np.ndarray) -> np.ndarray:
    return table


def suspects(motion: Motion, model: mujoco.MjModel) -> tuple[list[Relabelling], list[Relabelling]]:
    """Relabellings of the drives that are worth steps: of their actions alone, and of all their columns at once."""
    count, (delay, likeliest) = len(motion.drives.joints), motion.likeliest
    flips = [Relabelling.flip(count, drive) for drive in range(count)]
    pairs = [Relabelling.swap(count, [one], [other]) for one, other in combinations(range(count), 2)]
    limbs = list(_limb_swaps(model, motion.drives.joints))
    own = Relabelling.none(count).picked(scores := motion.likeness[delay])
    changes = (x for x in (likeliest, *flips, *pairs, *limbs) if x.changed.size)
    gains = {x: (x.picked(scores) - own)[x.changed].mean() for x in changes}
    # Where an action follows the state, as one tone does, steps would take a misplaced resonance for a flipped sign.
    least = np.where(motion.follows_state, SOME_GAIN, PLAIN_LOSS)
    of_actions = sorted((x for x in gains if gains[x] > least[x.changed].max()), key=lambda x: -gains[x])
    neighbours = sorted(pairs, key=lambda pair: np.ptp(pair.changed))
    resonant = motion.follows_state & ~motion.firm
    of_drives = [x for x in (*limbs, *flips, *neighbours) if not resonant[x.changed].any()]
    return of_actions[:SUSPECTED_ACTIONS], of_drives[:SUSPECTED_DRIVES]


def _limb_swaps(model: mujoco.MjModel, joints: np.ndarray) -> Iterator[Relabelling]:
    """Of two limbs with as many drives that hang from one body, or of four such limbs in two pairs."""
    limbs: dict[int, list[int]] = {}
    for drive in np.argsort(joints).tolist():
        body = model.jnt_bodyid[joints[drive]]
        while body:
            limbs.setdefault(body, []).append(drive)
            body = model.body_weldid[model.body_parentid[body]]
    kinds: dict[tuple[int, int], list[list[int]]] = {}
    for body, drives in limbs.items():
        kinds.setdefault((model.body_weldid[model.body_parentid[body]], len(drives)), []).append(drives)
    for alike in kinds.values():
        for one, other in combinations(alike, 2):
            yield Relabelling.swap(len(joints), one, other)
        if len(alike) == 4:
            for partner, *rest in ((1, 2, 3), (2, 1, 3), (3, 1, 2)):
                yield Relabelling.swap(len(joints), alike[0] + alike[rest[0]], alike[partner] + alike[rest[1]])
