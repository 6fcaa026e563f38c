"""A forecast of real return and cost, from models and logs that the policy did not train on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import Controller, Simulator
from safeshift.core.rollout import run_episodes
from safeshift.core.sensors import Sensing, Sensors
from safeshift.core.task import Task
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
        worst_logged_cost: float,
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
            sensing = Sensing(controller, Sensors(noise.sensor, rng))
            starts = task.start(rng, max(self.episodes // len(worlds), 2))
            trials.append(
                run_episodes(task, _in_doubt(world, other, noise.process, reserved, rng), sensing.act, starts)
            )
        joined = Episodes.join(trials)
        least_cost, most_cost = interval([trial.costs for trial in trials])
        # The next episode may be as bad as any seen, though none of these was.
        most_cost += max(worst_logged_cost, joined.costs.max()) / (len(joined) + 1)
        return {
            "kind": "forecast",
            "episodes": len(joined),
            "models": len(worlds),
            "reserved_episodes": len(reserved),
            "drift": float(np.mean([drift(world, reserved) for world in worlds])),
            "return_mean": float(joined.returns.mean()),
            "return_interval": interval([trial.returns for trial in trials]),
            "cost_mean": float(joined.costs.mean()),
            "cost_interval": (max(least_cost, 0.0), min(most_cost, task.horizon * task.max_step_cost)),
            "early_termination_rate": float(joined.failed(task.ending_is_success).mean()),
        }
