"""Trials that repeat other trials, or the logs of training."""

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.data.copies import Traces, found_in, groups_of
from safeshift.runs.trials.trials import Trials

TELLING_STEPS = 10
"""A part of a trial that is this long, and is also in the logs, is there by no chance."""


def copy_groups(trials: Trials, misfit: np.ndarray) -> np.ndarray:
    """A label for each trial, which its copies share. `misfit` is that of each step's action."""
    labels, logged = -1 - np.arange(len(trials)), trials.lengths > 0
    if logged.any():
        values = np.hstack([trials.steps.next_state, trials.steps.action])
        labels[logged] = groups_of(Traces(values, trials.clock, trials.lengths[logged]), misfit)
    return labels


def trained_on(trials: Trials, logs: Episodes | None, sensors: slice) -> np.ndarray:
    """Training cut its logs at their holes, and put their rows on the nominal period. So does this."""
    steps, found = trials.steps, np.zeros(len(trials), bool)
    if logs is None or not len(steps.state):
        return found
    firsts = np.flatnonzero(~trials.joined)
    lengths = np.diff(firsts, append=len(steps.state))
    begun = np.repeat(firsts, lengths)
    duration, clock = trials.pool.duration[trials.rows], np.arange(len(begun)) - begun
    ends = np.cumsum(duration)
    ticks = (ends - duration)[begun] + clock + 1
    row = np.minimum(np.searchsorted(ends, ticks - 1e-6), begun + np.repeat(lengths, lengths) - 1)
    states = (
        steps.next_state[row] + ((ticks - ends[row]) / duration[row])[:, None] * (steps.next_state - steps.state)[row]
    )
    ours = Traces(states[:, sensors], clock, lengths, written=steps.next_state[:, sensors])
    matches = found_in(ours, Traces(logs.steps.next_state[:, sensors], logs.clocks, logs.lengths))
    found[trials.trial[firsts[matches & (lengths >= TELLING_STEPS)]]] = True
    return found
