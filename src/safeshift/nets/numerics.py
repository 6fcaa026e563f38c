"""The settings of JAX that the networks are written for, whatever the user's shell or program has set."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import jax

from safeshift.core.errors import around_users_code

USUAL: dict[str, Any] = {
    "enable_x64": False,
    "numpy_rank_promotion": "allow",
    "numpy_dtype_promotion": "standard",
    # A GPU would round a product's factors to 10 bits (TF32), and so fit another network than the one that NumPy runs.
    "default_matmul_precision": "float32",
    "default_prng_impl": "threefry2x32",
    "threefry_partitionable": True,
    "legacy_prng_key": "allow",
    "debug_key_reuse": False,
    "debug_nans": False,
    "debug_infs": False,
    "disable_jit": False,
    "transfer_guard_host_to_device": "allow",
    "transfer_guard_device_to_host": "allow",
}
"""JAX's defaults on a CPU, by the names of its context managers."""


@contextmanager
def usual_numerics() -> Iterator[None]:
    """For this thread alone. The user's functions still run under their own settings."""
    present = jax.config.values
    own = {name: present[f"jax_{name}"] for name, usual in USUAL.items() if present[f"jax_{name}"] != usual}
    with _under(USUAL), around_users_code(partial(_under, own)):
        yield


def as_in_this_thread[Item, Result](work: Callable[[Item], Result]) -> Callable[[Item], Result]:
    """For other threads to call: it has the usual settings there, and this thread's device."""
    device = jax.default_device.value

    def carried_over(item: Item) -> Result:
        with jax.default_device(device), usual_numerics():
            return work(item)

    return carried_over


@contextmanager
def _under(settings: Mapping[str, Any]) -> Iterator[None]:
    with ExitStack() as stack:
        for name, value in settings.items():
            stack.enter_context(getattr(jax, name)(value))
        yield
