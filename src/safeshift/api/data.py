"""Make and inspect datasets."""

from dataclasses import dataclass
from pathlib import Path

from safeshift.benchmarks import behaviour
from safeshift.benchmarks.catalogue import benchmark
from safeshift.benchmarks.datasets import record_logs
from safeshift.core.errors import InputError, require_at_least
from safeshift.core.seeds import generator
from safeshift.data import npz
from safeshift.learners.progress import Snapshot
from safeshift.runs import archive
from safeshift.runs.training import OnProgress, Progress


@dataclass(frozen=True)
class DataSummary:
    episodes: int
    transitions: int
    return_mean: float
    return_range: tuple[float, float]
    cost_mean: float
    cost_range: tuple[float, float]
    early_termination_rate: float
    budget: float | None
    safe_episodes: int | None
    """Those within the budget that did not end early."""


def make_data(task: str, *, out: str | Path, episodes: int = 100, seed: int = 0) -> DataSummary:
    """Record a built-in task's five behaviour policies on its real system, into the new NPZ file `out`."""
    source = benchmark(task)
    require_at_least("episodes", episodes, 1)
    path, rules = _new_file(out), source.task()
    npz.write(path, record_logs(rules, source.real_system(), episodes, seed), rules.name)
    return describe_data(path, budget=rules.budget)


def describe_data(file: str | Path, *, budget: float | None = None) -> DataSummary:
    """Figures of the episodes in an NPZ file. Safe ones are counted only against a given budget."""
    logs = npz.read(Path(file))
    returns, costs, ended_early = logs.returns, logs.costs, logs.failed(False)
    if budget is not None:
        require_at_least("budget", budget, 0)
    return DataSummary(
        episodes=len(logs),
        transitions=len(logs.steps.state),
        return_mean=float(returns.mean()),
        return_range=(float(returns.min()), float(returns.max())),
        cost_mean=float(costs.mean()),
        cost_range=(float(costs.min()), float(costs.max())),
        early_termination_rate=float(ended_early.mean()),
        budget=budget,
        safe_episodes=None if budget is None else int(((costs <= budget) & ~ended_early).sum()),
    )


def train_behaviours(
    task: str,
    *,
    out: str | Path,
    steps: int | None = None,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> None:
    """Train a task's five behaviour policies anew, as the shipped ones were, into the new file `out`."""
    source, path = benchmark(task), _new_file(out)
    steps = source.behaviour_steps if steps is None else steps
    require_at_least("steps", steps, behaviour.LEAST_STEPS)

    def report(budget: float, stage: str, snapshot: Snapshot | None) -> None:
        if on_progress is not None:
            on_progress(Progress.of(f"{stage} at budget {budget:g}", budget, snapshot))

    policies = behaviour.train(source.task(), source.real_system(), steps, generator("behaviour", seed), report)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(archive.encode(policies))


def _new_file(out: str | Path) -> Path:
    if Path(out).exists():
        raise InputError(f"{out} already exists and is never overwritten; choose another path or remove it")
    return Path(out)
