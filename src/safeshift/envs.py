"""The built-in tasks as Gymnasium environments. Importing this module registers them, as in safeshift/Hopper-v0."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from safeshift.core.rollout import advance
from safeshift.tasks.catalogue import BENCHMARKS, benchmark


class TaskEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """A task's real system, or with `gap` its wrong simulator. The observation is the state, and info has the cost."""

    def __init__(self, task: str, gap: Mapping[str, float] | None = None, render_mode: None = None) -> None:
        self._name, self._gap = task, dict(gap or {})
        self._task, self._simulator = benchmark(task).task(), benchmark(task).simulator(self._gap)
        actions = self._simulator.actions
        self.budget = self._task.budget
        self.observation_space = Box(-np.inf, np.inf, (self._simulator.state_size,), np.float64)
        self.action_space = Box(actions.low.astype(np.float32), actions.high.astype(np.float32))
        self.state = np.zeros(self._simulator.state_size)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self._task.start(self.np_random, 1)[0]
        # Recorders need the same keys here as in a step.
        return self.state.copy(), {"cost": 0.0}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        applied = np.clip(action, self._simulator.actions.low, self._simulator.actions.high)
        step = advance(self._task, self._simulator, self.state[None], applied[None])
        self.state = step.next_state[0]
        return self.state.copy(), float(step.reward[0]), bool(step.terminated[0]), False, {"cost": float(step.cost[0])}

    def __reduce__(self) -> tuple[Any, ...]:
        """MuJoCo's threads cannot be copied, so a copy builds its own."""
        own = {name: value for name, value in vars(self).items() if name not in ("_task", "_simulator")}
        return TaskEnv, (self._name, self._gap), own


for _name, _source in BENCHMARKS.items():
    if _source.reads:  # an environment has one cost, and takes no command
        continue
    gymnasium.register(
        f"safeshift/{_name.title()}-v0",
        f"{__name__}:TaskEnv",
        max_episode_steps=_source.task().horizon,
        kwargs={"task": _name},
    )
