"""Episodes as NPZ files, under the array names that D4RL and DSRL use."""

import glob
import hashlib
import io
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.errors import InputError

FORMAT_VERSION = 1
TABLES = {"observations": "state", "actions": "action", "next_observations": "next_state"}
SIGNALS = {"rewards": "reward", "costs": "cost"}
FLAGS = {"terminals": "terminated", "timeouts": "truncated"}
FIELDS = TABLES | SIGNALS | FLAGS


def write(path: Path, episodes: Episodes, task_name: str) -> None:
    """Write a new file. One that exists is never replaced."""
    arrays = {key: getattr(episodes.steps, field) for key, field in FIELDS.items()}
    content = io.BytesIO()
    np.savez(content, format_version=FORMAT_VERSION, task=task_name, **arrays)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(content.getbuffer())


def find(patterns: Sequence[str | Path], directory: Path = Path()) -> list[Path]:
    """The files that paths or globs name from `directory`, each once."""
    paths: dict[Path, Path] = {}
    for pattern in map(str, patterns):
        matches = [pattern] if (directory / pattern).exists() else sorted(glob.glob(pattern, root_dir=directory))  # noqa: PTH207
        if not matches:
            raise InputError(f"no log file matches {directory / pattern}")
        paths |= {(directory / match).resolve(): directory / match for match in matches}
    return list(paths.values())


def fingerprint(episodes: Episodes) -> str:
    """A hash of the motion in the episodes, whatever file they came from."""
    parts = (np.ascontiguousarray(getattr(episodes.steps, field), "<f8") for field in TABLES.values())
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()


def read(path: Path, task_name: str | None = None) -> Episodes:
    """The episodes in a file. One that says it is of another task than `task_name` is refused."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            stored = {key: archive[key] for key in [*FIELDS, "format_version", "task"] if key in archive}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a readable NPZ file: {error}") from error
    version = stored.get("format_version", FORMAT_VERSION)
    if not np.array_equal(version, FORMAT_VERSION):
        raise InputError(f"{path} has format_version {version}; this safeshift reads version {FORMAT_VERSION}")
    if task_name is not None and str(stored.get("task", task_name)) != task_name:
        raise InputError(f"{path} holds logs of {str(stored['task'])!r}, not of {task_name!r}")
    arrays = {key: _checked_array(path, key, stored) for key in FIELDS}
    _check_alignment(path, arrays)
    steps = {field: arrays[key] > 0 if key in FLAGS else arrays[key] for key, field in FIELDS.items()}
    steps["truncated"][-1] |= ~steps["terminated"][-1]  # the log may stop in mid-episode
    return Episodes(Transitions(**steps, diverged=np.zeros(len(steps["state"]), bool)))


def _checked_array(path: Path, key: str, stored: dict[str, np.ndarray]) -> np.ndarray:
    if key not in stored:
        raise InputError(f"{path} has no array {key!r}; logs need {', '.join(FIELDS)}")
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


def _check_alignment(path: Path, arrays: dict[str, np.ndarray]) -> None:
    state, next_state = arrays["observations"], arrays["next_observations"]
    for key, array in arrays.items():
        if len(array) != len(state):
            raise InputError(f"{path}: {key!r} has {len(array)} rows, but 'observations' has {len(state)}")
    if next_state.shape != state.shape:
        raise InputError(f"{path}: 'next_observations' has shape {next_state.shape}, not {state.shape}")
    ended = (arrays["terminals"] + arrays["timeouts"])[:-1] > 0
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
