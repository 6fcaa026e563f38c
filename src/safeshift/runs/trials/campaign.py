"""The trials that a run keeps, so that no choice of files undoes a bad one."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from safeshift.core.errors import InputError
from safeshift.core.writing import write_whole
from safeshift.data.recordings import Recording
from safeshift.runs import archive
from safeshift.runs.trials.repeats import TELLING_STEPS

FILE = "trials.safetensors"
FORMAT_VERSION = 1
ARRAYS = [field.name for field in fields(Recording) if field.type is np.ndarray]
FACTS = [field.name for field in fields(Recording) if field.name not in ARRAYS]


@dataclass(frozen=True, eq=False)
class Kept:
    recording: Recording
    batch: int
    """The same for those that were first given together."""
    campaign: int
    """How many restarts came before it."""
    trusted: bool


def with_given(
    kept: Sequence[Kept], given: Sequence[Recording], campaign: int, trusted: bool
) -> tuple[list[Kept], list[int]]:
    """Adds those that are new, and tells where each of the `given` stands.

    One is known if it comes from the same file, or from one that has moved, or if it is that file's written further.
    """
    kept, places, batch = list(kept), [], max((each.batch + 1 for each in kept), default=0)
    by_content, by_file, taken = defaultdict(list), defaultdict(list), set()
    for index, each in enumerate(kept):
        by_content[_digest(each.recording)].append(index)
        by_file[each.recording.file, each.recording.place].append(index)
    for recording in given:
        alike = [index for index in by_content[_digest(recording)] if index not in taken]
        matches = [index for index in alike if kept[index].recording.file == recording.file]
        matches = matches or [index for index in alike if not Path(kept[index].recording.file).exists()]
        # A recording that had its file to itself is named by the file alone.
        for place in (recording.place, recording.place.rpartition(": row ")[0]):
            matches = matches or [x for x in by_file[recording.file, place] if _continues(recording, kept[x].recording)]
        if (index := next((x for x in matches if x not in taken), len(kept))) == len(kept):
            kept.append(Kept(recording, batch, campaign, trusted))
        kept[index] = replace(kept[index], recording=recording, trusted=trusted or kept[index].trusted)
        places.append(index)
        taken.add(index)
    return kept, places


def _digest(recording: Recording) -> bytes:
    parts = (np.ascontiguousarray(getattr(recording, name), float).tobytes() for name in ARRAYS)
    return hashlib.sha256(b"".join(parts) + f"{recording.began!r} {recording.ticks}".encode()).digest()


def _continues(later: Recording, earlier: Recording) -> bool:
    """The last step of a log that is still being written may yet change. A retry may begin just as its abort did."""
    count = len(earlier.clock) - 1
    if count < TELLING_STEPS or later.began != earlier.began or len(later.clock) <= count + 1:
        return False
    marked = np.r_[earlier.terminated, earlier.truncated]
    same_marks = np.isin(marked, np.r_[later.terminated, later.truncated]).all()
    return bool(same_marks) and np.allclose(later.next_state[:count], earlier.next_state[:count], 1e-9, 1e-12)


def write_kept(run: Path, kept: Sequence[Kept]) -> None:
    content: dict[str, Any] = {"format_version": FORMAT_VERSION}
    content |= {name: [getattr(each, name) for each in kept] for name in ("batch", "campaign", "trusted")}
    content |= {name: [getattr(each.recording, name) for each in kept] for name in FACTS}
    for name in ARRAYS:
        arrays = [getattr(each.recording, name) for each in kept]
        content[name] = {"shapes": np.array([x.shape for x in arrays]), "values": np.concatenate(arrays, axis=None)}
    write_whole(run / FILE, archive.encode(content))


def read_kept(run: Path) -> list[Kept]:
    if not (file := run / FILE).exists():
        return []
    content = archive.read(file)
    try:
        if (version := content["format_version"]) != FORMAT_VERSION:
            raise InputError(f"{file} has format_version {version!r}; this safeshift reads {FORMAT_VERSION}")
        for name in ARRAYS:
            shapes, values = content[name]["shapes"], content[name]["values"]
            content[name] = list(
                map(np.reshape, np.split(values, np.cumsum(shapes.prod(axis=1))[:-1]), shapes, strict=True)
            )
        return [
            Kept(Recording(**{name: content[name][index] for name in FACTS + ARRAYS}), *standing)
            for index, standing in enumerate(
                zip(content["batch"], content["campaign"], content["trusted"], strict=True)
            )
        ]
    except InputError:
        raise
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{file} is damaged, or is not a file that safeshift wrote: {error!r}") from error
