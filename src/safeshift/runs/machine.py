"""How a training uses the machine."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, get_args

import jax
from platformdirs import user_cache_path
from threadpoolctl import threadpool_limits

from safeshift.core import process
from safeshift.core.errors import InputError, lookup
from safeshift.nets.numerics import usual_numerics

Device = Literal["cpu", "gpu"]
LEAST_CACHED_SECONDS = 0.1


def find(device: Device) -> Any:
    """JAX's first device of that kind. JAX starts here, and reads only then which to open and how."""
    lookup("device", device, dict.fromkeys(get_args(Device)))
    if process.OURS.is_set():
        # Or JAX would take 75% of a GPU's memory, and open every GPU even to train on the CPU.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        if device == "cpu" and not jax.config.values["jax_platforms"]:
            jax.config.update("jax_platforms", "cpu")
    try:
        return jax.devices(device)[0]
    except RuntimeError as error:
        raise InputError(f"JAX finds no {device} ({error}). An NVIDIA GPU needs safeshift's extra `cuda`") from error


def or_cpu(device: Device) -> Device:
    """For a run that goes on where it may not have begun."""
    try:
        find(device)
    except InputError:
        if device == "cpu":
            raise
        logging.getLogger(__name__).warning("JAX finds no %s here, so the run goes on with the CPU.", device)
        return "cpu"
    return device


@contextmanager
def computing_on(device: Device = "cpu") -> Iterator[None]:
    """Networks learn on `device`, and physics runs on the host's cores whichever that is."""
    chosen = find(device)
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(user_cache_path("safeshift") / "jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", LEAST_CACHED_SECONDS)
    # NumPy's products are small here. Its threads would only spin beside MuJoCo's, and round unlike one thread.
    with threadpool_limits(1, "blas"), jax.default_device(chosen), usual_numerics():
        yield
