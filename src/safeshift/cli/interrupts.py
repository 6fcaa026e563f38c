"""Stopping a command from outside, so that it can keep what it has."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

TERMINATIONS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
"""What `kill` and a lost terminal send. Windows has only the first."""


@contextmanager
def no_lost_interrupt() -> Iterator[None]:
    """Python drops a Ctrl-C that lands in a callback of the garbage collector, and JAX has one that often runs."""
    usual = sys.unraisablehook

    def hook(lost: Any) -> None:
        if lost.exc_type is KeyboardInterrupt:
            threading.Timer(0.02, _thread.interrupt_main).start()
        else:
            usual(lost)

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = usual


@contextmanager
def interrupted_by_termination() -> Iterator[None]:
    """A signal that would end the process at once acts as Ctrl-C. One that is ignored, as under nohup, stays so."""

    def interrupt(number: int, frame: object) -> None:
        raise KeyboardInterrupt(f"stopped by {signal.Signals(number).name}")

    with ExitStack() as handlers:
        for number in TERMINATIONS:
            if signal.getsignal(number) is signal.SIG_DFL and threading.current_thread() is threading.main_thread():
                handlers.callback(signal.signal, number, signal.signal(number, interrupt))
        yield
