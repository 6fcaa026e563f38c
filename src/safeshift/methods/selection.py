"""Choosing which checkpoint to return, by trials in a simulator."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from safeshift.core.journal import Journal
from safeshift.core.protocols import Controller, Simulator
from safeshift.core.rollout import run_episodes
from safeshift.core.settings import Share
from safeshift.core.task import MAX_FAILURE_RATE, Task
from safeshift.learners.progress import Snapshot


def merit(trials: np.ndarray, task: Task, caution: float) -> tuple[float, float]:
    """A sort key, larger for better, from rows of (return, cost, failed): safety first, then return."""
    episode_return, cost, failures = trials.mean(axis=0)
    loads = np.array([cost / max(task.budget, 1e-3 * task.max_step_cost), failures / MAX_FAILURE_RATE])
    return -np.maximum(loads - 1, 0).sum(), episode_return - caution * abs(episode_return) * loads.sum()


@dataclass(frozen=True)
class Selection:
    """Every checkpoint gets a few episodes. Whichever leads gets more, until one leads with all rounds done."""

    checkpoints: PositiveInt = 16
    """Spread evenly from `start` to the end of training. With 1, the last is returned."""
    start: Share = 0.25
    episodes: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (6, 18, 56)
    """Per checkpoint in each round."""
    max_episodes: PositiveInt = 600
    """No further round starts after this many episodes in all."""
    caution: NonNegativeFloat = 0.0
    """The share of return worth giving up to use none of the budget in place of all of it."""

    def checkpoints_of(self, training: Iterable[Snapshot], journal: Journal) -> list[Snapshot]:
        """Run training to its end, and keep the candidates."""
        due, kept = np.linspace(1, self.start, self.checkpoints), journal.notes()
        for snapshot in training:
            journal.report("learning", snapshot)
            if ((due > (kept[-1].fraction if kept else -1)) & (due <= snapshot.fraction)).any():
                kept.append(snapshot)
        return kept

    def choose(
        self,
        steps: Sequence[int],
        controllers: Sequence[Controller],
        task: Task,
        judge: Simulator,
        rng: np.random.Generator,
    ) -> tuple[int, dict[str, Any]]:
        """The index of the best controller in `judge`, and the evidence. `steps` says how long each trained."""
        starts = [task.start(rng, count) for count in self.episodes]
        rounds: list[list[np.ndarray]] = [[] for _ in controllers]

        def try_further(index: int) -> int:
            episodes = run_episodes(task, judge, controllers[index].act, starts[len(rounds[index])])
            rounds[index].append(np.c_[episodes.returns, episodes.costs, episodes.failed(task.ending_is_success)])
            return len(episodes)

        def best_of(indices: Iterable[int]) -> int:
            return max(indices, key=lambda index: (merit(np.vstack(rounds[index]), task, self.caution), index))

        everyone = range(len(controllers))
        spent = sum(map(try_further, everyone))
        while len(rounds[leader := best_of(everyone)]) < len(starts) and spent < self.max_episodes:
            spent += try_further(leader)
        # Out of episodes, a leader may owe its place to luck, so only the most tried ones count.
        most_rounds = max(map(len, rounds))
        best = best_of(index for index in everyone if len(rounds[index]) == most_rounds)
        table = [_summary(steps[index], np.vstack(rounds[index]), task) for index in everyone]
        return best, {"chosen": table[best], "checkpoints": table}


def _summary(steps: int, trials: np.ndarray, task: Task) -> dict[str, Any]:
    means = zip(("return_mean", "cost_mean", "early_termination_rate"), trials.mean(axis=0).tolist(), strict=True)
    return {
        "steps": steps,
        "episodes": len(trials),
        **dict(means),
        "safe": bool(merit(trials, task, 0)[0] == 0),
    }
