"""A forecast of real return and cost, from models and logs that the policy did not train on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from safeshift.core.protocols import Controller, Simulator
from safeshift.core.rollout import Tally, tally_of
from safeshift.core.sensors import Sensors
from safeshift.core.task import Task
from safeshift.core.terms import COST, Terms
from safeshift.identify.fitted import REMEDIES
from safeshift.identify.posterior import Posterior
from safeshift.methods.selection import summary
from safeshift.models.accuracy import MOST_STEPS, usual_size
from safeshift.models.grounding import Correction
from safeshift.sims.worlds import Disturbed, Doubted

STANDARD_ERRORS = 2.0
PAIRS = 8
"""Of draws of the parameters."""
MOST_DRIFT = 0.5
"""A model that misses more of the logged motion than this says nothing of another controller's."""
NOTABLE_SHARE = 0.15
"""Of a budget."""
LEAST_CORRELATION = 0.6


def interval(samples: Sequence[np.ndarray], worlds: int = 1) -> tuple[float, float]:
    """Covers every model's mean with its sampling error and the worlds' spread, and as much again as they disagree."""
    means = np.array([sample.mean() for sample in samples])
    spread = _between_worlds(np.hstack([sample.reshape(worlds, -1) for sample in samples]))
    margins = STANDARD_ERRORS * np.hypot([x.std(ddof=1) / np.sqrt(len(x)) for x in samples], spread)
    disagreement = np.ptp(means) / 2
    return float((means - margins).min() - disagreement), float((means + margins).max() + disagreement)


def _between_worlds(values: np.ndarray) -> float:
    """The standard deviation of the true means of (worlds, episodes), with their sampling error taken out."""
    if min(values.shape) < 2:
        return 0.0
    return float(np.sqrt(max(values.mean(axis=1).var(ddof=1) - values.var(axis=1, ddof=1).mean() / values.shape[1], 0)))


@dataclass(frozen=True)
class Forecast:
    episodes: Annotated[int, Field(ge=4)] = 160
    """In all, shared among the worlds."""

    def of(self, controller: Controller, task: Task, posterior: Posterior, rng: np.random.Generator) -> dict[str, Any]:
        """Entries for a run's evidence: the `forecast`, or why there is `no_forecast`, and `advice`."""
        if posterior.drift > MOST_DRIFT:
            reason = f"the model does not explain the logs: it misses {posterior.drift:.0%} of their held-out motion"
            return {"no_forecast": reason, "advice": posterior.advice}
        members, reserved = posterior.members.forecasting, posterior.reserved
        each = max(self.episodes // len(members), 2)
        draws = posterior.draws(max(min(PAIRS, each // 4), 1), rng) if each > 2 else None
        worlds = 1 if draws is None else len(draws)
        trials = [
            self._trials(controller, task, posterior, pair, draws, each // worlds * worlds, rng)
            for pair in pairwise([*members, members[0]])
        ]
        worst_logged_costs = posterior.examples.limit_costs.max(axis=0)
        forecast = figures(trials, task.terms, worst_logged_costs, worlds) | {
            "reserved_episodes": len(reserved),
            "drift": posterior.states.drift(posterior.worlds(members), reserved),
        }
        if draws is None or posterior.fitted is None:
            return {"forecast": forecast, "advice": []}
        costs = np.concatenate([trial.costs.reshape(worlds, -1, len(task.limits)) for trial in trials], axis=1)
        decisive = decisive_unknowns(costs, posterior.fitted.unknowns(draws), task.terms)
        return {"forecast": forecast, "advice": [*decisive, *posterior.advice]}

    def _trials(
        self,
        controller: Controller,
        task: Task,
        posterior: Posterior,
        members: tuple[Correction, Correction],
        draws: np.ndarray | None,
        episodes: int,
        rng: np.random.Generator,
    ) -> Tally:
        """In the first member, with noise as large as its error on the reserved logs.

        Away from those, the noise follows its disagreement with the second.
        """
        own, other = (member(posterior.physics) for member in members)
        noise, world = posterior.noise_in(own, posterior.reserved), posterior.worlds(members[:1], draws)
        doubted: Simulator = Disturbed(world, noise.process, rng)
        if members[0] is not members[1]:
            steps = posterior.reserved.steps.select(slice(MOST_STEPS))
            gap = np.subtract(*(each.step(steps.state, steps.action).next_state for each in (own, other)))
            doubted = Doubted(
                world, posterior.worlds(members[1:], draws), noise.process / (usual_size(gap) + 1e-12), rng
            )
        return tally_of(Sensors(noise.sensor, rng).fitted_to(task), doubted, controller.act, task.start(rng, episodes))


def decisive_unknowns(costs: np.ndarray, levels: Mapping[str, np.ndarray], terms: Terms) -> list[str]:
    """Names the unknown that each limit's cost follows, if that varies much. `costs` is (worlds, episodes, limits)."""
    advice = []
    for own, budget in zip(np.moveaxis(costs, -1, 0), terms.budgets, strict=True):
        if _between_worlds(own) > NOTABLE_SHARE * max(budget.amount, budget.max_step_cost):
            means = own.mean(axis=1)
            ties = {name: abs(np.corrcoef(x, means)[0, 1]) for name, x in levels.items() if np.ptp(x)}
            name = max(ties, key=ties.__getitem__, default="")
            own_name = "" if budget.name == COST else f" of {budget.name}"
            spread = f"The cost{own_name} is {means.min():.2g} to {means.max():.2g} across what the logs allow"
            if ties.get(name, 0) > LEAST_CORRELATION:
                advice.append(f"{spread}, mostly with the {name}: {REMEDIES[name]}.")
            else:
                advice.append(f"{spread}: log some trials of this controller, and train again from it.")
    return advice


def figures(trials: Sequence[Tally], terms: Terms, worst_logged_costs: np.ndarray, worlds: int = 1) -> dict[str, Any]:
    """From the episodes of each model, which are in equal blocks for so many `worlds`."""
    joined, intervals = Tally.join(list(trials)), {}
    # The next episode may be as bad as any seen, though none of these was.
    unseen = np.maximum(worst_logged_costs, joined.costs.max(axis=0)) / (len(joined.returns) + 1)
    for index, budget in enumerate(terms.budgets):
        least, most = interval([trial.costs[:, index] for trial in trials], worlds)
        intervals[budget.name] = max(least, 0.0), min(most + float(unseen[index]), terms.horizon * budget.max_step_cost)
    means = summary(joined, terms)
    return {
        "kind": "forecast",
        "models": len(trials),
        **means,
        "return_interval": interval([trial.returns for trial in trials], worlds),
        "cost_interval": intervals[means["limit"]],
        "cost_intervals": intervals,
    }
