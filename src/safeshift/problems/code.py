"""Importing the user's Python files, and naming the line when their code fails."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from safeshift.core.errors import InputError, blamed

MODULE_NAME = "safeshift_users_module"


def guarded(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """It gets copies, so that an edit in place cannot reach the episodes."""
    file = getattr(getattr(function, "__code__", None), "co_filename", None)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        with blamed(name, file):
            return function(*(x.copy() if isinstance(x, np.ndarray) else x for x in arguments))

    return call


@contextmanager
def importing_from(folder: Path) -> Iterator[dict[str, bytes]]:
    """Lets code import its neighbours in `folder`, and yields the place where their sources are then put.

    They are forgotten afterwards, since another problem may have neighbours of the same names.
    """
    folder = folder.absolute()
    sources: dict[str, bytes] = {}
    known, caching = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.path_importer_cache.pop(str(folder), None)
    sys.dont_write_bytecode = True
    try:
        yield sources
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = caching
        for name, module in list(sys.modules.items()):
            file, top = str(getattr(module, "__dict__", {}).get("__file__")), name.partition(".")[0]
            if top != "safeshift" and file.endswith(".py") and file.startswith(str(folder / top)):
                sources[Path(file).relative_to(folder).as_posix()] = Path(file).read_bytes()
                if name not in known:
                    del sys.modules[name]


def execute(path: Path, home: Path | None = None) -> tuple[dict[str, Any], bytes]:
    """A file's names, and its source. A run's copy is told its `home`, to find data files that lie beside that."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    source, module = path.read_bytes(), ModuleType(MODULE_NAME)
    module.__file__ = str((home or path).absolute())
    sys.modules[MODULE_NAME] = module  # dataclasses look their module up
    with blamed(f"importing {path}", str(path)):
        exec(compile(source, str(path), "exec"), vars(module))
    return vars(module), source
