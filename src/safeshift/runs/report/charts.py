"""The report's charts, each as a data URL."""

import base64
import io
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from safeshift.nets.scaling import Scaler

BLUE, GREY, RED = "#1f6fb2", "#9aa3ab", "#c0392b"
STYLE: Any = {
    "text.parse_math": False,  # users' names stay text
    "svg.fonttype": "none",  # the browser has fonts for any script
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


def chart[**Arguments](draw: Callable[Arguments, Figure]) -> Callable[Arguments, str]:
    @wraps(draw)
    def as_url(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> str:
        content = io.BytesIO()
        with matplotlib.rc_context(STYLE):
            draw(*arguments, **keywords).savefig(content, format="svg", metadata={"Date": None, "Creator": None})
        return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"

    return as_url


def _label(name: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in name)[:40]


def _thousand_steps(rows: Sequence[Mapping[str, Any]]) -> np.ndarray:
    steps = np.array([row["steps"] for row in rows])
    # A second spell of training counts from nought again.
    return np.cumsum(np.where(np.diff(steps, prepend=0) > 0, np.diff(steps, prepend=0), steps)) / 1000


@chart
def learning_curves(rows: Sequence[Mapping[str, Any]], budget: float) -> Figure:
    figure, steps = Figure((9, 2.8)), _thousand_steps(rows)
    titles = {"episode_return": "Return", "episode_cost": "Cost", "multiplier": "Multiplier"}
    for axes, (key, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        axes.plot(steps, np.array([row[key] for row in rows], float), color=BLUE)
        axes.set(title=title, xlabel="thousand steps")
        if key == "episode_cost":
            axes.axhline(budget, color=RED, linestyle="--", label=f"budget {budget:g}")
            axes.set_ylim(bottom=0)
            axes.legend()
    return figure


@chart
def limit_curves(rows: Sequence[Mapping[str, Any]], budgets: Mapping[str, float]) -> Figure:
    """The return, and each limit's cost with its multiplier."""
    lines, steps = len(budgets) // 3 + 1, _thousand_steps(rows)
    figure = Figure((9, 0.3 + 2.5 * lines))
    first, *others = (figure.add_subplot(lines, min(len(budgets) + 1, 3), at + 1) for at in range(len(budgets) + 1))
    first.plot(steps, np.array([row["episode_return"] for row in rows], float), color=BLUE)
    first.set(title="Return", xlabel="thousand steps")
    for axes, (name, budget) in zip(others, budgets.items(), strict=True):
        costs, multipliers = (np.array([x["limits"][name][key] for x in rows], float) for key in ("cost", "multiplier"))
        right = axes.twinx()
        drawn = [
            *axes.plot(steps, costs, color=BLUE, label="cost"),
            axes.axhline(budget, color=RED, linestyle="--", label="budget", clip_on=False, zorder=3),
            *right.plot(steps, multipliers, color=GREY, linewidth=1, label="multiplier (right)"),
        ]
        axes.set(title=f"{_label(name)}, budget {budget:g}", xlabel="thousand steps", ylim=(0, None))
        right.set_ylim(bottom=0)
        right.tick_params(colors=GREY)
    figure.legend(handles=drawn, loc="outside upper right", ncols=3)
    return figure


@chart
def joint_errors(joints: Sequence[Mapping[str, Any]]) -> Figure:
    figure, places = Figure((9, 1.1 + 0.36 * len(joints))), np.arange(len(joints))
    axes = figure.subplots()
    for offset, key, label, colour in ((-0.2, "simulator", "as given", GREY), (0.2, "grounded", "grounded", BLUE)):
        if key in joints[0]:
            shares = [100 * joint[key] / (joint["constant"] + 1e-12) for joint in joints]
            axes.bar_label(axes.barh(places + offset, shares, 0.38, color=colour, label=label), fmt=" %.1f", fontsize=8)
    axes.set_yticks(places, [_label(joint["name"]) for joint in joints])
    axes.set(xlabel="error in one step, as % of the real change", ylim=(len(joints) - 0.4, -0.6))
    figure.legend(loc="outside upper right", ncols=2)
    return figure


@chart
def replayed_motion(
    names: Sequence[str], period: float, measured: np.ndarray, replayed: Mapping[str, np.ndarray]
) -> Figure:
    """Motions are (windows, steps, entries). The best of `replayed` comes last, and sets the scale of the errors."""
    figure, (windows, steps, _) = Figure((9, 0.7 + 1.35 * len(names))), measured.shape

    def line(values: np.ndarray) -> np.ndarray:
        """With a break after each window."""
        return np.c_[values, np.full(windows, np.nan)].ravel()

    time = line(period * np.arange(1, windows * steps + 1).reshape(windows, steps))
    grid = figure.subplots(len(names), 2, sharex=True, squeeze=False, width_ratios=(3, 2))
    for entry, (name, (motion, error)) in enumerate(zip(names, grid, strict=True)):
        real = line(measured[..., entry])
        motion.plot(time, real, color="black", linewidth=2, label="measured")
        motion.set(ylabel=textwrap.fill(_label(name), 16), ylim=motion.get_ylim())
        for (label, values), colour in zip(replayed.items(), (GREY, RED), strict=True):
            motion.plot(time, line(values[..., entry]), color=colour, linewidth=0.9, label=label)
            error.plot(time, missed := line(values[..., entry]) - real, color=colour, linewidth=0.9)
        reach = 2 * np.nanmax(np.abs(missed)) + 1e-9
        error.set_ylim(-reach, reach)
    for first, last, title in zip(grid[0], grid[-1], ("Motion", "Replayed less measured"), strict=True):
        first.set_title(title)
        last.set_xlabel("seconds")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=3)
    return figure


def flattened(rows: np.ndarray) -> np.ndarray:
    """A point in the plane for each row, by t-SNE."""
    if min(rows.shape) < 2 or not rows.std(axis=0).any():
        return np.c_[rows[:, 0], np.zeros(len(rows))]
    return TSNE(perplexity=min(30, (len(rows) - 1) / 3), max_iter=400, random_state=0).fit_transform(rows)


@chart
def state_map(groups: Mapping[str, np.ndarray], scaler: Scaler) -> Figure:
    points, figure = flattened(scaler(np.vstack(list(groups.values())))), Figure((9, 4.6))
    axes, parts = figure.subplots(), np.split(points, np.cumsum(list(map(len, groups.values())))[:-1])
    for name, part, colour in zip(groups, parts, [GREY, BLUE][-len(groups) :], strict=True):
        axes.scatter(part[:, 0], part[:, 1], s=9, color=colour, alpha=0.75, linewidths=0, label=name)
    axes.set_axis_off()
    figure.legend(loc="outside upper right", ncols=2, markerscale=2)
    return figure


@chart
def task_embedding(contexts: Mapping[str, np.ndarray], chosen: np.ndarray | None) -> Figure:
    """By principal components, which unlike t-SNE show truly where the adapted context lies between tasks."""
    samples = np.vstack(list(contexts.values()))
    flat, figure = (
        PCA(2).fit(samples + 1e-9 * np.random.default_rng(0).standard_normal(samples.shape)),
        Figure((9, 3.8)),
    )
    axes = figure.subplots()
    for name, own in contexts.items():
        x, y = flat.transform(own).T
        axes.scatter(x, y, s=22, alpha=0.7, linewidths=0, label=f"task {_label(name)}")
    if chosen is not None:
        x, y = flat.transform(chosen[None]).T
        axes.scatter(x, y, s=130, marker="+", color="black", label="adapted")
    axes.set(xlabel="first component", ylabel="second component")
    figure.legend(loc="outside right upper")
    return figure


@chart
def adaptation_course(trials: Sequence[Mapping[str, Any]], budget: float | None) -> Figure:
    figure, numbers = Figure((9, 2.6)), 1 + np.arange(len(trials))
    returns, costs = figure.subplots(1, 2)
    returns.bar(numbers, [trial["return"] for trial in trials], color=BLUE)
    costs.bar(numbers, np.cumsum([trial["cost"] for trial in trials]), color=GREY)
    if budget is not None:
        costs.axhline(budget, color=RED, linestyle="--", label=f"adaptation budget {budget:g}")
        costs.legend()
    for axes, title in ((returns, "Return"), (costs, "Cost paid so far")):
        axes.set(title=title, xlabel="trial", xticks=numbers[:: 1 + len(trials) // 12])
    return figure
