"""One small network that acts as logged episodes did, or as another controller does."""

from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from safeshift.core.episodes import Episodes
from safeshift.core.observation import Observer
from safeshift.core.protocols import ActionRange, Controller, Simulator
from safeshift.core.rollout import run_episodes
from safeshift.core.task import Task
from safeshift.core.views import PLAIN
from safeshift.methods.controllers import PolicyController
from safeshift.models.regression import Regression, Rows
from safeshift.nets.mlp import Activation, Ensemble
from safeshift.nets.policy import ClippedGaussian
from safeshift.nets.scaling import Scaler

ROWS = 20_000


def imitate(
    state: np.ndarray,
    action: np.ndarray,
    scaler: Scaler,
    actions: ActionRange,
    regression: Regression,
    rng: np.random.Generator,
    start: PolicyController | None = None,
    count: int = ROWS,
) -> PolicyController:
    """`state` is what the policy is shown. So many of its rows are drawn."""
    # Always as many rows, so that JAX compiles once. No episode can be spared to stop early by.
    drawn = rng.integers(len(state), size=count)
    rows = Rows(scaler(state[drawn]), actions.to_unit(state[drawn], action[drawn]))
    first = None if start is None else Ensemble((start.policy.net,))
    (net,) = regression.fit_ensemble(rows, np.arange(count) < ROWS // 10, rng, first)[0].members
    return PolicyController(state.shape[1], scaler, ClippedGaussian(net, np.zeros(actions.size, np.float32)), actions)


@dataclass(frozen=True)
class Distillation:
    """DAgger: the teacher labels the states that its student reaches, so the student learns to recover."""

    rounds: PositiveInt = 3
    episodes: PositiveInt = 20
    """In each round."""
    updates: PositiveInt = 3000
    hidden: tuple[PositiveInt, ...] = (128, 128)
    activation: Activation = "silu"
    noise: NonNegativeFloat = 0.05
    """On the actions of those episodes, as a share of half the range. It widens what the student sees."""

    def student(
        self,
        teacher: Controller,
        task: Task,
        world: Simulator,
        logs: Episodes,
        rng: np.random.Generator,
        observer: Observer | None = None,
    ) -> PolicyController:
        """The student's `observer` may show it only the first part of what the task's shows the teacher."""
        observer, taught = observer or task.observer, task.observer.size(world)
        actions, shown, logged = observer.action_range(world), observer.size(world), logs.steps.observation[:, :taught]
        scaler = Scaler.fit(logged[:, :shown], task.policy_view if shown == taught else PLAIN)
        regression = Regression(1, self.hidden, self.activation, max_updates=self.updates, outlier_threshold=0.1)
        # The real system may reach logged states that no simulated episode does.
        seen = rng.permutation(logged)[: self.episodes * task.horizon // 2]
        action, student = teacher.act(seen), None

        def act(seen: np.ndarray) -> np.ndarray:
            noise = self.noise * rng.standard_normal((len(seen), actions.size))
            return actions.nudged(seen, student.act(seen[:, :shown]) if student else teacher.act(seen), noise)

        for _ in range(self.rounds):
            visited = run_episodes(task, world, act, task.start(rng, self.episodes)).steps.observation[:, :taught]
            seen, action = np.vstack([seen, visited]), np.vstack([action, teacher.act(visited)])
            student = imitate(seen[:, :shown], action, scaler, actions, regression, rng, student)
        assert student is not None
        return student
