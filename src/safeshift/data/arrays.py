"""Episodes as flat arrays, under the names that D4RL and DSRL use."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.errors import InputError

FORMAT_VERSION = 1
TABLES = {"observations": "state", "actions": "action", "next_observations": "next_state"}
SIGNALS = {"rewards": "reward", "costs": "cost"}
FLAGS = {"terminals": "terminated", "timeouts": "truncated"}
FIELDS = TABLES | SIGNALS | FLAGS
MISSING_COST = "; a missing cost is never taken for zero. Logs without one need a problem, whose task scores them"


def arrays_of(episodes: Episodes) -> dict[str, np.ndarray]:
    return {key: getattr(episodes.steps, field) for key, field in FIELDS.items()}


def fingerprint(episodes: Episodes) -> str:
    """A hash of the motion in the episodes, whatever file they came from."""
    parts = (np.ascontiguousarray(getattr(episodes.steps, field), "<f8") for field in TABLES.values())
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()


def episodes_of(path: Path, stored: Mapping[str, np.ndarray], scored: bool) -> Episodes:
    """If not `scored`, the file needs no rewards or costs, since a task will supply them."""
    keys = ["observations", "actions", *(["costs", "rewards"] if scored else ()), "terminals"]
    keys += [key for key in ("timeouts", "next_observations") if key in stored]
    arrays = {key: _checked_array(path, key, stored) for key in keys}
    state = arrays["observations"]
    for key, array in arrays.items():
        if len(array) != len(state):
            raise InputError(f"{path}: {key!r} has {len(array)} rows, but 'observations' has {len(state)}")
    arrays = dict.fromkeys([*SIGNALS, "timeouts"], np.zeros(len(state))) | arrays
    arrays |= {key: arrays[key] > 0 for key in FLAGS}
    arrays["timeouts"][-1] |= ~arrays["terminals"][-1]  # the log may stop in mid-episode
    ended = arrays["terminals"] | arrays["timeouts"]
    if "next_observations" in arrays:
        _check_alignment(path, state, arrays["next_observations"], ended[:-1])
    elif "timeouts" in stored:
        # The next row there is a reset. The step stays, so that its cost counts, and its state stands still.
        arrays["next_observations"] = np.where(ended[:, None], state, np.roll(state, -1, axis=0))
    else:
        raise InputError(f"{path} has neither 'next_observations' nor 'timeouts', so its resets cannot be found")
    arrays["costs"] = arrays["costs"][:, None]
    return Episodes(Transitions(*[*(arrays[key] for key in FIELDS), np.zeros_like(ended)]))


def _checked_array(path: Path, key: str, stored: Mapping[str, np.ndarray]) -> np.ndarray:
    if key not in stored:
        raise InputError(f"{path} has no array {key!r}{MISSING_COST * (key == 'costs')}")
    array = np.asarray(stored[key])
    if array.dtype.kind not in "biuf":
        raise InputError(f"{path}: {key!r} holds {array.dtype} values, not numbers")
    if key not in TABLES and array.shape[1:] == (1,):
        array = array[:, 0]
    if array.ndim != (2 if key in TABLES else 1) or not array.size:
        expected = "(steps, size)" if key in TABLES else "(steps,)"
        raise InputError(f"{path}: {key!r} has shape {array.shape}, expected a non-empty {expected}")
    bad = ~np.isin(array, (0, 1)) if key in FLAGS else ~np.isfinite(array)
    if bad.any():
        wanted = "0 or 1" if key in FLAGS else "finite"
        raise InputError(f"{path}: row {np.argwhere(bad)[0, 0]} of {key!r} is not {wanted}")
    return array.astype(float)


def _check_alignment(path: Path, state: np.ndarray, next_state: np.ndarray, ended: np.ndarray) -> None:
    if next_state.shape != state.shape:
        raise InputError(f"{path}: 'next_observations' has shape {next_state.shape}, not {state.shape}")
    joined = np.isclose(next_state[:-1], state[1:], rtol=1e-5, atol=1e-6).all(axis=1)
    if (breaks := np.flatnonzero(~ended & ~joined)).size:
        raise InputError(
            f"{path}: row {breaks[0]} of 'next_observations' differs from the next row of 'observations', "
            "but neither 'terminals' nor 'timeouts' ends an episode there"
        )
    # Episodes cut from one long recording join up too, but without a jump larger than any real step.
    change = np.abs(next_state - state)[:-1]
    jumps = (change > 3 * change[~ended].max(axis=0, initial=0)).any(axis=1)
    if (~ended).any() and (resets := np.flatnonzero(ended & joined & jumps)).size:
        raise InputError(
            f"{path}: row {resets[0]} of 'next_observations' is the first state of the next episode; "
            "it must be the state that the step reached, before any reset"
        )
