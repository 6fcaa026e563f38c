"""What is noted of a trained controller, so that `export` and `report` need run none of the user's code."""

from dataclasses import replace
from typing import Any

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.layout import Layout
from safeshift.core.problem import Problem
from safeshift.core.rollout import run_episodes
from safeshift.core.task import Task
from safeshift.core.views import View
from safeshift.methods.base import Trained
from safeshift.models.coverage import Coverage
from safeshift.models.diagnosis import velocity_errors

EPISODES = 4
STATES = 500


def portray(
    problem: Problem, layout: Layout, trained: Trained, rng: np.random.Generator
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Figures for the record, and arrays for the extras."""
    task, logs, estimate, size = problem.task, problem.logs, trained.estimate, len(layout.names)
    world = problem.simulator
    if estimate is not None:
        task, world = replace(task, delay=estimate.delay), estimate.disturbed(rng)
    episodes = run_episodes(task, world, trained.controller.act, task.start(rng, EPISODES))
    figures: dict[str, Any] = {"cost_parts": {"simulated": _cost_parts(episodes, task)}}
    extras = {
        "estimate": estimate,
        "distilled": trained.distilled,
        "visited": rng.permutation(episodes.steps.state)[:STATES, :size],
        "episode": episodes.steps.state[: episodes.lengths[0], :size],
    }
    if logs is not None:
        figures["cost_parts"]["logged"] = _cost_parts(logs, task)
        simulators = {"simulator": problem.simulator} | ({} if estimate is None else {"grounded": estimate.simulator})
        figures["accuracy"] = velocity_errors(simulators, logs if estimate is None else estimate.held_out, layout)
        extras |= portray_logs(logs, task.policy_view, rng)
    return figures, extras


def portray_logs(logs: Episodes, view: View, rng: np.random.Generator) -> dict[str, Any]:
    sample = rng.choice(logs.steps.state, min(STATES, len(logs.steps.state)), replace=False)
    return {"coverage": Coverage.fit(logs, view, rng), "logged": sample}


def _cost_parts(episodes: Episodes, task: Task) -> dict[str, float]:
    return {name: float(part.sum() / len(episodes)) for name, part in task.cost_parts(*episodes.steps[:3]).items()}
