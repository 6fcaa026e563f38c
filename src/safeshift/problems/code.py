"""Importing the user's Python files, and naming the line when their code fails."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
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
    def call(*arguments: Any) -> Any:
        with blamed(name, file), nullcontext() if watch is None else watch.on():
            return function(*(x.copy() if isinstance(x, np.ndarray) else x for x in arguments))

    return call


@contextmanager
def importing_from(folder: Path) -> Iterator[dict[str, bytes]]:
    """Lets code import its neighbours in `folder`, and yields the place where their sources are then put.

    They are imported afresh and forgotten afterwards, since another problem may have neighbours of the same names.
    """
    folder = folder.absolute()
    sources: dict[str, bytes] = {}
    hidden, caching = _taken_out(folder), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.path_importer_cache.pop(str(folder), None)
    sys.dont_write_bytecode = True
    try:
        yield sources
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = caching
        for module in _taken_out(folder).values():
            if (file := Path(vars(module).get("__file__") or "")).is_relative_to(folder):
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
