"""Importing the user's Python files, and naming the line when their code fails."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import wraps
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from safeshift.core.errors import InputError, blamed
from safeshift.problems.watching import Watch, is_installed

MODULE_NAME = "safeshift_users_module"


def guarded(function: Callable[..., Any], name: str, watch: Watch | None = None) -> Callable[..., Any]:
    """It gets copies, so that an edit in place cannot reach the episodes."""
    file = getattr(getattr(function, "__code__", None), "co_filename", None)

    @wraps(function)
    def call(*arguments: Any, **signals: np.ndarray) -> Any:
        with blamed(name, file), nullcontext() if watch is None else watch.on():
            return function(*map(_copied, arguments), **{name: _copied(values) for name, values in signals.items()})

    return call


def _copied(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value


@dataclass(eq=False)
class _Neighbours:
    """Imports modules from `folder`, but tells them that they lie in `home`, to find the data files there."""

    folder: Path
    home: Path

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec is None or not (file := Path(spec.origin or "")).is_relative_to(self.folder):
            return None
        spec.origin = str(self.home / file.relative_to(self.folder))
        return spec


@contextmanager
def importing_from(folder: Path, home: Path | None = None) -> Iterator[dict[str, bytes]]:
    """Lets code import its neighbours in `folder`, and yields the place where their sources are then put.

    They are imported afresh and forgotten afterwards, since another problem may have neighbours of the same names.
    """
    folder = folder.absolute()
    sources: dict[str, bytes] = {}
    hidden, caching = _taken_out(folder), sys.dont_write_bytecode
    finder = _Neighbours(folder, (home or folder).absolute())
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    sys.path.insert(0, str(folder))
    sys.path_importer_cache.pop(str(folder), None)
    sys.dont_write_bytecode = True
    try:
        yield sources
    finally:
        sys.meta_path.remove(finder)
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = caching
        for module in _taken_out(folder).values():
            if (file := Path(getattr(vars(module).get("__loader__"), "path", ""))).is_relative_to(folder):
                sources[file.relative_to(folder).as_posix()] = file.read_bytes()
        sys.modules.update(hidden)


def _taken_out(folder: Path) -> dict[str, ModuleType]:
    """Removes from sys.modules the user's own Python modules that have a namesake in `folder`."""
    names = {entry.stem for entry in folder.glob("*") if entry.suffix == ".py" or entry.is_dir()}
    taken = {}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in names - {"safeshift", "__main__"}:
            file = vars(module).get("__file__") or ""
            places = [file] if file.endswith(".py") else vars(module).get("__path__", ())
            if places and not any(map(is_installed, places)):
                taken[name] = module
    for name in taken:
        del sys.modules[name]
    return taken


def execute(path: Path, home: Path | None = None, watch: Watch | None = None) -> tuple[dict[str, Any], bytes]:
    """A file's names, and its source. A run's copy is told its `home`, to find data files that lie beside that."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    source, module = path.read_bytes(), ModuleType(MODULE_NAME)
    module.__file__ = str((home or path).absolute())
    sys.modules[MODULE_NAME] = module  # dataclasses look their module up
    with blamed(f"importing {path}", str(path)), nullcontext() if watch is None else watch.on():
        exec(compile(source, str(path), "exec"), vars(module))
    return vars(module), source
