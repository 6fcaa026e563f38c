"""Safe reinforcement learning when the world is not what the controller trained on."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from safeshift.api.assessing import assess
    from safeshift.api.calibrating import calibrate
    from safeshift.api.checking import check
    from safeshift.api.data import make_data, make_family, train_behaviours
    from safeshift.api.datasets import convert_data, describe_data
    from safeshift.api.demo import demo
    from safeshift.api.drafting import init
    from safeshift.api.measuring import evaluate
    from safeshift.api.meta import meta_adapt, meta_train, start_adaptation
    from safeshift.api.outputs import export, report
    from safeshift.api.runs import load, resume, train
    from safeshift.core.errors import InputError
    from safeshift.experiments.listing import available
    from safeshift.experiments.running import bench
    from safeshift.experiments.tables import table
    from safeshift.problems.definition import define_problem

__all__ = [
    "InputError",
    "assess",
    "available",
    "bench",
    "calibrate",
    "check",
    "convert_data",
    "define_problem",
    "demo",
    "describe_data",
    "evaluate",
    "export",
    "init",
    "load",
    "make_data",
    "make_family",
    "meta_adapt",
    "meta_train",
    "report",
    "resume",
    "start_adaptation",
    "table",
    "train",
    "train_behaviours",
]

# Imported on first use, so that `safeshift --help` does not wait for JAX and MuJoCo.
_HOMES = {
    "api.assessing": ("assess",),
    "api.calibrating": ("calibrate",),
    "api.checking": ("check",),
    "api.data": ("make_data", "make_family", "train_behaviours"),
    "api.datasets": ("convert_data", "describe_data"),
    "api.demo": ("demo",),
    "api.drafting": ("init",),
    "api.measuring": ("evaluate",),
    "api.meta": ("meta_adapt", "meta_train", "start_adaptation"),
    "api.outputs": ("export", "report"),
    "api.runs": ("load", "resume", "train"),
    "core.errors": ("InputError",),
    "experiments.listing": ("available",),
    "experiments.running": ("bench",),
    "experiments.tables": ("table",),
    "problems.definition": ("define_problem",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"safeshift.{home}"), name)
    raise AttributeError(f"module 'safeshift' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
