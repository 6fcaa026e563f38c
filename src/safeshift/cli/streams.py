"""Under --json, standard output holds the result alone, whatever the user's code prints."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TextIO

STDOUT, STDERR = 1, 2
_RESULT: ContextVar[TextIO] = ContextVar("result")


def result_stream() -> TextIO:
    return _RESULT.get(sys.stdout)


@contextmanager
def result_alone(until_exit: bool) -> Iterator[None]:
    """Sends all but `result_stream` to standard error. C code and subprocesses write to the descriptor itself.

    `until_exit` also covers exit handlers, threads that outlive the command, and C's buffer, which is flushed last.
    """
    usual, result = sys.stdout, io.StringIO()
    usual.flush()
    descriptor, token = os.dup(STDOUT), _RESULT.set(result)
    os.dup2(STDERR, STDOUT)
    sys.stdout = sys.stderr
    try:
        yield
    finally:
        _RESULT.reset(token)
        usual.flush()
        os.dup2(descriptor, STDOUT)
        os.close(descriptor)
        print(result.getvalue(), end="", file=usual, flush=True)
        if until_exit:
            os.dup2(STDERR, STDOUT)
        else:
            sys.stdout = usual
