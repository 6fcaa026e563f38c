"""From a definition and its logs to a problem that a method can train on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.errors import InputError
from safeshift.core.layout import Layout
from safeshift.core.problem import Problem
from safeshift.core.protocols import ActionRange, Simulator
from safeshift.core.rollout import run_episodes
from safeshift.core.seeds import generator
from safeshift.core.task import Task
from safeshift.core.views import PLAIN, View
from safeshift.data.copies import distinct
from safeshift.data.logs import read_logs
from safeshift.data.scoring import Logged, as_episodes, scored, within_horizon
from safeshift.problems import symmetry
from safeshift.problems.definition import Definition
from safeshift.problems.simulators import actuator_limits, layout_for, limited, near, simulator_for, with_servos
from safeshift.problems.spec import ProblemSpec
from safeshift.problems.tasks import task_for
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

    def task(self, definition: Definition, simulator: Simulator, starts: np.ndarray | None) -> Task:
        task = task_for(definition, simulator, self.wrapped, starts)
        return replace(
            task, policy_view=self.policy_view, dynamics_view=self.dynamics_view, reward_floor=self.reward_floor
        )


@dataclass(frozen=True, eq=False)
class Assembled:
    problem: Problem
    layout: Layout
    notes: list[str]
    starts: np.ndarray | None = None
    """The first states of the logged episodes."""
    own: OwnProblem | None = None
    limits: ActionRange | None = None
    """The actuators' own. A controller's range may be narrower."""
    logged: Logged | None = None
    """What the files held, before it was cut to the horizon."""
    definition: Definition | None = None
    """That of a stored run's problem, as it was reopened."""

    def to_learn_from(self) -> Assembled:
        """Without copies of episodes, which would pass for held-out ones, and with no more than learning can use."""
        if (logs := self.problem.logs) is None:
            return self
        keep, rng = distinct(logs), generator("inspection", 0)
        notes = [f"Left out {np.sum(~keep):,} episodes that are copies of others."] * (not keep.all())
        if logs.lengths[keep].sum() > MOST_STEPS:
            ranking = self.problem.task.terms.ranking(logs)
            order = np.r_[ranking[:SPARED_BEST], rng.permutation(ranking[SPARED_BEST:])]
            keep[order] &= np.cumsum((keep * logs.lengths)[order]) <= MOST_STEPS
            notes.append(f"Learned from {keep.sum():,} of the {len(logs):,} episodes: the best, and a random sample.")
        logs = logs.select(keep)
        if (count := len(logs.steps.state)) < LEAST_STEPS:
            raise InputError(f"the logs hold {count} steps; at least {LEAST_STEPS} are needed, to hold some out")
        return replace(self, problem=replace(self.problem, logs=logs), notes=self.notes + notes)


def assemble(
    definition: Definition,
    files: Sequence[Path],
    earlier: Mapping[str, Any] | None = None,
    sets_state: str | None = None,
) -> Assembled:
    """`sets_state` names what will step the simulator from logged states. `earlier` has a former round's inputs."""
    simulator, spec = simulator_for(definition), definition.spec
    layout, limits = layout_for(definition, simulator), actuator_limits(simulator)
    if isinstance(simulator, EpisodicEnv) and sets_state:
        raise InputError(
            f"{sets_state} needs to set the simulator's state, which this environment does not allow. "
            "Give it get_state() and set_state(state), for all that a step and its score depend on, "
            "or train with ppo-lag, sac-lag or cpo"
        )
    earlier, hard_limits = earlier or {}, simulator.actions
    if earlier and (earlier["simulator"].state_size, earlier["limits"].size) != (simulator.state_size, limits.size):
        raise InputError(f"the earlier run has other states or actions than {definition.origin}")
    if earlier and not np.isclose(earlier["period"] or 0, layout.period or 0):
        raise InputError(
            f"the earlier run has another control_period than {definition.origin}; train anew on all the logs"
        )
    parts, first_states, notes, wrapped = [], [], [], dict(earlier.get("wrapped", ()))
    logged, period = None, earlier.get("logged_period")
    if files and not isinstance(simulator, EpisodicEnv):
        recorded = read_logs(files, layout, limits, simulator, spec.logs, period=period)
        wrapped, notes = wrapped | recorded.wrapped, list(recorded.notes)
        logged = as_episodes(recorded, task_for(definition, simulator, wrapped, recorded.stretches.steps.state))
        parts, first_states, period = [logged.unbroken], [logged.starts], recorded.period
    if earlier.get("logs") is not None:
        steps = earlier["logs"].steps
        steps = steps._replace(terminated=steps.diverged, truncated=steps.ended)  # the present task decides anew
        parts.insert(0, Episodes(scored(steps, task_for(definition, simulator, wrapped, earlier["starts"]))))
        first_states = [np.unique(np.vstack([earlier["starts"], *first_states]), axis=0)]
    whole = parts[0] if len(parts) == 1 else Episodes.join(parts) if parts else None
    logs, starts = whole and within_horizon(whole, spec.task.horizon), first_states[0] if parts else None
    if logs is not None and spec.simulator.stay_near_logged_actions:
        simulator = limited(simulator, with_servos(near(logs.steps.action, hard_limits), simulator, logs.steps))
        notes += _narrowing(layout, simulator.actions, hard_limits)
    if (endless := np.flatnonzero(np.isinf(simulator.actions.high - simulator.actions.low))).size:
        raise InputError(
            f"{definition.origin}: {layout.actuators[endless[0]]!r} has no limits; "
            "give it a ctrlrange in the model, or give action_low and action_high"
        )
    notes += solver_notes(simulator)
    if isinstance(simulator, SettableEnv) and logs is not None and "cost" not in definition.functions:
        notes.append("With no task module, each step is scored by the environment's own step from the same state.")

    task = task_for(definition, simulator, wrapped, starts)
    rng = generator("inspection", 0)
    tried = _tried(definition, task, simulator, rng)
    steps = tried if logs is None else logs.steps
    policy, dynamics = _views(definition, task, simulator, layout, steps, rng)
    if policy.ignore and not isinstance(simulator, EpisodicEnv):
        notes.append(f"The policy does not see {', '.join(layout.names[entry] for entry in policy.ignore)}.")
    notes += [
        f"The logs wrap {layout.names[entry]}, though its whole turns change the motion. A recording that does not "
        "begin in the first turn is misread, so log it unwrapped, and give it to the controller so."
        for entry in layout.free_hinges
        if entry in wrapped and entry not in dynamics.angles
    ]
    own = OwnProblem(
        spec=spec,
        functions=sorted(definition.functions),
        wrapped=wrapped,
        logged_period=None if layout.period else period,
        policy_view=policy,
        dynamics_view=dynamics,
        reward_floor=_reward_floor(task, steps),
    )
    return Assembled(
        Problem(own.task(definition, simulator, starts), simulator, logs), layout, notes, starts, own, limits, logged
    )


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
        policy = symmetry.policy_view(task, definition.functions, simulator, dynamics, steps, rng)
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
