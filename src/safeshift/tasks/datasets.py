"""A built-in task's logs, regenerated from its shipped behaviour policies."""

from pathlib import Path

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import Simulator
from safeshift.core.rollout import run_episodes
from safeshift.core.seeds import generator
from safeshift.core.task import Task
from safeshift.methods.controllers import Exploring
from safeshift.runs import archive

WEIGHTS = Path(__file__).parent / "weights"


def record_logs(task: Task, system: Simulator, episodes: int = 100, seed: int = 0) -> Episodes:
    """Episodes on the real system, shared evenly among the five stochastic behaviour policies."""
    policies = list(archive.read(WEIGHTS / f"{task.name}.safetensors").values())
    rng = generator("logs", seed)
    counts = map(len, np.array_split(np.arange(episodes), len(policies)))
    logs = Episodes.join(
        [
            run_episodes(task, system, Exploring(policy, rng).act, task.start(rng, count))
            for policy, count in zip(policies, counts, strict=True)
            if count
        ]
    )
    return Episodes(logs.select(~logs.steps.diverged[logs.last_rows]).steps._replace(pressure=None))
