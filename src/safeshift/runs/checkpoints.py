"""The journal of a run on disk: its metrics, and the checkpoint that `resume` goes on from."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import version
from typing import Any

import jax
import numpy as np

from safeshift.core.errors import InputError
from safeshift.core.journal import Journal, Remembering
from safeshift.core.writing import write_whole
from safeshift.runs import archive
from safeshift.runs.directory import FORMAT_VERSION, METRICS, RECORD
from safeshift.runs.writer import CHECKPOINT, RunWriter

INTERVAL = 10.0
"""Seconds between checkpoints within a loop."""
MOST_SAVING_SHARE = 0.01
"""A checkpoint that is slow to write, as with a large replay, is written less often."""
IDENTITY = {"task", "budget", "method", "seed", "config", "inputs_sha256"}
RELEASE = f"{version('safeshift')}, run format {FORMAT_VERSION}"
TENSORBOARD = "tensorboard"


class Checkpoints(Journal):
    """Keeps an entry for each piece of marked work, in the order that training meets them."""

    def __init__(self, writer: RunWriter, listener: Callable[[str, Any], None], keeps_loops: bool = True) -> None:
        super().__init__(listener)
        self._file, self._metrics, self._keeps_loops = writer.path / CHECKPOINT, writer.path / METRICS, keeps_loops
        self._run = hashlib.sha256(writer.record.model_dump_json(include=IDENTITY).encode()).hexdigest()
        stored = self._stored()
        # Another release may mark other work, so it starts over.
        if stored.get("version") != RELEASE:
            stored = {"entries": (), "metrics_size": 0, "seconds": 0}
        os.truncate(self._metrics, stored["metrics_size"])
        self._entries, self._met = list(stored["entries"]), 0
        self._started, self._due = time.perf_counter() - stored["seconds"], time.perf_counter() + INTERVAL
        self._notes: list[Any] = []
        self._board = None
        if writer.record.tensorboard:
            from tensorboardX import SummaryWriter

            self._board = SummaryWriter(str(writer.path / TENSORBOARD))

    @property
    def seconds(self) -> float:
        """Of training, less what a stop threw away."""
        return round(time.perf_counter() - self._started, 2)

    def log(self, metrics: Mapping[str, Any]) -> None:
        if self._catching_up:
            return
        with self._metrics.open("a", encoding="utf-8") as file:
            print(json.dumps({**metrics, "seconds": self.seconds}), file=file)
        if self._board is not None:
            for name, value in metrics.items():
                if isinstance(value, float):
                    self._board.add_scalar(f"{metrics['stage']}/{name}", value, metrics.get("steps") or self.seconds)
            self._board.flush()

    def once[T](self, rng: np.random.Generator, work: Callable[[], T]) -> T:
        if not self._catching_up:
            self._save(self._met, rng, result=work())
        entry, self._met = self._entries[self._met], self._met + 1
        rng.bit_generator.state = entry["rng"]
        return entry["result"]

    def notes(self) -> list[Any]:
        self._notes = []
        return self._notes

    def iterations(self, count: int, rng: np.random.Generator, *parts: Remembering) -> Iterator[int]:
        index, done = self._met, 0
        places = [(part, name) for part in parts for name in part.memory]

        def flattened() -> tuple[list[Any], Any]:
            return jax.tree.flatten([getattr(*place) for place in places])

        if self._catching_up:
            yield 0  # only now does every part have its final structure
            entry, (leaves, structure) = self._entries[index], flattened()
            if len(entry.get("leaves", ())) != len(leaves):
                raise InputError(f"{self._file} does not fit this training; remove it to train this one from its start")
            for place, value in zip(places, jax.tree.unflatten(structure, entry["leaves"]), strict=True):
                setattr(*place, value)
            done, self._notes[:], rng.bit_generator.state = entry["done"], entry["notes"], entry["rng"]
        self._met += 1
        for iteration in range(done, count):
            yield iteration
            if self._keeps_loops and (iteration + 1 == count or time.perf_counter() >= self._due):
                # Copies, since the loop changes some arrays in place.
                leaves = [leaf if isinstance(leaf, int | float) else np.array(leaf) for leaf in flattened()[0]]
                self._save(index, rng, done=iteration + 1, leaves=leaves, notes=tuple(self._notes))

    def _stored(self) -> dict[str, Any]:
        try:
            stored = archive.read(self._file) if self._file.exists() else {}
            if not isinstance(stored, dict) or stored.get("run", self._run) != self._run:
                raise InputError(f"{self._file} is of another run, or {RECORD} was edited")
        except InputError as error:
            raise InputError(f"{error}; remove it to train this one from its start") from error
        return stored

    @property
    def _catching_up(self) -> bool:
        return self._met < len(self._entries)

    def _save(self, index: int, rng: np.random.Generator, **entry: Any) -> None:
        began = time.perf_counter()
        self._entries[index:] = [entry | {"rng": rng.bit_generator.state}]
        content = {"version": RELEASE, "run": self._run, "entries": self._entries, "seconds": self.seconds}
        write_whole(self._file, archive.encode(content | {"metrics_size": self._metrics.stat().st_size}))
        self._due = time.perf_counter() + max(INTERVAL, (time.perf_counter() - began) / MOST_SAVING_SHARE)
