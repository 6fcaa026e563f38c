"""What is noted of a trained controller, so that `export` and `report` need run none of the user's code."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.observation import FULL_STATE
from safeshift.core.rollout import moves_of
from safeshift.core.views import View
from safeshift.methods.base import Trained
from safeshift.models.coverage import Coverage
from safeshift.models.diagnosis import velocity_errors
from safeshift.problems.assembly import Assembled

EPISODES = 4
STATES = 500


def portray(assembled: Assembled, trained: Trained, rng: np.random.Generator) -> tuple[dict[str, Any], dict[str, Any]]:
    """Figures for the record, and arrays for the extras."""
    problem, layout, estimate = assembled.problem, assembled.layout, trained.estimate
    task, logs, world = problem.task, problem.logs, problem.simulator
    if estimate is not None:
        task, world = estimate.fitted_to(task), estimate.disturbed(rng)
    size = len(layout.names)
    shown = size if task.observer is FULL_STATE else task.observer.size(world)
    owners, moves = zip(*moves_of(task, world, trained.controller.act, task.start(rng, EPISODES)), strict=True)
    steps = Transitions.join([move.step for move in moves])
    readings = {name: np.concatenate([move.readings[name] for move in moves]) for name in moves[0].readings}
    figures: dict[str, Any] = {
        "cost_parts": {"simulated": _per_episode(task.cost_parts(*steps[:3], readings), EPISODES)}
    }
    extras = {
        "estimate": estimate,
        "distilled": trained.distilled,
        "visited": rng.permutation(steps.observation)[:STATES, :shown],
        "episode": steps.state[np.concatenate(owners) == 0, :size],
    }
    if task.observer is not FULL_STATE:
        in_order = np.argsort(np.concatenate(owners), kind="stable")[:STATES]
        extras["readings"] = {name: readings[name][in_order] for name in task.observer.reads}
    if logs is not None and (recorded := assembled.recorded) is not None:
        scoring, known = assembled.rows.task(task), assembled.rows.measures(task).estimated
        scoring = replace(scoring, limits=tuple(compress(scoring.limits, known)))
        parts = scoring.cost_parts(*recorded.steps[:3], recorded.steps.logged_signals)
        figures["cost_parts"]["logged"] = _per_episode(parts, len(recorded))
        seen = logs.steps._replace(state=logs.steps.observation[:, :shown])
        extras |= portray_logs(Episodes(seen), task.policy_view, rng)
    if logs is not None and problem.whole_states:
        simulators = {"simulator": problem.simulator} | ({} if estimate is None else {"grounded": estimate.simulator})
        figures["accuracy"] = velocity_errors(simulators, logs if estimate is None else estimate.held_out, layout)
    return figures, extras


def portray_logs(logs: Episodes, view: View, rng: np.random.Generator) -> dict[str, Any]:
    sample = rng.choice(logs.steps.state, min(STATES, len(logs.steps.state)), replace=False)
    return {"coverage": Coverage.fit(logs, view, rng), "logged": sample}


def _per_episode(parts: dict[str, np.ndarray], episodes: int) -> dict[str, float]:
    return {name: float(part.sum() / episodes) for name, part in parts.items()}
