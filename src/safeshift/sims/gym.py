"""Gymnasium environments as simulators, with the cost in `info` or in Safety-Gymnasium's six-value step."""

import copy
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from safeshift.core.errors import InputError, blamed
from safeshift.core.protocols import ActionRange, Controller, Simulator, Step
from safeshift.sims.supplied import Supplied, checked_step

SCORE_SIZE = 3
"""Reward, cost and termination."""
PROBES, PROBE_STEPS = 4, 25
SCORE_TOLERANCE = 0.05
"""A MuJoCo environment may score by body positions that lag its state by part of a step."""


class Result(NamedTuple):
    observation: np.ndarray
    score: list[float]
    truncated: bool


def stepped(env: Any, action: np.ndarray, needs_cost: bool) -> Result:
    result = env.step(action.astype(env.action_space.dtype))
    if len(result) not in (5, 6):
        raise InputError(f"the environment's step returned {len(result)} values; Gymnasium has 5, Safety-Gymnasium 6")
    observation, reward, *own_cost, terminated, truncated, info = result
    cost = own_cost[0] if own_cost else info.get("cost", None if needs_cost else 0)
    if cost is None:
        raise InputError(f"the environment's step gave no cost: its info has {list(info)} but not 'cost'")
    if np.size(cost) != 1 or isinstance(cost, dict):
        raise InputError("the environment's cost must be one number; several can be named in a task module")
    return Result(observation, [np.asarray(x, float).item() for x in (reward, cost, terminated)], truncated)


def simulator_of(
    make: Callable[[], Any], horizon: int, needs_cost: bool, needs_reward: bool = False
) -> SettableEnv | EpisodicEnv:
    env = make()
    if isinstance(env, gymnasium.vector.VectorEnv):
        raise InputError(
            "give one environment, not a vector of them, whose automatic resets can hide a last step's cost"
        )
    for name in ("observation_space", "action_space"):
        space = getattr(env, name, None)
        if not isinstance(space, gymnasium.spaces.Box) or len(space.shape) != 1:
            raise InputError(f"the environment's {name} must be a flat Box, not {space}")
    actions = ActionRange(env.action_space.low.astype(float), env.action_space.high.astype(float))
    observation = env.reset(seed=0)[0]
    if hasattr(env.unwrapped, "set_state") or _is_observed(env.unwrapped, observation):
        settable = SettableEnv(len(_state_of(env, observation)), actions, make, needs_cost)
        if settable.repeats_its_steps(needs_reward):
            return settable
    return EpisodicEnv(len(observation) + EpisodicEnv.EXTRA, actions, make, needs_cost, horizon)


def as_trained(simulator: Simulator, state_size: int, horizon: int) -> Simulator:
    """A run that was trained in whole episodes stays in them, even if its environment's state can now be set."""
    if isinstance(simulator, SettableEnv) and state_size == simulator.state_size + EpisodicEnv.EXTRA:
        return EpisodicEnv(state_size, simulator.actions, simulator.make, simulator.needs_cost, horizon)
    return simulator


def _is_observed(core: Any, observation: np.ndarray) -> bool:
    """Whether the attribute `state` is the observation, which is often rounded to single precision."""
    state = np.asarray(getattr(core, "state", None))
    return state.dtype.kind in "fiu" and np.array_equal(state.astype(np.float32), np.asarray(observation, np.float32))


def _is_mujoco(core: Any) -> bool:
    return hasattr(core, "set_state") and hasattr(getattr(core, "data", None), "qpos")


def copy_of(env: Any) -> Any:
    """Gymnasium copies a MuJoCo environment by building it anew, which would lose any edit to its model."""
    twin = copy.deepcopy(env)
    if _is_mujoco(core := getattr(env, "unwrapped", None)):
        vars(twin.unwrapped).update(
            copy.deepcopy({key: x for key, x in vars(core).items() if key != "mujoco_renderer"})
        )
    return twin


def _state_of(env: Any, observation: np.ndarray) -> np.ndarray:
    core = env.unwrapped
    if _is_mujoco(core):
        return np.r_[core.data.qpos, core.data.qvel, core.data.act]
    return np.array(core.get_state() if hasattr(core, "get_state") else observation, float)


def _set_state(env: Any, state: np.ndarray) -> None:
    core = env.unwrapped
    if _is_mujoco(core):
        qpos, qvel, core.data.act[:] = np.split(state, [core.model.nq, core.model.nq + core.model.nv])
        core.data.qacc_warmstart[:] = 0
        core.set_state(qpos, qvel)
    elif hasattr(core, "set_state"):
        core.set_state(state.copy())
    else:
        core.state = state.copy()


@dataclass(frozen=True, eq=False)
class SettableEnv(Supplied):
    make: Callable[[], Any]
    needs_cost: bool
    _scores: dict[bytes, np.ndarray] = field(default_factory=dict)

    @blamed("the environment's reset")
    def start(self, rng: np.random.Generator, count: int) -> np.ndarray:
        seeds = rng.integers(2**31, size=count).tolist()
        return np.array([_state_of(self._env, self._env.reset(seed=seed)[0]) for seed in seeds])

    @blamed("the environment's step")
    def step(self, state: np.ndarray, action: np.ndarray) -> Step:
        env, next_state, scores = self._env, np.empty(state.shape), np.empty((len(state), SCORE_SIZE))
        key = state.tobytes() + action.tobytes()
        # Any noise in the environment must not depend on earlier calls.
        env.unwrapped.np_random = noise = np.random.default_rng(zlib.crc32(key))
        for row in range(len(state)):
            _set_state(env, state[row])
            observation, scores[row], truncated = stepped(env, action[row], self.needs_cost)
            next_state[row] = _state_of(env, observation)
            if scores[row, 2] or truncated:
                env.unwrapped.np_random = np.random.default_rng(0)
                env.reset()
                env.unwrapped.np_random = noise
        self._scores.clear()
        self._scores[key] = scores
        return checked_step(state, next_state)

    def scores(self, state: np.ndarray, action: np.ndarray, next_state: np.ndarray) -> np.ndarray:
        """Those of the environment's own step from each state, wherever another simulator's went."""
        if (key := state.tobytes() + action.tobytes()) not in self._scores:
            self.step(state, action)
        return self._scores[key]

    @property
    def period(self) -> float | None:
        return self._env.unwrapped.dt if _is_mujoco(self._env.unwrapped) else None

    def repeats_its_steps(self, needs_reward: bool) -> bool:
        """Whether the state is all that a step and its score depend on. It may lack a goal that each reset draws."""
        env, rng, scores = self.make(), np.random.default_rng(0), []
        for seed in range(PROBES):
            state = _state_of(env, env.reset(seed=seed)[0])
            for _ in range(PROBE_STEPS):
                action = rng.uniform(self.actions.low.clip(-1e3), self.actions.high.clip(max=1e3))
                self._env.reset(seed=PROBES + seed)
                again = self.step(state[None], action[None]).next_state
                env.unwrapped.np_random = np.random.default_rng(zlib.crc32(state.tobytes() + action.tobytes()))
                observation, score, truncated = stepped(env, action, self.needs_cost)
                scores.append([score, self.scores(state[None], action[None], again)[0]])
                if not np.allclose(again[0], state := _state_of(env, observation), rtol=1e-4, atol=1e-5):
                    return False
                if score[2] or truncated:
                    break
        own, repeated = np.swapaxes(scores, 0, 1)[..., [needs_reward, self.needs_cost, True]]
        return not (np.abs(repeated - own).sum(axis=0) > SCORE_TOLERANCE * np.abs(own).sum(axis=0)).any()

    @cached_property
    def _env(self) -> Any:
        env = self.make()
        env.reset(seed=0)
        return env


@dataclass(frozen=True, eq=False)
class EpisodicEnv(Supplied):
    """One that can only run on from a reset, so each running episode has an environment of its own.

    A state is the observation, and then the episode's seed, its clock and the last step's score.
    """

    EXTRA = 2 + SCORE_SIZE

    make: Callable[[], Any]
    needs_cost: bool
    horizon: int
    _running: dict[float, Any] = field(default_factory=dict)
    _idle: list[Any] = field(default_factory=list)

    @property
    def observation_size(self) -> int:
        return self.state_size - self.EXTRA

    @blamed("the environment's reset")
    def start(self, rng: np.random.Generator, count: int) -> np.ndarray:
        env = self._spare()
        self._idle.append(env)
        seeds = rng.integers(2**52, size=count).tolist()
        return np.array([np.r_[env.reset(seed=seed)[0], seed, np.zeros(1 + SCORE_SIZE)] for seed in seeds])

    @blamed("the environment's step")
    def step(self, state: np.ndarray, action: np.ndarray) -> Step:
        next_state, episodes = np.empty(state.shape), state[:, self.observation_size :][:, :2].tolist()
        going_on = {seed for seed, clock in episodes if clock}
        self._idle.extend(self._running.pop(seed) for seed in self._running.keys() - going_on)
        for row, (seed, clock) in enumerate(episodes):
            if not clock:
                self._running[seed] = self._spare()
                self._running[seed].reset(seed=int(seed))
            observation, score, truncated = stepped(self._running[seed], action[row], self.needs_cost)
            if truncated and not score[2] and clock + 1 < self.horizon:
                raise InputError(
                    f"the environment ends its episodes after {clock + 1:.0f} steps, but horizon is {self.horizon}"
                )
            next_state[row] = np.concatenate([observation, [seed, clock + 1], score])
        diverged = checked_step(*(x[:, : self.observation_size] for x in (state, next_state))).diverged
        return Step(np.where(diverged[:, None], state, next_state), diverged)

    def scores(self, state: np.ndarray, action: np.ndarray, next_state: np.ndarray) -> np.ndarray:
        return next_state[:, -SCORE_SIZE:]

    def _spare(self) -> Any:
        return self._idle.pop() if self._idle else self.make()


@dataclass(frozen=True)
class Observing:
    """A controller that is shown only the observation in an `EpisodicEnv`'s state."""

    controller: Controller

    def act(self, state: np.ndarray) -> np.ndarray:
        return self.controller.act(state[..., : -EpisodicEnv.EXTRA])
