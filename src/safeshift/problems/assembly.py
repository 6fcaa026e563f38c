"""From a definition and its logs to a problem that a method can train on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from safeshift.control.controller import Deployed, OnboardController, policy_of
from safeshift.core.commands import Command
from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.errors import InputError
from safeshift.core.hidden import hidden_size
from safeshift.core.layout import Layout
from safeshift.core.problem import Problem
from safeshift.core.protocols import ActionRange, Controller, Simulator
from safeshift.core.rollout import run_episodes
from safeshift.core.scatter import scattered
from safeshift.core.seeds import generator
from safeshift.core.task import Task
from safeshift.core.views import PLAIN, View
from safeshift.data.copies import distinct
from safeshift.data.scoring import Logged, as_episodes, scored, with_needs, within_horizon
from safeshift.problems import symmetry
from safeshift.problems.conventions.reading import LogReader
from safeshift.problems.definition import Definition
from safeshift.problems.rows import Rows
from safeshift.problems.samples import without_past
from safeshift.problems.signals import commands_for, reads_for, rows_for
from safeshift.problems.simulators import actuator_limits, layout_for, limited, near, simulator_for, with_servos
from safeshift.problems.spec import ProblemSpec
from safeshift.problems.tasks import task_for
from safeshift.problems.wiring import Wiring, learnable, wiring_for
from safeshift.sims.gym import EpisodicEnv, SettableEnv
from safeshift.sims.mjcf_file import solver_notes

MOST_STEPS = 300_000
SPARED_BEST = 50
LEAST_STEPS = 30
FLOOR_SHARE = 0.05


class OwnProblem(BaseModel):
    """What a run records of a user's problem, beside its code, its simulator and its logs."""

    spec: ProblemSpec
    file: str | None = None
    """The path of problem.toml from the run. None if the problem was defined in Python."""
    functions: list[str] = []
    """Those that the user gave. An environment supplies the others."""
    wrapped: dict[int, float] = {}
    logged_period: float | None = None
    """In seconds: what the logs' clock showed, if the simulator has no period of its own."""
    policy_view: View = PLAIN
    dynamics_view: View = PLAIN
    reward_floor: float = 0.0
    sensors: dict[str, int] | None = None
    commands: dict[str, int] = {}
    """The sizes of the signals that the logs hold. With no sensors named, those are the state's parts."""

    def rows(self, simulator: Simulator, layout: Layout) -> Rows:
        return Rows(simulator, layout, self.sensors or layout.groups, self.commands)

    def task(
        self, definition: Definition, rows: Rows, starts: np.ndarray | None, commands: tuple[Command, ...]
    ) -> Task:
        task = task_for(definition, rows, self.wrapped, starts, commands)
        return replace(
            task, policy_view=self.policy_view, dynamics_view=self.dynamics_view, reward_floor=self.reward_floor
        )


@dataclass(frozen=True, eq=False)
class Assembled:
    task: Task
    """Without its wiring."""
    rows: Rows
    recorded: Episodes | None
    """The logs, as rows."""
    notes: list[str]
    reads: Sequence[str] = ()
    """The controller's sensors. With none, it reads the state."""
    starts: np.ndarray | None = None
    """The first rows of the logged episodes."""
    own: OwnProblem | None = None
    limits: ActionRange | None = None
    """The actuators' own. A controller's range may be narrower."""
    logged: Logged | None = None
    """What the files held, before it was cut to the horizon."""
    definition: Definition | None = None
    """That of a stored run's problem, as it was reopened."""
    wiring: Wiring | None = None
    earlier: Controller | None = None
    warnings: Sequence[str] = ()
    """Those of the notes that the user should act on."""

    @property
    def layout(self) -> Layout:
        return self.rows.state_layout

    @property
    def simulator(self) -> Simulator:
        return self.rows.simulator

    @cached_property
    def wired_task(self) -> Task:
        return self.task if self.wiring is None else self.wiring(self.task)

    @cached_property
    def problem(self) -> Problem:
        task, rng = self.wired_task, generator("inspection", 0)
        task = task.with_wider_commands()
        if (
            task.commands
            and self.rows.whole
            and self.own
            and self.starts is not None
            and "start" not in self.own.functions
        ):
            starts = scattered(self.rows.states(self.starts), rng)
            task = replace(task, start=lambda rng, count: rng.choice(starts, count))
        logs = self.recorded and learnable(self.recorded, task, self.rows, rng)
        whole, mass = self.rows.whole or logs is None, self.own.spec.simulator.total_mass if self.own else None
        return Problem(task, self.simulator, logs, self.earlier, whole, self.rows.logged_signals, mass)

    @property
    def episodes(self) -> Episodes | None:
        """The logs to count: each episode joined across its holes."""
        return self.recorded if self.logged is None else within_horizon(self.logged.whole, self.task.horizon)

    def to_learn_from(self, earlier: Deployed | None = None) -> Assembled:
        """With its wiring, and the controller of an `earlier` round, whose way of observing is kept."""
        chosen, observer = self._thinned(), earlier.observer if isinstance(earlier, OnboardController) else None
        inputs = [*self.reads, *(each.name for each in self.task.commands)]
        if earlier is not None and inputs != list(observer.reads if observer else ()):
            raise InputError("the earlier run's controller reads other signals; train anew on all the logs")
        rng = generator("inspection", 0)
        wiring = wiring_for(self.task, self.rows, chosen.recorded, self.reads, rng, observer)
        return replace(chosen, wiring=wiring, earlier=earlier and policy_of(earlier))

    def _thinned(self) -> Assembled:
        """Without copies of episodes, which would pass for held-out ones, and with no more than learning can use."""
        if (logs := self.recorded) is None:
            return self
        keep, rng = distinct(logs), generator("inspection", 0)
        notes = [f"Left out {np.sum(~keep):,} episodes that are copies of others."] * (not keep.all())
        if logs.lengths[keep].sum() > MOST_STEPS:
            ranking = self.task.terms.ranking(logs)
            order = np.r_[ranking[:SPARED_BEST], rng.permutation(ranking[SPARED_BEST:])]
            keep[order] &= np.cumsum((keep * logs.lengths)[order]) <= MOST_STEPS
            notes.append(f"Learned from {keep.sum():,} of the {len(logs):,} episodes: the best, and a random sample.")
        logs = logs.select(keep)
        if (count := len(logs.steps.state)) < LEAST_STEPS:
            raise InputError(f"the logs hold {count} steps; at least {LEAST_STEPS} are needed, to hold some out")
        return replace(self, recorded=logs, notes=self.notes + notes)


def assemble(
    definition: Definition,
    files: Sequence[Path],
    earlier: Mapping[str, Any] | None = None,
    sets_state: str | None = None,
) -> Assembled:
    """`sets_state` names what will step the simulator from logged states. `earlier` has a former round's inputs."""
    simulator, spec = simulator_for(definition), definition.spec
    layout, limits = layout_for(definition, simulator), actuator_limits(simulator)
    if isinstance(simulator, EpisodicEnv) and (sets_state or spec.commands or spec.controller):
        raise InputError(
            f"{sets_state or 'a controller with memory'} needs to set the simulator's state, which this environment "
            "does not allow. Give it get_state() and set_state(state), for all that a step and its score depend on"
            + (", or train with ppo-lag, sac-lag or cpo" if sets_state else "")
        )
    earlier, hard_limits = earlier or {}, simulator.actions
    files = () if isinstance(simulator, EpisodicEnv) else files
    rows = rows_for(definition, simulator, layout, files)
    if earlier:
        rows = _as_earlier(definition, rows, earlier, bool(files))
    if rows.lacks_act:
        rows = replace(rows, simulator=(simulator := rows.instruments.logged_without_act()))
    logs = _read(definition, rows, files, earlier)
    recorded, notes = logs.recorded, logs.notes
    commands, reads = commands_for(definition, rows, recorded), reads_for(definition, rows, recorded is not None)
    if recorded is not None and spec.simulator.stay_near_logged_actions:
        actions = near(recorded.steps.action, hard_limits)
        if rows.whole:
            actions = with_servos(actions, simulator, recorded.steps._replace(state=rows.states(recorded.steps.state)))
        rows = replace(rows, simulator=(simulator := limited(simulator, actions)))
        if definition.has_task:
            notes += _narrowing(layout, replace(actions, servos=None) if reads else actions, hard_limits)
    if (endless := np.flatnonzero(np.isinf(simulator.actions.high - simulator.actions.low))).size:
        raise InputError(
            f"{definition.origin}: {layout.actuators[endless[0]]!r} has no limits; "
            "give it a ctrlrange in the model, or give action_low and action_high"
        )
    notes += solver_notes(simulator)
    notes += ["The logs lack act, so it was found by replaying their actions through the model."] * rows.lacks_act
    if rows.derived and recorded is not None:
        lacking = _some([layout.names[entry] for entry in rows.derived])
        notes.append(f"The logs lack velocities, so these were derived from the positions: {lacking}.")
        if definition.has_task:
            notes[-1] += " The controller does not read them, and a limit that needs one is only estimated."
    if isinstance(simulator, SettableEnv) and recorded is not None and "reward" not in definition.functions:
        notes.append("With no task module, each step is scored by the environment's own step from the same state.")

    task = task_for(definition, rows, logs.wrapped, logs.starts, commands)
    rng = generator("inspection", 0)
    steps = _tried(definition, task, simulator, rng)
    if recorded is not None and rows.whole:
        steps = recorded.steps._replace(state=rows.states(recorded.steps.state))
        steps = steps._replace(next_state=rows.states(steps.next_state))
    if hidden_size(simulator):
        steps = without_past(steps, layout)
    policy, dynamics = _views(definition, task, simulator, layout, steps, rng)
    if policy.ignore and not isinstance(simulator, EpisodicEnv) and not reads and definition.has_task:
        notes.append(f"The policy does not see {', '.join(layout.names[entry] for entry in policy.ignore)}.")
    notes += [
        f"The logs wrap {layout.names[entry]}, though its whole turns change the motion. A recording that does not "
        "begin in the first turn is misread, so log it unwrapped, and give it to the controller so."
        for entry in layout.free_hinges
        if entry in logs.wrapped and entry not in dynamics.angles
    ]
    own = OwnProblem(
        spec=spec,
        functions=sorted(definition.functions),
        wrapped=logs.wrapped,
        logged_period=None if layout.period else logs.period,
        policy_view=policy,
        dynamics_view=dynamics,
        reward_floor=_reward_floor(task, steps),
        sensors=dict(rows.sensors),
        commands=dict(rows.commands),
    )
    task = own.task(definition, rows, logs.starts, commands)
    return Assembled(task, rows, recorded, notes, reads, logs.starts, own, limits, logs.logged, warnings=logs.warnings)


def _some(names: Sequence[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _as_earlier(definition: Definition, rows: Rows, earlier: Mapping[str, Any], has_files: bool) -> Rows:
    simulator, period = rows.simulator, rows.state_layout.period
    if (earlier["simulator"].state_size, earlier["limits"].size) != (simulator.state_size, simulator.actions.size):
        raise InputError(f"the earlier run has other states or actions than {definition.origin}")
    if not np.isclose(earlier["period"] or 0, period or 0):
        raise InputError(
            f"the earlier run has another control_period than {definition.origin}; train anew on all the logs"
        )
    former = replace(
        rows, sensors=earlier.get("sensors", rows.state_layout.groups), commands=earlier.get("commands", {})
    )
    if earlier["logs"] is None:
        return rows
    if has_files and list(former.layout.groups) != list(rows.layout.groups):
        raise InputError(
            f"the earlier run's logs hold {', '.join(former.layout.groups)}, but these hold "
            f"{', '.join(rows.layout.groups)}; train anew on logs that are alike"
        )
    return former


class _Logs(NamedTuple):
    recorded: Episodes | None
    starts: np.ndarray | None
    logged: Logged | None
    wrapped: dict[int, float]
    period: float | None
    notes: list[str]
    warnings: Sequence[str] = ()


def _read(definition: Definition, rows: Rows, files: Sequence[Path], earlier: Mapping[str, Any]) -> _Logs:
    """Those in the files, after those of an earlier round."""
    parts, first_rows, notes, wrapped = [], [], [], dict(earlier.get("wrapped", ()))
    logged, period, warnings = None, earlier.get("logged_period"), list[str]()

    def scoring(starts: np.ndarray) -> Task:
        return rows.task(task_for(definition, rows, wrapped, starts))

    if files:
        found = LogReader(files, rows, period).read(definition.spec.logs)
        warnings += found.warnings
        wrapped |= {int(rows.entries[column]): middle for column, middle in found.wrapped.items()}
        logged = as_episodes(found, scoring(found.stretches.steps.state))
        parts, first_rows, period, notes = [logged.unbroken], [logged.starts], found.period, list(found.notes)
    if (former := earlier.get("logs")) is not None:
        steps = with_needs(former, task := scoring(earlier["starts"]))
        steps = steps._replace(terminated=steps.diverged, truncated=steps.ended)  # the present task decides anew
        parts.insert(0, Episodes(scored(steps, task)))
        first_rows = [np.unique(np.vstack([earlier["starts"], *first_rows]), axis=0)]
    if not parts:
        return _Logs(None, None, None, wrapped, period, notes)
    whole = parts[0] if len(parts) == 1 else Episodes.join(parts)
    recorded = within_horizon(whole, definition.spec.task.horizon)
    return _Logs(recorded, first_rows[0], logged, wrapped, period, notes, warnings)


def _narrowing(layout: Layout, actions: ActionRange, limits: ActionRange) -> list[str]:
    def told(what: str, ends: ActionRange, which: Any) -> list[str]:
        ranges = [f"{layout.actuators[i]} {ends.low[i]:.3g} to {ends.high[i]:.3g}" for i in np.flatnonzero(which)]
        return [f"Kept {what}: {', '.join(ranges)}."] if ranges else []

    notes = told("the actions near the logged ones", actions, (actions.low > limits.low) | (actions.high < limits.high))
    if servos := actions.servos:
        notes += told("each servo's command this close to its joint", servos.leads, servos.anchors.any(axis=0))
    return notes


def _tried(definition: Definition, task: Task, simulator: Simulator, rng: np.random.Generator) -> Transitions:
    """A few random steps, which show up a fault in the user's model or code before a run is begun."""
    actions = simulator.actions

    def wander(state: np.ndarray) -> np.ndarray:
        return actions.to_physical(state, rng.normal(0, 0.3, (len(state), actions.size)))

    steps = run_episodes(replace(task, horizon=min(task.horizon, 20)), simulator, wander, task.start(rng, 4)).steps
    if steps.diverged.sum() == 4:
        raise InputError(
            f"{definition.origin}: the simulator blows up within 20 steps of every start; shorten its timestep"
        )
    return steps


def _reward_floor(task: Task, steps: Transitions) -> float:
    """So low that to go on nearly always earns more than to fall.

    Rewards that are mostly negative need it even with no falls. Their size shrinks as the policy improves, and since
    learners divide by that, they would gain on the multiplier.
    """
    if task.ending_is_success or (task.terminated is None and np.quantile(steps.reward, 0.75) >= 0):
        return 0.0
    return min(float(np.quantile(steps.reward, FLOOR_SHARE)), 0.0)


def _views(
    definition: Definition,
    task: Task,
    simulator: Simulator,
    layout: Layout,
    steps: Transitions,
    rng: np.random.Generator,
) -> tuple[View, View]:
    """Those of the policy and of the dynamics."""
    ignores = definition.spec.task.policy_ignores
    dynamics = symmetry.dynamics_view(simulator, layout, steps, rng)
    if isinstance(simulator, EpisodicEnv):
        policy = View(tuple(range(simulator.observation_size, simulator.state_size)))
    else:
        policy = symmetry.policy_view(task, simulator, dynamics, steps, rng)
    if ignores is not None:
        if not set(ignores) < set(range(len(layout.names))) or set(ignores) & set(policy.factors.ravel()):
            raise InputError(
                f"{definition.origin}: policy_ignores may hold entries from 0 to {len(layout.names) - 1}, "
                "but not all, and none of a quaternion"
            )
        hidden = [entry for entry in policy.ignore if entry >= len(layout.names)]
        policy = View(
            (*ignores, *hidden), tuple(entry for entry in policy.angles if entry not in ignores), policy.quaternions
        )
    return policy, dynamics
