"""The method that a job names: a built-in one, or a user's `module:attribute`."""

from dataclasses import is_dataclass
from typing import Any

from safeshift.core.errors import InputError
from safeshift.core.settings import override
from safeshift.experiments.records import Job
from safeshift.methods import catalogue
from safeshift.methods.imported import imported, is_imported
from safeshift.methods.meta import catalogue as meta_catalogue
from safeshift.methods.meta.training import MetaMethod
from safeshift.tasks.catalogue import benchmark


def method_of(job: Job) -> Any:
    settings = job.changes | job.settings
    if is_imported(job.method):
        return _users(job, settings)
    if job.kind == "sim_to_real":
        size = benchmark(job.problem).simulator({}).state_size
        return catalogue.configure(job.method, job.preset, job.problem, size, settings)
    return meta_catalogue.configure(job.method, job.preset, job.problem, settings)


def _users(job: Job, settings: dict[str, Any]) -> Any:
    method = imported(job.method)
    if job.kind != "sim_to_real" and not isinstance(method, MetaMethod):
        raise InputError(f"{job.method} is not a MetaMethod, which this suite needs")
    if settings and not is_dataclass(method):
        raise InputError(f"{job.method} is not a dataclass, so it has no setting {next(iter(settings))!r}")
    return override(method, settings) if settings else method
