"""Some typical steps with their signals, to learn about a task from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.hidden import hidden_size
from safeshift.core.layout import Layout
from safeshift.core.rollout import moves_of
from safeshift.core.signals import Inputs
from safeshift.core.task import Task
from safeshift.data.scoring import with_needs
from safeshift.problems.rows import Rows

EPISODES, STEPS, LOGGED_STEPS = 32, 40, 4000
NOISE = 0.1


def without_past(steps: Transitions, layout: Layout) -> Transitions:
    """With the physics alone. A late sensor then reads the state itself, and shows what a change of that does."""
    size = len(layout.names)
    return steps._replace(state=steps.state[:, :size], next_state=steps.next_state[:, :size])


def wandered(task: Task, rows: Rows, names: Sequence[str], rng: np.random.Generator) -> Inputs:
    """Under random actions. It has the task's signals, the state's parts and `names`."""
    simulator = rows.simulator
    actions, task = simulator.actions, replace(task, horizon=min(task.horizon, STEPS), noise={})

    def wander(state: np.ndarray) -> np.ndarray:
        return actions.to_physical(state, rng.normal(0, NOISE, (len(state), actions.size)))

    moves = [move for _, move in moves_of(task, simulator, wander, task.start(rng, EPISODES))]
    steps = Transitions.join([move.step for move in moves])
    signals = {name: np.concatenate([move.readings[name] for move in moves]) for name in moves[0].readings}
    if hidden_size(simulator):
        steps, names = without_past(steps, rows.state_layout), [*names, *rows.instruments.sizes.keys() & task.needs]
    signals |= simulator.read([*names, *rows.state_layout.groups], steps.next_state, steps.action)
    return task.inputs(*steps[:3], signals)


def logged_sample(task: Task, rows: Rows, logs: Episodes, names: Sequence[str], rng: np.random.Generator) -> Inputs:
    """Commands that were not logged are drawn."""
    steps = with_needs(logs, task).select(rng.integers(len(logs.steps.state), size=LOGGED_STEPS))
    signals = {each.name: each.draw(rng, LOGGED_STEPS) for each in task.commands if each.name not in rows.commands}
    states = rows.states_along(*steps[:3])[1] if rows.derived else None
    signals |= rows.signals([*names, *task.needs], steps.next_state, steps.action, states)
    signals = {name: values for name, values in signals.items() if name not in rows.commands}
    return rows.task(task).inputs(*steps[:3], signals | steps.logged_signals)
