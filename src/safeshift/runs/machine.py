"""How a training uses the machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import jax
from platformdirs import user_cache_path
from threadpoolctl import threadpool_limits

from safeshift.core.errors import InputError
from safeshift.nets.numerics import usual_numerics

Device = Literal["cpu", "gpu"]
LEAST_CACHED_SECONDS = 0.1


@contextmanager
def computing_on(device: Device = "cpu") -> Iterator[None]:
    """Networks learn on `device`, and physics runs on the host's cores whichever that is."""
    try:
        chosen = jax.devices(device)[0]
    except RuntimeError as error:
        raise InputError(f"JAX finds no {device}; for an NVIDIA GPU, install safeshift's extra `cuda`") from error
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(user_cache_path("safeshift") / "jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", LEAST_CACHED_SECONDS)
    # Not JAX's context manager, which would not reach the threads that fit an ensemble.
    usual = jax.config.values["jax_default_device"]
    jax.config.update("jax_default_device", chosen)
    try:
        # NumPy's products are small here. Its threads would only spin beside MuJoCo's, and round unlike one thread.
        with threadpool_limits(1, "blas"), usual_numerics():
            yield
    finally:
        jax.config.update("jax_default_device", usual)
