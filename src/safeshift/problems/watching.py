"""Noting the files that the user's code reads, as it reads them."""

import ast
import hashlib
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

_PACKAGE = str(Path(__file__).parents[1]) + os.sep
_watching: ContextVar[Watch | None] = ContextVar("watching", default=None)


class Read(NamedTuple):
    sha256: str
    stamp: tuple[int, int]


@dataclass(eq=False)
class Watch:
    """It sees what Python opens in the calling thread, and not what a C library or another thread does."""

    folders: tuple[Path, ...] = ()
    """Where the code looks for its data, and then a run's copy of the code if that is executed."""
    read: dict[Path, Read] = field(default_factory=dict)
    written: set[Path] = field(default_factory=set)

    @contextmanager
    def on(self) -> Iterator[None]:
        _listen()
        token = _watching.set(self)
        try:
            yield
        finally:
            _watching.reset(token)

    def place(self, file: Path) -> str:
        """The path from the code's folder, if the file is under the folder above that. If not, the absolute one."""
        bases = [base for folder in self.folders for base in (folder, folder.resolve())]
        for base in sorted(bases, key=lambda base: -len(base.parts)):  # a run may lie within the user's folder
            if file.is_relative_to(base.parent):
                return Path(os.path.relpath(file, base)).as_posix()
        return file.as_posix()

    def note(self, name: str, flags: int, caller: FrameType) -> None:
        file = Path(os.path.normpath(Path(name).absolute()))
        if _is_for_a_library(caller):
            return
        if flags & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND):  # what the code writes is a result, and no rule
            self.written.add(file)
            self.read.pop(file, None)
        elif file.parent.name == "__pycache__":
            self.add(Path(source_from_cache(file)))
        else:
            self.add(file)

    def add(self, file: Path) -> None:
        if file in self.written or is_installed(str(file)) or not file.is_file():
            return
        status = file.stat()
        stamp = status.st_mtime_ns, status.st_size
        if file not in self.read or self.read[file].stamp != stamp:
            self.read[file] = Read(checksum(file), stamp)

    def add_named(self, source: bytes) -> None:
        """The data files that a module names in its text, since a C library such as MuJoCo opens one unseen."""
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and not node.value.endswith(".py"):
                with suppress(OSError):
                    self.add(Path(os.path.normpath(self.folders[0] / node.value)))


def is_beside(place: str) -> bool:
    """Whether a path that `Watch.place` gave is within the code's folder."""
    return not (place.startswith("../") or Path(place).is_absolute())


def is_installed(file: str) -> bool:
    return file.startswith(_installation())


def checksum(content: bytes | Path) -> str:
    """Empty for a file that does not exist."""
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    if not content.is_file():
        return ""
    with content.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@cache
def _listen() -> None:
    """Once, since an audit hook cannot be removed."""
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or (watch := _watching.get()) is None or isinstance(arguments[0], int):
        return
    token = _watching.set(None)
    try:
        with suppress(OSError, ValueError):  # the code's own call reports it
            watch.note(os.fsdecode(arguments[0]), arguments[2], sys._getframe(1))
    finally:
        _watching.reset(token)


@cache
def _installation() -> tuple[str, ...]:
    python = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return (_PACKAGE, *(folder + os.sep for folder in (*python, "/proc", "/sys")))


def _is_for_a_library(frame: FrameType | None) -> bool:
    """Whether an installed module reads its settings as it is imported, or a warning quotes a line."""
    while frame is not None and not (file := frame.f_code.co_filename).startswith(_PACKAGE):
        if is_installed(file) and (frame.f_code.co_name == "<module>" or file.endswith("linecache.py")):
            return True
        frame = frame.f_back
    return False
