"""A user's own method, named as `module:attribute`."""

import pkgutil
import sys
from pathlib import Path
from typing import Any

from safeshift.core.errors import InputError, blamed


def is_imported(name: str) -> bool:
    return ":" in name


def imported(name: str) -> Any:
    # The installed command does not look in the working directory, as `python` would.
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    with blamed(f"importing the method {name!r}"):
        found = pkgutil.resolve_name(name)
        if not callable(getattr(found, "train", None)):
            raise InputError(f"{name} has no method train(problem, rng, journal)")
        return found() if isinstance(found, type) else found
