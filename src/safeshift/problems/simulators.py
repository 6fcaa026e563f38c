"""The simulator that a definition names, and the range of its actions."""

from dataclasses import replace

import numpy as np

from safeshift.core.episodes import Transitions
from safeshift.core.errors import InputError, blamed
from safeshift.core.hidden import visible
from safeshift.core.layout import Layout
from safeshift.core.protocols import ActionRange, Servos, Simulator
from safeshift.data.files import user_path
from safeshift.problems.definition import Definition
from safeshift.sims.gym import EpisodicEnv, SettableEnv, simulator_of
from safeshift.sims.layouts import layout_of, servo_anchors
from safeshift.sims.mjcf_file import read_mjcf
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.supplied import FunctionSimulator, Supplied

MOST_STATE_SIZE = 200
WIDENING = 0.5
"""How far a controller may go beyond the logged actions on either side, as a share of their span."""
LEAST_SPAN = 0.05
LEAST_LEAD = 1e-3
CALM_STEPS, LEAST_CALM_SHARE = 5, 0.1
LOOSEST_SERVO = 0.7
"""The spread of a servo's lead, as a share of that of its commands, beyond which it acts more as a spring."""


def simulator_for(definition: Definition) -> Simulator:
    """Its action range is infinite where neither the model nor the definition gives one."""
    spec, functions = definition.spec.simulator, definition.functions
    simulator: Simulator
    if spec.mjcf is not None:
        simulator = read_mjcf(definition.folder / user_path(spec.mjcf), spec.control_period)
    elif "make_env" in functions:
        with blamed("the environment"):
            needs = definition.spec.has_cost and "cost" not in functions, "reward" not in functions
            simulator = simulator_of(functions["make_env"], definition.spec.task.horizon, *needs)
    else:
        size = spec.state_size or len(definition.spec.logs.columns.state or ())
        if not (size and spec.action_low and spec.action_high):
            raise InputError(f"{definition.origin}: a step function needs state_size, action_low and action_high")
        count = max(len(spec.action_low), len(definition.spec.logs.columns.action or ()))
        simulator = FunctionSimulator(size, ActionRange(np.zeros(count), np.zeros(count)), functions["step"])
    if (size := visible(simulator).stop) > MOST_STATE_SIZE:
        raise InputError(f"{definition.origin}: the state has {size} entries; the limit is {MOST_STATE_SIZE}")
    return limited(simulator, _hard_limits(definition, actuator_limits(simulator)))


def layout_for(definition: Definition, simulator: Simulator) -> Layout:
    spec = definition.spec.simulator
    if isinstance(simulator, MujocoSimulator):
        return layout_of(simulator)
    size = simulator.observation_size if isinstance(simulator, EpisodicEnv) else simulator.state_size
    if max([*spec.angles, *(entry + 3 for entry in spec.quaternions)], default=0) >= size:
        raise InputError(f"{definition.origin}: angles and quaternions must lie within the state's {size} entries")
    plain, columns = Layout.plain(size, simulator.actions.size), definition.spec.logs.columns
    return replace(
        plain,
        names=tuple(columns.state) if columns.state and len(columns.state) == size else plain.names,
        period=spec.control_period or (simulator.period if isinstance(simulator, SettableEnv) else None),
        hinges=dict.fromkeys(spec.angles),
        quaternions=dict.fromkeys(spec.quaternions),
    )


def limited(simulator: Simulator, actions: ActionRange) -> Simulator:
    if isinstance(simulator, MujocoSimulator):
        return replace(simulator, limits=actions)
    assert isinstance(simulator, Supplied)
    return replace(simulator, actions=actions)


def near(logged: np.ndarray, limits: ActionRange) -> ActionRange:
    """The logs say nothing of far larger actions, and exploration on their scale would drown the useful ones."""
    low, high = np.clip([logged.min(axis=0), logged.max(axis=0)], limits.low, limits.high)
    whole = np.nan_to_num(limits.high - limits.low, posinf=1e-3)
    margin = WIDENING * np.maximum(high - low, LEAST_SPAN * whole)
    return ActionRange(np.maximum(low - margin, limits.low), np.minimum(high + margin, limits.high))


def with_servos(actions: ActionRange, simulator: Simulator, logged: Transitions) -> ActionRange:
    """Networks are to give the lead of each position servo that followed its commands closely in the logs."""
    if not isinstance(simulator, MujocoSimulator):
        return actions
    anchors = np.zeros((simulator.state_size, actions.size))
    anchors[: simulator.model.nq] = servo_anchors(simulator.model)
    lead = logged.action - logged.state @ anchors
    # A command that jumps leads by the whole jump, and the cost of that comes in the steps after it.
    calm = np.convolve(logged.limit_costs.any(axis=1), np.ones(CALM_STEPS))[CALM_STEPS - 1 :] == 0
    usual = lead[calm] if calm.mean() > LEAST_CALM_SHARE else lead
    # Around the median, so that a network's zero holds the joint about still.
    middle = np.median(usual, axis=0)
    reach = (1 + 2 * WIDENING) * np.quantile(np.abs(usual - middle), 0.98, axis=0) + LEAST_LEAD * (
        actions.high - actions.low
    )
    stiff = anchors.any(axis=0) & (lead.std(axis=0) < LOOSEST_SERVO * logged.action.std(axis=0))
    if not stiff.any():
        return actions
    ends = np.where(stiff, [middle - reach, middle + reach], [actions.low, actions.high])
    return replace(actions, servos=Servos(anchors * stiff, ActionRange(*ends)))


def actuator_limits(simulator: Simulator) -> ActionRange:
    """What a log may hold, though the problem may allow a controller less."""
    own = (replace(simulator, limits=None) if isinstance(simulator, MujocoSimulator) else simulator).actions
    unlimited = own.low >= own.high
    return ActionRange(np.where(unlimited, -np.inf, own.low), np.where(unlimited, np.inf, own.high))


def _hard_limits(definition: Definition, own: ActionRange) -> ActionRange:
    spec, ends, widest = definition.spec.simulator, [], (own.low, own.high)
    for key, given, usual in zip(
        ("action_low", "action_high"), (spec.action_low, spec.action_high), widest, strict=True
    ):
        if given is not None and len(given) not in (1, own.size):
            raise InputError(f"{definition.origin}: {key} has {len(given)} entries, but there are {own.size} actuators")
        ends.append(usual if given is None else np.clip(given, *widest))
    if (empty := np.flatnonzero(ends[0] >= ends[1])).size:
        raise InputError(f"{definition.origin}: action_low and action_high leave actuator {empty[0]} no range")
    return ActionRange(ends[0], ends[1])
