"""Errors that the user can mend."""

import math
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path

_AROUND_USERS_CODE: ContextVar[Callable[[], AbstractContextManager[None]]] = ContextVar("around", default=nullcontext)


class InputError(ValueError):
    """Bad input. The command line prints the message and exits with 2."""


def lookup[T](kind: str, name: str, choices: Mapping[str, T]) -> T:
    """`choices[name]`, or an error that lists the valid names."""
    if name not in choices:
        raise InputError(f"unknown {kind} {name!r}; choose from {', '.join(choices)}")
    return choices[name]


def require_at_least(name: str, value: float, least: float) -> None:
    if not least <= value < math.inf:
        raise InputError(f"{name} must be a finite number of at least {least:g}, not {value:g}")


def require_positive(name: str, value: float) -> None:
    if not 0 < value < math.inf:
        raise InputError(f"{name} must be a finite number above 0, not {value:g}")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path} is not text in UTF-8: {error}") from error


def require_unused(path: Path, empty_folder: bool = True) -> None:
    if path.exists() and not (empty_folder and path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} already exists and is never overwritten; choose another path or remove it")


@contextmanager
def around_users_code(context: Callable[[], AbstractContextManager[None]]) -> Iterator[None]:
    """Meanwhile, what this thread runs under `blamed` also runs in `context`."""
    token = _AROUND_USERS_CODE.set(context)
    try:
        yield
    finally:
        _AROUND_USERS_CODE.reset(token)


@contextmanager
def blamed(what: str, file: str | None = None) -> Iterator[None]:
    """Turns any failure of the user's code into one message, with the deepest line of `file` that it passed through."""
    try:
        with _AROUND_USERS_CODE.get()():
            yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
        place = f"{file}, line {lines[-1]}: " if lines else ""
        hint = "; a module beside it must be imported at the top" * (
            isinstance(error, ImportError) and "import" not in what
        )
        raise InputError(
            f"{place}{what} raised {type(error).__name__}: {' '.join(str(error).split())}{hint}"
        ) from error
