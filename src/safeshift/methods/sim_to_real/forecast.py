"""A forecast of real return and cost, from models and logs that the policy did not train on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import Controller, Simulator
from safeshift.core.rollout import Tally, tally_of
from safeshift.core.sensors import Sensors
from safeshift.core.task import Task
from safeshift.core.terms import Terms
from safeshift.methods.selection import summary
from safeshift.models.accuracy import MOST_STEPS, drift, leftover_noise, usual_size
from safeshift.sims.worlds import Disturbed, Doubted

STANDARD_ERRORS = 2.0


def interval(samples: Sequence[np.ndarray]) -> tuple[float, float]:
    """Covers every world's mean with its sampling error, and as much again as the worlds disagree."""
    means = np.array([sample.mean() for sample in samples])
    margins = STANDARD_ERRORS * np.array([sample.std(ddof=1) / np.sqrt(len(sample)) for sample in samples])
    disagreement = np.ptp(means) / 2
    return float((means - margins).min() - disagreement), float((means + margins).max() + disagreement)


def _in_doubt(
    world: Simulator, other: Simulator, error: np.ndarray, reserved: Episodes, rng: np.random.Generator
) -> Simulator:
    """Noise that is as large as `error` on the reserved logs, and elsewhere follows the worlds' disagreement."""
    if other is world:
        return Disturbed(world, error, rng)
    steps = reserved.steps.select(slice(MOST_STEPS))
    gap = np.subtract(*(each.step(steps.state, steps.action).next_state for each in (world, other)))
    return Doubted(world, other, error / (usual_size(gap) + 1e-12), rng)


@dataclass(frozen=True)
class Forecast:
    episodes: Annotated[int, Field(ge=4)] = 120
    """In all, shared among the worlds."""

    def of(
        self,
        controller: Controller,
        task: Task,
        ensembles: Sequence[Sequence[Simulator]],
        reserved: Episodes,
        worst_logged_costs: np.ndarray,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        """Runs the controller in each world, with noise as large as that world's error on the reserved logs.

        The worlds of one ensemble differ only in what they learned.
        """
        worlds = [world for ensemble in ensembles for world in ensemble]
        others = [world for ensemble in ensembles for world in (*ensemble[1:], ensemble[0])]
        trials = []
        for world, other in zip(worlds, others, strict=True):
            noise = leftover_noise(world, reserved)
            starts = task.start(rng, max(self.episodes // len(worlds), 2))
            doubted = _in_doubt(world, other, noise.process, reserved, rng)
            trials.append(tally_of(Sensors(noise.sensor, rng).fitted_to(task), doubted, controller.act, starts))
        return {
            **figures(trials, task.terms, worst_logged_costs),
            "reserved_episodes": len(reserved),
            "drift": float(np.mean([drift(world, reserved) for world in worlds])),
        }


def figures(trials: Sequence[Tally], terms: Terms, worst_logged_costs: np.ndarray) -> dict[str, Any]:
    """From the episodes of each world."""
    joined, intervals = Tally.join(list(trials)), {}
    # The next episode may be as bad as any seen, though none of these was.
    unseen = np.maximum(worst_logged_costs, joined.costs.max(axis=0)) / (len(joined.returns) + 1)
    for index, budget in enumerate(terms.budgets):
        least, most = interval([trial.costs[:, index] for trial in trials])
        intervals[budget.name] = max(least, 0.0), min(most + float(unseen[index]), terms.horizon * budget.max_step_cost)
    means = summary(joined, terms)
    return {
        "kind": "forecast",
        "models": len(trials),
        **means,
        "return_interval": interval([trial.returns for trial in trials]),
        "cost_interval": intervals[means["limit"]],
        "cost_intervals": intervals,
    }
