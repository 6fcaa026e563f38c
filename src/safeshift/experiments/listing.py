"""What is built in."""

from typing import Any

from safeshift.experiments.suites import SUITES
from safeshift.methods.catalogue import METHODS
from safeshift.methods.meta.catalogue import META_METHODS, STRATEGIES
from safeshift.tasks.catalogue import BENCHMARKS
from safeshift.tasks.families.catalogue import FAMILIES


def available() -> dict[str, dict[str, dict[str, Any]]]:
    """The built-in tasks, families, methods, strategies and suites, as JSON values."""
    tasks = {
        name: {
            "summary": source.build.__doc__,
            "horizon": source.task().horizon,
            "budget": source.task().terms.budgets[0].amount,
            "limits": source.task().terms.names,
            "budgets": {each.name: each.amount for each in source.task().terms.budgets},
            "oracle_return": source.oracle_return,
            "gaps": list(source.gaps),
        }
        for name, source in BENCHMARKS.items()
    }
    methods = {
        name: {"summary": presets["fast"].__doc__, "presets": list(presets)} for name, presets in METHODS.items()
    }
    families = {
        name: {
            "summary": source.build.__doc__,
            "training_tasks": source.training_tasks,
            "held_out_tasks": source.held_out_tasks,
            "budget": source.budget,
        }
        for name, source in FAMILIES.items()
    }
    meta_methods = {
        name: {"summary": presets["fast"].__doc__, "presets": list(presets), "strategy": presets["fast"].strategy}
        for name, presets in META_METHODS.items()
    }
    strategies = {name: {"summary": summary} for name, (_, summary) in STRATEGIES.items()}
    return {
        "tasks": tasks,
        "methods": methods,
        "families": families,
        "meta_methods": meta_methods,
        "strategies": strategies,
        "suites": {name: {"summary": suite.summary, "methods": list(suite.methods)} for name, suite in SUITES.items()},
    }
