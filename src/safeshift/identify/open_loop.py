"""Logged commands replayed with no correction, against the logged motion: the error that a model's user meets."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.hidden import at_start
from safeshift.core.protocols import Simulator
from safeshift.identify.replay import Measurements, Windows

HELD_WINDOW, FREE_WINDOW = 1.0, 0.1
"""In seconds. Position servos pull a replay back to the logs. Whatever they do not hold drifts away without bound."""
UNTIMED_STEPS = 10
MOST_STEPS = 20_000


@dataclass(frozen=True, eq=False)
class Replays:
    """Motions are (windows, steps, entries), and NaN after the end of a window's episode."""

    names: list[str]
    """Of the entries: the logged positions, or with none of those, what else the logs hold of the state."""
    of_positions: bool
    period: float | None
    measured: np.ndarray
    replayed: Mapping[str, np.ndarray]
    """By the simulator's name."""

    @staticmethod
    def of(simulators: Mapping[str, Simulator], logs: Episodes, measurements: Measurements) -> Replays:
        layout, shown = measurements.instruments.state_layout, measurements.measured
        positions = [entry for entry in layout.rates or range(len(shown)) if shown[entry]]
        entries = positions or np.flatnonzero(shown).tolist()
        windows = Windows.spread(logs, _window_steps(measurements), MOST_STEPS)
        motions = {name: _replayed(simulator, windows, measurements) for name, simulator in simulators.items()}

        def picked(states: np.ndarray) -> np.ndarray:
            return np.where(windows.live[..., None], states[..., entries], np.nan)

        measured, names = picked(logs.steps.next_state[windows.rows]), [layout.names[entry] for entry in entries]
        return Replays(names, bool(positions), layout.period, measured, {k: picked(x) for k, x in motions.items()})

    @property
    def steps(self) -> int:
        return int(np.isfinite(self.measured).all(axis=2).sum())

    @property
    def window_seconds(self) -> float | None:
        return self.period and round(self.period * self.measured.shape[1], 9)

    def rmse(self, entries: int | slice = slice(None)) -> dict[str, float]:
        errors = {name: (motion - self.measured)[..., entries] for name, motion in self.replayed.items()}
        return {name: float(np.sqrt(np.nanmean(error**2))) for name, error in errors.items()}

    @property
    def position_rmse(self) -> dict[str, float]:
        return self.rmse() if self.of_positions else {}


def _window_steps(measurements: Measurements) -> int:
    layout = measurements.instruments.state_layout
    if layout.period is None:
        return UNTIMED_STEPS
    held = measurements.instruments.anchors(layout.groups).any(axis=1).sum() == len(layout.velocities)
    return max(round((HELD_WINDOW if held else FREE_WINDOW) / layout.period), 1)


def _replayed(simulator: Simulator, windows: Windows, measurements: Measurements) -> np.ndarray:
    """Each window begins at the logged state. What no log holds comes from the simulator's own lead-in."""
    steps, layout = windows.logs.steps, measurements.instruments.state_layout
    physics = steps.state[:, : len(layout.names)]
    windows = replace(windows, logs=Episodes(steps._replace(state=at_start(simulator, physics))))
    starts = windows.starts(simulator, measurements, 1.0)
    if measurements.shows_motion:
        starts[:, : physics.shape[1]] = physics[windows.rows[:, 0]]
    return windows.replayed(simulator, measurements, starts, 0.0).states
