"""Make the built-in tasks' and families' logs."""

from pathlib import Path

from safeshift.api.datasets import DataSummary, describe_data, require_one_cost
from safeshift.core.errors import lookup, require_at_least, require_unused
from safeshift.core.seeds import generator
from safeshift.core.terms import Terms, one_budget
from safeshift.core.writing import drafted
from safeshift.data import datasets, family_file
from safeshift.learners.progress import Snapshot
from safeshift.methods.controllers import PolicyController
from safeshift.runs import archive
from safeshift.runs.machine import computing_on
from safeshift.runs.training import OnProgress, Progress
from safeshift.tasks import behaviour
from safeshift.tasks.catalogue import BENCHMARKS, benchmark
from safeshift.tasks.families import gaits
from safeshift.tasks.families.catalogue import EPISODES, built_in_family


def make_data(task: str, *, out: str | Path, episodes: int = 100, seed: int = 0) -> DataSummary:
    """Record a built-in task's five behaviour policies on its real system, into the new dataset `out`."""
    source = benchmark(task)
    require_at_least("episodes", episodes, 1)
    require_unused(Path(out), empty_folder=False)
    form, rules = datasets.format_of(Path(out)), source.task()
    require_one_cost(task, rules.terms.names)
    logs = source.logs(rules, episodes=episodes, seed=seed)
    datasets.write(Path(out), logs, form, rules.name)
    return DataSummary.of(logs, rules.budget)


def make_family(family: str, *, out: str | Path, episodes: int = EPISODES, seed: int = 0) -> dict[Path, DataSummary]:
    """Record a built-in family's training tasks into the new directory `out`, with a family.toml that names them."""
    source = built_in_family(family)
    require_unused(Path(out))
    logs = source.family((), episodes, seed)
    with drafted(Path(out)) as draft:
        files = [Path(out, file.name) for file in family_file.write(draft, logs)]
    return {file: describe_data(file, budget=source.budget) for file in files}


@computing_on()
def train_behaviours(
    task: str,
    *,
    out: str | Path,
    steps: int | None = None,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> None:
    """Train a task's five behaviour policies anew, as the shipped ones were, into the new file `out`.

    The names ant-gait and cheetah-gait give the policies that the families' logs come from.
    """
    usual_steps = {name: source.behaviour_steps for name, source in BENCHMARKS.items() if source.behaviour_steps}
    usual_steps |= {f"{robot}-gait": count for robot, count in gaits.STEPS.items()}
    usual, path = lookup("task", task, usual_steps), Path(out)
    require_unused(path, empty_folder=False)
    steps, rng = usual if steps is None else steps, generator("behaviour", seed)
    require_at_least("steps", steps, behaviour.LEAST_STEPS)

    def report(budget: float, stage: str, snapshot: Snapshot | None) -> None:
        if on_progress is not None:
            on_progress(Progress.of(f"{stage} at budget {budget:g}", Terms(1, one_budget(budget)), snapshot))

    policies: object
    if task in BENCHMARKS:
        policies = behaviour.train(benchmark(task).task(), benchmark(task).real_system(), steps, rng, report)
    else:
        world, training = gaits.train(task.removesuffix("-gait"), steps, rng)
        for snapshot in training:
            report(0, "learning", snapshot)
        policies = PolicyController.of(snapshot, world)
    with drafted(path.parent) as draft:
        (draft / path.name).write_bytes(archive.encode(policies))
