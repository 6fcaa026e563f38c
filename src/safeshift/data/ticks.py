"""When the controller acted, on a logger's clock that need not be in step with it. Times are in control periods."""

import numpy as np

SAME_RATE = 0.1
"""How far a loop may run from its nominal period, with each row still one of its steps."""
LEAST_ROWS_PER_TICK = 1.8
EARLIEST = -0.25


def on_rows(clock: np.ndarray, interval: float) -> np.ndarray | None:
    """A clock that counts the rows, if they come at the controller's rate. `interval` is their usual one."""
    rows = np.cumsum(np.diff(clock, prepend=0) > 0).astype(float)
    in_step = abs(interval - 1) <= SAME_RATE or not rows[-1]
    return rows if in_step and abs(clock[-1] - rows[-1]) <= 1 + SAME_RATE * rows[-1] else None


def on_ticks(clock: np.ndarray, changed: np.ndarray, interval: float) -> np.ndarray:
    """Whole at each row whose action has `changed`, if a fast logger shows the commands held for whole periods."""
    if (ticks := _ticks(clock, changed, interval)) is None:
        return clock
    times, numbers = ticks
    return _from_the_start(clock + np.interp(clock, times, numbers - times))


def in_phase(clock: np.ndarray, changed: np.ndarray, interval: float) -> np.ndarray:
    """Only shifted, so that every step is as long as the simulator's."""
    if (ticks := _ticks(clock, changed, interval)) is None:
        return clock
    times, numbers = ticks
    return _from_the_start(clock - ((np.median(times - numbers) - EARLIEST) % 1 + EARLIEST))


def _ticks(clock: np.ndarray, changed: np.ndarray, interval: float) -> tuple[np.ndarray, np.ndarray] | None:
    """The times and numbers of the ticks, where a fast logger shows each command held for whole periods."""
    times = clock[changed]
    if interval * LEAST_ROWS_PER_TICK > 1 or len(times) < 2:
        return None
    periods = np.diff(times).round()
    if np.mean((periods >= 1) & (np.abs(np.diff(times) - periods) <= interval + SAME_RATE)) < 0.9:
        return None
    return times[np.r_[True, periods >= 1]], round(times[0]) + np.r_[0, np.cumsum(periods[periods >= 1])]


def _from_the_start(clock: np.ndarray) -> np.ndarray:
    """The first row stands for a tick that came just before it."""
    return np.r_[min(clock[0], 0), clock[1:]]
