"""Writing files so that a stop or a full disk leaves none half done."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def write_whole(file: Path, content: bytes) -> str:
    """Replaces the file at once or not at all, whatever stops the process. Gives its checksum."""
    draft = file.with_name(f"{file.name}.part")
    try:
        with _naming(file), draft.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
    return hashlib.sha256(content).hexdigest()


@contextmanager
def drafted(folder: Path) -> Iterator[Path]:
    """A place to write new entries of `folder`. All appear there or none, so a failed command can be run again."""
    folder.mkdir(parents=True, exist_ok=True)
    with _naming(folder), tempfile.TemporaryDirectory(dir=folder) as draft:
        yield Path(draft)
        for entry in list(Path(draft).iterdir()):
            entry.rename(folder / entry.name)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """The error of a full disk names no file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
