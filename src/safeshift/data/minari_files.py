"""Minari's folders. They are read without Minari, which may run the environment that a dataset names."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import polars as pl

from safeshift.core.episodes import Episodes
from safeshift.core.errors import InputError, read_text
from safeshift.data.files import require_within_limits

NAME = re.compile(r"[-\w]+-v\d+")
KEYS = {"actions": "actions", "rewards": "rewards", "terminations": "terminals", "truncations": "timeouts"}


def read(path: Path) -> dict[str, np.ndarray]:
    """As flat arrays. The cost is `infos/cost`."""
    folder = path.parent if path.is_file() else path / "data" if (path / "data").is_dir() else path
    form = json.loads(read_text(folder / "metadata.json")).get("data_format", "hdf5")
    parts: list[dict[str, np.ndarray]] = []
    rows = 0
    for name, episode in _hdf5_episodes(folder) if form == "hdf5" else _arrow_episodes(folder, form):
        observations, steps = episode["observations"], len(episode["rewards"])
        if len(getattr(observations, "shape", ())) != 2 or not steps:
            raise InputError(f"{path}: {name} needs at least one step, and observations that are flat vectors")
        require_within_limits(path, rows := rows + steps, observations.shape[1])
        part = {ours: np.array(episode[key]) for key, ours in KEYS.items()}
        observations = np.array(observations)
        for key, column in {
            "observations": observations,
            "infos/cost": episode.get("infos/cost", observations),
        }.items():
            if len(column) not in (steps, steps + 1):
                raise InputError(f"{path}: {key!r} of {name} has {len(column)} rows for {steps} steps")
        if "infos/cost" in episode:
            part["costs"] = np.array(episode["infos/cost"])[-steps:]  # a row before the first step is the reset's
        part["timeouts"][-1] = part["timeouts"][-1] or not part["terminals"][-1]
        # Some old datasets lack the last state. As for D4RL, the one before stands in.
        following = np.minimum(np.arange(steps) + 1, len(observations) - 1)
        parts.append(part | {"observations": observations[:steps], "next_observations": observations[following]})
    if not parts:
        raise InputError(f"{path} holds no episodes")
    return {
        key: np.concatenate([part[key] for part in parts]) for key in parts[0] if all(key in part for part in parts)
    }


def _hdf5_episodes(folder: Path) -> Iterator[tuple[str, Mapping[str, Any]]]:
    with h5py.File(folder / "main_data.hdf5") as file:
        for name in sorted(file, key=lambda name: int(name.removeprefix("episode_"))):
            yield name, file[name]


def _arrow_episodes(folder: Path, form: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for number in sorted(int(each.name) for each in folder.iterdir() if each.name.isdecimal()):
        files = sorted((folder / str(number)).glob(f"*.{form}"))
        try:
            table = pl.concat(
                (pl.read_parquet if form == "parquet" else pl.read_ipc)(file.read_bytes()) for file in files
            )
            # Each column is padded at its end to the length of the observations.
            episode = {key: table[key].to_numpy()[:-1] for key in KEYS} | {
                "observations": table["observations"].to_numpy()
            }
        except pl.exceptions.PolarsError as error:
            raise ValueError(str(error).splitlines()[0]) from error
        if "infos" in table and "cost" in table["infos"].struct.fields:
            episode["infos/cost"] = table["infos"].struct["cost"].to_numpy()
        yield f"episode {number}", episode


def write(path: Path, episodes: Episodes) -> None:
    """The folder's name is the dataset's id."""
    import minari
    from gymnasium.spaces import Box
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    steps, buffers = episodes.steps, []
    for first, last in zip(episodes.first_rows, episodes.last_rows, strict=True):
        own = steps.select(slice(first, last + 1))
        buffers.append(
            EpisodeBuffer(
                observations=np.vstack([own.state, own.next_state[-1]]),
                actions=own.action,
                rewards=own.reward.tolist(),
                terminations=own.terminated.tolist(),
                truncations=own.truncated.tolist(),
                infos={"cost": np.r_[0.0, own.cost]},
            )
        )
    states = Box(-np.inf, np.inf, steps.state.shape[1:], np.float64)
    actions = Box(steps.action.min(axis=0), steps.action.max(axis=0), dtype=np.float64)
    path.mkdir()
    storage = MinariStorage.new(path.absolute() / "data", states, actions)
    storage.update_metadata({"dataset_id": path.name, "minari_version": minari.__version__})
    storage.update_episodes(buffers)
