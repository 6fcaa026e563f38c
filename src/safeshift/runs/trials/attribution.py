"""Whether each logged action is the controller's own answer to the logged readings."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from safeshift.control.controller import Deployed
from safeshift.core.errors import InputError
from safeshift.runs.measurements import Which
from safeshift.runs.trials.background import Background
from safeshift.runs.trials.pool import Pool
from safeshift.runs.trials.replay import replayed
from safeshift.runs.trials.trials import Trials

EXACT, CLOSE = 0.005, 0.05
"""As shares of an actuator's spread: the least and the most that is put down to rounding in the logs."""
MOST_NOISE = 0.25
"""Of the spread. Under more, any controller would pass for any other."""
QUARTILE_OF_CHANGES = 0.45
"""The lower quartile of the size of a step of white noise, in standard deviations."""
FEWEST_STEPS = 10
"""To tell a recording's noise by, or that it is another controller's."""
SIGNS_OF_OWN = 3
MOST_OVERRIDDEN = 0.2


@dataclass(frozen=True, eq=False)
class Attribution:
    """Of each step of a pool."""

    misfit: np.ndarray
    """The logged action less the controller's."""
    distance: np.ndarray
    """The largest entry of that, as a share of its actuator's spread."""
    overridden: np.ndarray
    answered: np.ndarray
    """Whether the action followed a change in the controller's exactly, which no other controller's would."""

    @staticmethod
    def of(controller: Deployed, known: Background, pool: Pool, batches: np.ndarray) -> Attribution:
        """Recordings in one of the `batches` were given together, and so are likely to be as noisy as each other."""
        steps, early = pool.steps, pool.clock < known.terms.horizon
        if not len(steps.state):
            return Attribution(steps.action, np.empty(0), early, early)
        replay, logged = replayed(controller, known, pool), steps.action
        now, lead = replay.action, replay.lead
        if now.shape != logged.shape:
            raise InputError(
                f"the trials' actions have {logged.shape[1]} entries, but the controller's have {now.shape[1]}"
            )
        # Any controller's commands to a servo are close to its joint, so only their leads tell two apart.
        spread = np.maximum(lead[early].std(axis=0), 0.01 * (replay.reach.high - replay.reach.low)) + 1e-9

        # A command may be logged, or take effect, up to a period late. Before the first, the actuators were idle.
        firsts = pool.edges[:-1][np.diff(pool.edges) > 0]
        before = np.roll(now, 1, axis=0)
        before[firsts] = (now - lead)[firsts]
        unknown = replay.unsure | (np.diff(pool.clock, prepend=-1) != 1)  # what was commanded before a hole's end
        # A step that was pieced together from other moments may hold a part of the next command too.
        pieced = np.repeat([each.between.shape[1] > 0 for each in pool.recordings], np.diff(pool.edges))
        after = np.where(pieced[:, None], np.roll(now, -1, axis=0), now)
        if (lasts := np.flatnonzero(pieced & (np.diff(pool.clock, append=-1) != 1))).size:
            after[lasts] = replay.following(lasts)
        least, most = np.min([before, now, after], 0) - replay.blur, np.max([before, now, after], 0) + replay.blur
        excess = logged - np.clip(logged, least, most)

        misfit = logged - now
        distance = np.abs(misfit / spread).max(axis=1)
        noise, rounding = np.full((2, len(pool.recordings), len(spread)), np.nan)
        for recording in range(len(pool.recordings)):
            own = np.flatnonzero(early[rows := pool.rows(recording)]) + rows.start
            if len(own) >= FEWEST_STEPS:
                # Quartiles, so that an override does not pass for noise.
                lagged = misfit[own] - np.multiply.outer([0, 0.5, 1], before[own] - now[own])
                noise[recording] = np.quantile(np.abs(np.diff(lagged, axis=1)), 0.25, axis=1).min(axis=0)
                rounding[recording] = np.quantile(np.abs(lagged), 0.25, axis=1).min(axis=0)
        # A logger that is out of step may have begun after the state that the first command answered.
        out_of_step = np.array([(distance[x : x + SIGNS_OF_OWN] > EXACT).all() for x in firsts])
        unknown[firsts] = pieced[firsts] | out_of_step
        excess[unknown] = 0
        noise, rounding = _steadied(noise / QUARTILE_OF_CHANGES, batches), _steadied(rounding, batches)
        noise[noise > MOST_NOISE * spread] = 0
        of_noise, of_rounding = (
            np.repeat(each, np.diff(pool.edges), axis=0)
            for each in (
                np.clip(spread / 2, 5.5 * noise, 8 * noise),
                np.clip(30 * rounding, EXACT * spread, CLOSE * spread),
            )
        )
        # Noise averages out, so a smaller difference shows if it lasts.
        lasting = np.clip(excess, -of_noise - of_rounding, of_noise + of_rounding)
        for rows in map(pool.rows, range(len(pool.recordings))):
            lasting[rows] = uniform_filter1d(
                lasting[rows], FEWEST_STEPS, 0, mode="constant", origin=FEWEST_STEPS // 2 - 1
            )
        beyond = np.abs(excess) > of_noise + of_rounding
        beyond |= np.abs(lasting) > of_noise / np.sqrt(FEWEST_STEPS) + of_rounding
        change, unfollowed = (np.abs(np.diff(x, axis=0, prepend=0) / spread).max(axis=1) for x in (now, misfit))
        answered = (change > CLOSE / 2) & (unfollowed < EXACT / 5 + EXACT * change)
        return Attribution(misfit, distance, beyond.any(axis=1), answered)

    @staticmethod
    def of_nearest(
        controllers: Mapping[Which, Deployed], known: Background, pool: Pool, batches: np.ndarray
    ) -> tuple[np.ndarray, Attribution]:
        """Which controller each recording is of: its batch's, unless another is far closer. Its steps follow."""
        options = [Attribution.of(each, known, pool, batches) for each in controllers.values()]
        horizon = known.terms.horizon
        recording, count = np.repeat(np.arange(len(batches)), np.diff(pool.edges)), len(batches)
        distances = np.array([np.bincount(recording, x.distance * (pool.clock < horizon), count) for x in options])
        usual = np.argmin([np.bincount(batches, each) for each in distances], axis=0)[batches]
        nearest = np.where(2 * distances.min(axis=0) < distances[usual, range(count)], distances.argmin(axis=0), usual)
        parts = zip(*(vars(each).values() for each in options), strict=True)
        chosen = (np.array(part)[nearest[recording], np.arange(len(recording))] for part in parts)
        return np.array(list(controllers))[nearest], Attribution(*chosen)

    def are_answers(self, trials: Trials) -> np.ndarray:
        """Whether each trial has steps that can only be this controller's."""
        return trials.totals(self.answered[trials.rows]) >= SIGNS_OF_OWN

    def are_foreign(self, trials: Trials) -> np.ndarray:
        """Whether each is another controller's throughout, and not this one's with overrides."""
        overridden = self.overridden[trials.rows]
        at_once = trials.any(overridden & (trials.clock < SIGNS_OF_OWN))
        often = (trials.lengths >= FEWEST_STEPS) & (trials.totals(overridden) > MOST_OVERRIDDEN * trials.lengths)
        return at_once & often & ~self.are_answers(trials)

    def are_exact(self, trials: Trials) -> np.ndarray:
        """If so, a trial's steps begin at the very states that the controller acted on."""
        return trials.totals(self.distance[trials.rows] < CLOSE / 5) >= 0.9 * trials.lengths


def _steadied(estimates: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """One recording gives a rough figure, so a low one is raised toward its batch's, and a missing one is that."""
    usual = np.zeros_like(estimates)
    for batch in np.unique(batches):
        if (known := (batches == batch) & ~np.isnan(estimates[:, 0])).any():
            usual[batches == batch] = np.median(estimates[known], axis=0)
    return np.where(np.isnan(estimates), usual, np.clip(usual, estimates, 2 * estimates))
