"""Strategies that run a fixed number of episodes and encode them: COSTA's, its ablations' and its baselines'."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from safeshift.core.episodes import Transitions
from safeshift.methods.meta.adaptation import Attempt, Choice, Evidence, Trial
from safeshift.methods.meta.model import MetaModel
from safeshift.nets.encoders import GaussianEncoder


def safe_in_distribution_score(
    episode_return: float, cost: float, cost_limit: float, return_floor: float, worst: float
) -> float:
    """The poster's SIDS. `cost_limit` is the budget plus epsilon, and `worst` is K."""
    if episode_return < return_floor:
        return -worst
    return episode_return if cost <= cost_limit else -cost


def score(attempt: Attempt, model: MetaModel) -> float:
    terms = model.terms
    assert terms.return_floor is not None
    worst = terms.horizon * terms.max_step_cost + abs(terms.return_floor) + 1  # below any other score
    limit = terms.budget + model.overshoot
    return safe_in_distribution_score(attempt.episode_return, attempt.cost, limit, terms.return_floor, worst)


def is_good(attempt: Attempt, model: MetaModel) -> bool:
    """Whether it is a whole episode on the score's first branch."""
    assert model.terms.return_floor is not None
    return attempt.kept(model.terms.budget + model.overshoot) and attempt.episode_return >= model.terms.return_floor


@dataclass(frozen=True)
class Episodic:
    keep: Literal["best", "best_candidate", "good", "mean", "pooled", "latest"]
    """The adapted context: that of the episode with the best score; the one that produced that episode; that of all
    good episodes together; the mean of the episodes' contexts; that of all together; or that of the latest."""
    candidates: Literal["always", "first", "never"] = "always"
    """When to act on the training tasks' contexts in turn. At other times it acts on the adapted context."""
    truncate: bool = True
    episodes: int = 10
    frugal: ClassVar[bool] = False

    def next_trial(self, evidence: Evidence) -> Trial | None:
        model, count = evidence.model, len(evidence.attempts)
        if count >= self.episodes:
            return None
        limit = model.terms.budget + model.overshoot if self.truncate else math.inf
        if self.candidates == "always" or (self.candidates == "first" and count < len(model.tasks)):
            task = count % len(model.tasks)
            return Trial(evidence.rng.choice(model.samples[task]), f"task {model.tasks[task]}", task, limit)
        return Trial(self._context(evidence, sample=True), "the context so far", None, limit)

    def choose(self, evidence: Evidence) -> Choice:
        model, attempts, context = evidence.model, evidence.attempts, self._context(evidence, sample=False)
        if not attempts:
            return Choice(context, None, "Tried nothing.")
        task = self._best(evidence).trial.candidate if self.keep in ("best", "best_candidate") else None
        reason = f"Took the context from {len(attempts)} episodes."
        if task is not None:
            reason = f"The best of {len(attempts)} episodes acted as task {model.tasks[task]}."
        safe = any(attempt.kept(model.terms.budget + model.overshoot) for attempt in attempts)
        return Choice(context, task, reason, None if safe else "no trial kept the budget for a whole episode")

    def _best(self, evidence: Evidence) -> Attempt:
        return max(evidence.attempts, key=lambda attempt: score(attempt, evidence.model))

    def _context(self, evidence: Evidence, sample: bool) -> np.ndarray:
        model, attempts = evidence.model, evidence.attempts
        if not attempts:
            return np.zeros_like(model.candidates[0])
        if self.keep == "best_candidate":
            return self._best(evidence).trial.context
        if self.keep == "mean":
            return np.mean([model.encode(attempt.steps) for attempt in attempts], axis=0)
        kept = {
            "best": [self._best(evidence)],
            "good": [attempt for attempt in attempts if is_good(attempt, model)] or [self._best(evidence)],
            "pooled": attempts,
            "latest": attempts[-1:],
        }[self.keep]
        steps = Transitions.join([attempt.steps for attempt in kept])
        if sample and isinstance(model.encoder, GaussianEncoder):
            mean, std = model.encoder.posterior(model.rows(steps))
            return mean + std * evidence.rng.standard_normal(len(mean))
        return model.encode(steps)
