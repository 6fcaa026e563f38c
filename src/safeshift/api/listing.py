"""What is built in."""

from typing import Any

from safeshift.benchmarks.catalogue import BENCHMARKS
from safeshift.methods.catalogue import METHODS


def available() -> dict[str, dict[str, dict[str, Any]]]:
    """The built-in tasks and methods, as JSON values."""
    tasks = {
        name: {
            "summary": source.build.__doc__,
            "horizon": source.task().horizon,
            "budget": source.task().budget,
            "oracle_return": source.oracle_return,
            "gaps": list(source.gaps),
        }
        for name, source in BENCHMARKS.items()
    }
    methods = {
        name: {"summary": presets["fast"].__doc__, "presets": list(presets)} for name, presets in METHODS.items()
    }
    return {"tasks": tasks, "methods": methods}
