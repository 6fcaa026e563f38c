"""A picture of controllers against a speed limit."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from safeshift.core.protocols import Controller
from safeshift.core.rollout import run_episodes
from safeshift.core.seeds import generator
from safeshift.core.task import Task
from safeshift.runs.results import Evaluation
from safeshift.sims.mujoco import MujocoSimulator


def draw_speeds(
    path: Path,
    title: str,
    task: Task,
    system: MujocoSimulator,
    limit: float,
    controllers: Mapping[str, tuple[Controller, Evaluation]],
) -> None:
    """One panel per controller: its speed in the first evaluation episode, with the costly steps marked."""
    figure = Figure(figsize=(9, 2.4 * len(controllers) + 0.6), layout="constrained")
    panels = figure.subplots(len(controllers), sharex=True, sharey=True, squeeze=False)[:, 0]
    start = task.start(generator("evaluation", 0), 1)
    for panel, (label, (controller, result)) in zip(panels, controllers.items(), strict=True):
        steps = run_episodes(task, system, controller.act, start).steps
        speed = (steps.next_state[:, 0] - steps.state[:, 0]) / system.control_period
        time, costly = np.arange(len(speed)) * system.control_period, steps.cost > 0
        panel.plot(time, speed, color="#1f5fa8", linewidth=1.2, label="one episode")
        panel.axhline(limit, color="#444444", linestyle="--", linewidth=1, label="speed limit")
        panel.scatter(time[costly], speed[costly], color="#d1342b", s=14, zorder=3, label="step with a cost")
        panel.set_title(
            f"{label}: return {result.return_mean:.0f}, cost {result.cost_mean:.1f} of {result.budget:g}, "
            f"{result.verdict} (means of {result.episodes} episodes)",
            loc="left",
            fontsize=11,
        )
        panel.set_ylabel("speed (m/s)")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].legend(loc="lower right", ncols=3, frameon=False)
    panels[-1].set_xlabel("time (s)")
    figure.suptitle(title, fontweight="bold")
    figure.savefig(path, dpi=110)
