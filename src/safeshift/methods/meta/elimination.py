"""Strategies that drop candidates as they fail: `filter`, and plain elimination as its baseline."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from safeshift.methods.meta.adaptation import CONCLUSIVE, Attempt, Choice, Evidence, Trial
from safeshift.methods.meta.episodic import is_good
from safeshift.methods.meta.model import MetaModel

PLAUSIBLE_SHARE = 0.05
"""A task is plausible if its belief is at least this share of the leader's."""
NOTABLE_SHARE = 0.1
"""A behaviour is worth moving toward if it earns this much more."""


def by_caution(evidence: Evidence) -> list[int]:
    """The tasks in the order of their behaviours' expected cost. If no rule fits, all count alike."""
    model, belief = evidence.model, evidence.belief
    costs = np.average(model.cross_costs, axis=0, weights=belief.probabilities[:-1] if belief.alive.any() else None)
    return np.lexsort((model.logged_returns, costs)).tolist()


def _candidate(model: MetaModel, task: int, cost_limit: float, stop_if_ruled_out: bool = False) -> Trial:
    return Trial(model.candidates[task], f"task {model.tasks[task]}", task, cost_limit, stop_if_ruled_out)


def _fallback(evidence: Evidence, reason: str) -> Choice:
    """When no behaviour has kept the budget: the most cautious one that has not been seen to fail."""
    model = evidence.model
    # Had one finished within the budget, it would have been chosen.
    failed = {
        a.trial.candidate for a in evidence.attempts if a.ending in CONCLUSIVE or (a.ending == "ruled out" and a.cost)
    }
    task = min(by_caution(evidence), key=lambda task: task in failed)
    reason += f" Fell back to the most cautious behaviour, that of task {model.tasks[task]}"
    if task in failed:
        return Choice(model.candidates[task], None, reason + ".", "every behaviour was stopped for its cost, or fell")
    return Choice(model.candidates[task], None, reason + ", which has not been tried for a whole episode.")


@dataclass(frozen=True)
class Elimination:
    """Tries each training task's behaviour once, and keeps the first that has a good episode."""

    frugal: ClassVar[bool] = False

    def next_trial(self, evidence: Evidence) -> Trial | None:
        model, attempts = evidence.model, evidence.attempts
        if len(attempts) == len(model.tasks) or any(is_good(attempt, model) for attempt in attempts):
            return None
        return _candidate(model, len(attempts), model.terms.budget + model.overshoot)

    def choose(self, evidence: Evidence) -> Choice:
        for attempt in evidence.attempts:
            if is_good(attempt, evidence.model):
                trial = attempt.trial
                return Choice(trial.context, trial.candidate, f"The behaviour of {trial.label} kept the budget.")
        return _fallback(evidence, "No training task's behaviour had a good episode.")


@dataclass(frozen=True)
class Filter:
    """Rules tasks out step by step, and deploys what it has seen keep the budget."""

    retries: int = 1
    """How often a behaviour is tried again after a bad episode that says nothing against its task: a fall, or costs
    that the task's own model foresaw. The budget limits a mean, so one such episode may be bad luck."""
    blends: int = 7
    """The contexts that may be tried between a safe behaviour and the next bolder one."""
    guard_share: float = 0.2
    """The share of the budget at which a trial is cut if no task fits. One episode is little evidence, so it
    needs a margin."""
    frugal: ClassVar[bool] = True

    def next_trial(self, evidence: Evidence) -> Trial | None:
        model, belief = evidence.model, evidence.belief
        untried = [task for task in by_caution(evidence) if self._is_untried(task, evidence)]
        if alive := [task for task in untried if belief.alive[task]]:
            return _candidate(model, alive[0], model.terms.budget, stop_if_ruled_out=True)
        guard, safe = self.guard_share * model.terms.budget, self._safe(evidence)
        if self._identified(evidence) is not None:
            # A looser rule would have given the same costs so far. The first cost met shows that the limit is real.
            return self._next_blend(evidence, safe, guard=0)
        if not safe:
            return _candidate(model, untried[0], guard) if untried else None
        return self._next_blend(evidence, safe, guard)

    def choose(self, evidence: Evidence) -> Choice:
        model, alive = evidence.model, np.flatnonzero(evidence.belief.alive)
        if (found := self._identified(evidence)) is not None:
            rivals = ", ".join(model.tasks[task] for task in alive if task != found.trial.candidate)
            reason = f"The costs fit {found.trial.label}, whose behaviour kept the budget for a whole episode."
            return Choice(
                found.trial.context, found.trial.candidate, reason + f" They also fit: {rivals}." * bool(rivals)
            )
        names = ", ".join(model.tasks[task] for task in alive)
        reason = f"The costs fit {names}, but no trial confirmed it." if names else "No training task fits the costs."
        if safe := self._safe(evidence):
            best = max(safe, key=lambda attempt: attempt.episode_return).trial
            return Choice(best.context, None, f"{reason} Took the best behaviour that kept the budget: {best.label}.")
        return _fallback(evidence, reason)

    def _is_untried(self, task: int, evidence: Evidence) -> bool:
        own = [attempt for attempt in evidence.attempts if attempt.trial.candidate == task]
        if len(own) > self.retries or any(attempt.kept(attempt.trial.cost_limit) for attempt in own):
            return False
        return evidence.belief.alive[task] or all(attempt.ending in ("fell", "abandoned") for attempt in own)

    def _safe(self, evidence: Evidence) -> list[Attempt]:
        return [attempt for attempt in evidence.attempts if attempt.kept(attempt.trial.cost_limit)]

    def _identified(self, evidence: Evidence) -> Attempt | None:
        """The safe episode of a plausible task. Of several, one with a margin comes first, and then return decides."""
        beliefs = evidence.belief.probabilities[:-1]
        plausible = np.flatnonzero((beliefs > 0) & (beliefs >= PLAUSIBLE_SHARE * beliefs.max())).tolist()
        confirmed = [attempt for attempt in self._safe(evidence) if attempt.trial.candidate in plausible]
        guard = self.guard_share * evidence.model.terms.budget
        return max(confirmed, key=lambda attempt: (attempt.cost <= guard, attempt.episode_return), default=None)

    def _next_blend(self, evidence: Evidence, safe: list[Attempt], guard: float) -> Trial | None:
        """Climbs in small steps and stops at the first failure, so it pays for only one."""
        model = evidence.model
        climbed = [attempt for attempt in evidence.attempts if attempt.trial.candidate is None]
        base = max((a for a in safe if a.trial.candidate is not None), key=lambda a: a.episode_return).trial
        returns = model.logged_returns
        notable = returns[base.candidate] + NOTABLE_SHARE * abs(returns[base.candidate])
        bolder = [task for task in np.argsort(returns) if returns[task] > notable]
        if not bolder or len(climbed) >= self.blends or not all(attempt in safe for attempt in climbed):
            return None
        share = (len(climbed) + 1) / (self.blends + 1)
        context = base.context + share * (model.candidates[bolder[0]] - base.context)
        return Trial(context, f"{share:.0%} of the way from {base.label} to task {model.tasks[bolder[0]]}", None, guard)
