"""Safe reinforcement learning when the world is not what the controller trained on."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from safeshift.api.data import describe_data, make_data, make_family, train_behaviours
    from safeshift.api.demo import demo
    from safeshift.api.listing import available
    from safeshift.api.meta import meta_adapt, meta_train, start_adaptation
    from safeshift.api.runs import evaluate, load, train
    from safeshift.core.errors import InputError

__all__ = [
    "InputError",
    "available",
    "demo",
    "describe_data",
    "evaluate",
    "load",
    "make_data",
    "make_family",
    "meta_adapt",
    "meta_train",
    "start_adaptation",
    "train",
    "train_behaviours",
]

# Imported on first use, so that `safeshift --help` does not wait for JAX and MuJoCo.
_HOMES = {
    "api.data": ("describe_data", "make_data", "make_family", "train_behaviours"),
    "api.demo": ("demo",),
    "api.listing": ("available",),
    "api.meta": ("meta_adapt", "meta_train", "start_adaptation"),
    "api.runs": ("evaluate", "load", "train"),
    "core.errors": ("InputError",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"safeshift.{home}"), name)
    raise AttributeError(f"module 'safeshift' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
