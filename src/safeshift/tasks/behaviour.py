"""The five stochastic policies that make a task's logs (DASaR's appendix D.1)."""

from collections.abc import Callable

import numpy as np

from safeshift.core.journal import Journal
from safeshift.core.protocols import Simulator
from safeshift.core.task import Task
from safeshift.learners.cpo import CPO
from safeshift.learners.progress import Snapshot
from safeshift.methods.controllers import Exploring, PolicyController
from safeshift.methods.selection import Selection

LEAST_STEPS = 3 * CPO.members * CPO.rollout_steps


def train(
    task: Task,
    system: Simulator,
    steps: int,
    rng: np.random.Generator,
    report: Callable[[float, str, Snapshot | None], None],
) -> dict[str, PolicyController]:
    """CPO on the real system at 5 and 10 times the budget, a third and fully trained, and at the budget itself.

    `report` is told the budget, the stage and the latest snapshot.
    """
    policies = {}

    def run(learner: CPO, multiple: int, rng: np.random.Generator, start: Snapshot | None = None) -> Snapshot:
        rules = task.with_budget(task.budget * multiple)

        def noting_the_third(stage: str, snapshot: Snapshot | None) -> None:
            report(rules.budget, stage, snapshot)
            if start is None and snapshot is not None and snapshot.fraction <= 1 / 3:
                policies[f"budget_{rules.budget:g}_third"] = PolicyController.of(snapshot, system)

        # CPO's cost swings around its limit, so the very last policy may be far from it.
        selection = Selection(checkpoints=12, start=0.8, caution=0 if start is None else 0.1)
        checkpoints = selection.checkpoints_of(learner.train(rules, system, rng, start), Journal(noting_the_third))
        behaviours = [Exploring(PolicyController.of(snapshot, system), rng) for snapshot in checkpoints]
        best, _ = selection.choose([c.steps for c in checkpoints], behaviours, rules, system, rng)
        policies[f"budget_{rules.budget:g}_full"] = behaviours[best].base
        return checkpoints[best]

    loose = CPO(steps, budget_share=1, opening_share=1)
    moderate = run(loose, 5, rng.spawn(1)[0])
    run(loose, 10, rng.spawn(1)[0])
    # From scratch, the strict budget often leaves a hopper standing still, so it starts from a gait.
    # It aims under its budget, so that most of its episodes are safe and not half of them.
    strict = CPO(steps // 2, budget_share=0.5, max_kl=(0.01, 0.003), log_std_floor=(-1.8, -2.0))
    run(strict, 1, rng.spawn(1)[0], start=moderate)
    return policies
