"""Choosing which checkpoint to return, by trials in a simulator."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from safeshift.core.journal import Journal
from safeshift.core.protocols import Controller, Simulator
from safeshift.core.rollout import Tally, tally_of
from safeshift.core.settings import Share
from safeshift.core.task import Task
from safeshift.core.terms import AIMED_SHARE, Terms
from safeshift.learners.progress import Snapshot


def worst_strains(trials: Tally, terms: Terms) -> np.ndarray:
    """A mean over the range of a commanded threshold would hide a budget that is broken at one end of it."""
    groups = [column == stretch for column in trials.stretches.T for stretch in np.unique(column)]
    return np.max([terms.strains(trials.costs[rows], trials.failed[rows]) for rows in groups], axis=0)


def merit(trials: Tally, terms: Terms, caution: float) -> tuple[float, float]:
    """A sort key, larger for better: safety first, then return."""
    strains, episode_return = worst_strains(trials, terms), float(trials.returns.mean())
    if terms.reliability is None:
        return -np.maximum(strains - 1, 0).sum(), episode_return - caution * abs(episode_return) * strains.sum()
    # Few episodes cannot tell the aim from a little more, so beyond the aim return is traded, and not given up.
    return -max(strains[-1] - 1, 0), episode_return - caution * abs(episode_return) * strains[-1] / (5 * AIMED_SHARE)


def summary(trials: Tally, terms: Terms) -> dict[str, Any]:
    """`cost_mean` is that of the limit with the least room."""
    costs, strains = trials.costs.mean(axis=0), terms.strains(trials.costs, trials.failed)
    return {
        "episodes": len(trials.returns),
        "return_mean": float(trials.returns.mean()),
        "cost_mean": float(costs[strains[:-1].argmax()]),
        "limit": terms.names[strains[:-1].argmax()],
        "costs": dict(zip(terms.names, costs.tolist(), strict=True)),
        "early_termination_rate": float(trials.failed.mean()),
        "within_every_budget": float(terms.kept(trials.costs, trials.failed).mean()),
        "safe": bool((strains <= 1).all()),
    }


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
        rounds: list[list[Tally]] = [[] for _ in controllers]

        def try_further(index: int) -> int:
            rounds[index].append(tally_of(task, judge, controllers[index].act, starts[len(rounds[index])]))
            return len(rounds[index][-1].returns)

        def best_of(indices: Iterable[int]) -> int:
            return max(indices, key=lambda index: (merit(Tally.join(rounds[index]), task.terms, self.caution), index))

        everyone = range(len(controllers))
        spent = sum(map(try_further, everyone))
        while len(rounds[leader := best_of(everyone)]) < len(starts) and spent < self.max_episodes:
            spent += try_further(leader)
        # Out of episodes, a leader may owe its place to luck, so only the most tried ones count.
        most_rounds = max(map(len, rounds))
        best = best_of(index for index in everyone if len(rounds[index]) == most_rounds)
        table = [{"steps": steps[index], **summary(Tally.join(rounds[index]), task.terms)} for index in everyone]
        return best, {"chosen": table[best], "checkpoints": table}
