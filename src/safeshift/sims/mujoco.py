"""A simulator on MuJoCo's native batch stepper."""

import copy
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from safeshift.core.cores import usable_cores
from safeshift.core.delay import PROMPT, applied
from safeshift.core.errors import InputError
from safeshift.core.hidden import at_start
from safeshift.core.protocols import ActionRange, Step
from safeshift.sims.actuation import Actuation, DrivenJoints
from safeshift.sims.hidden import HIDDEN, PHYSICS, Past, columns_of, hides_state
from safeshift.sims.model_files import compiled
from safeshift.sims.signals import Source, sources_of

BATCH_ROWS = 256
ACTUATION = "actuation."


@contextmanager
def _quiet() -> Iterator[None]:
    """MuJoCo would print each blow-up, and log it to a file in the user's working directory."""
    usual, silent = mujoco.MjLogConfig.get(), mujoco.MjLogConfig.get()
    silent.logto_console = silent.logto_file = False
    silent.set()
    try:
        yield
    finally:
        usual.set()


@dataclass(frozen=True, eq=False)
class Assets:
    """The bytes of the files that a model includes, by their paths from it."""

    files: Mapping[str, np.ndarray]


class Additions(NamedTuple):
    """What a model must be compiled with, before its fields can take some values."""

    moved_centres: bool = False
    couplings: tuple[tuple[str, str, float], ...] = ()
    """A fixed tendon for each: two joints, and the first one's coefficient. They come after the model's own."""

    def apply(self, spec: mujoco.MjSpec) -> None:
        if self.moved_centres:
            for body in spec.bodies[1:]:
                body.simple = False
        for first, second, sign in self.couplings:
            tendon = spec.add_tendon(name=f"{second} {'plus' if sign > 0 else 'less'} {first}")
            tendon.wrap_joint(first, sign)
            tendon.wrap_joint(second, 1)
            tendon.limited, tendon.stiffness, tendon.damping = False, 0 * tendon.stiffness, 0 * tendon.damping
            tendon.armature = tendon.frictionloss = 0


@lru_cache(maxsize=8)
def _compile(mjcf: str, assets: Assets | None, additions: Additions) -> mujoco.MjModel:
    try:
        files = {name: content.tobytes() for name, content in assets.files.items()} if assets else {}
        return compiled(mjcf, files, additions.apply if any(additions) else None)
    except (ValueError, OSError) as error:
        raise InputError(f"MuJoCo cannot compile the model: {' '.join(str(error).split())}") from error


@dataclass(frozen=True)
class Drive:
    """How a command in [-1, 1] turns into an actuator's control, where MJCF has no way to say it."""

    exponent: float = 1.0
    dead_zone: float = 0.0

    def __call__(self, command: np.ndarray) -> np.ndarray:
        size = np.maximum(np.abs(command) - self.dead_zone, 0) / (1 - self.dead_zone)
        return np.sign(command) * size**self.exponent


@dataclass(frozen=True, eq=False)
class MujocoSimulator:
    """An MJCF model whose state is qpos, qvel, act, and then whatever it hides. Not for several threads at once."""

    mjcf: str
    """The model's XML text."""
    substeps: int
    """Physics steps per control period."""
    overrides: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Values that replace fields of the compiled model, by name: `body_mass`, `opt.gravity`."""
    drive: Drive | None = None
    assets: Assets | None = None
    limits: ActionRange | None = None
    """In place of the actuators' control ranges."""
    act_is_logged: bool = True
    """If not, it counts among the hidden entries, which are replayed and never corrected."""
    carries_hidden: bool = True
    """Not in runs that were stored before it could."""
    actuation: Actuation | None = None
    couplings: tuple[tuple[str, str, float], ...] = ()

    @property
    def additions(self) -> Additions:
        return Additions("body_ipos" in self.overrides, self.couplings)

    @cached_property
    def model(self) -> mujoco.MjModel:
        model = copy.copy(_compile(self.mjcf, self.assets, self.additions))
        for name, value in self.overrides.items():
            if np.ndim(attrgetter(name)(model)):
                attrgetter(name)(model)[:] = value
            else:
                setattr(model.opt, name.removeprefix("opt."), value.item())
        mujoco.mj_setConst(model, mujoco.MjData(model))
        return model

    def value(self, field: str) -> np.ndarray:
        """Of the model, or of `actuation` by a name such as `actuation.delay`."""
        if field.startswith(ACTUATION):
            return getattr(self.actuation or Actuation.ideal(self.model.nu), field.removeprefix(ACTUATION))
        return attrgetter(field)(self.model)

    def overriding(self, values: Mapping[str, np.ndarray]) -> MujocoSimulator:
        own = {name.removeprefix(ACTUATION): value for name, value in values.items() if name.startswith(ACTUATION)}
        actuation = replace(self.actuation or Actuation.ideal(self.model.nu), **own) if own else self.actuation
        fields = {name: value for name, value in values.items() if not name.startswith(ACTUATION)}
        return replace(self, overrides={**self.overrides, **fields}, actuation=actuation)

    @property
    def state_size(self) -> int:
        return len(self._columns)

    @property
    def hidden_size(self) -> int:
        model = self.model
        return self.state_size - model.nq - model.nv - (model.na if self.act_is_logged else 0)

    @property
    def velocities(self) -> slice:
        """Where qvel lies in a state."""
        return slice(self.model.nq, self.model.nq + self.model.nv)

    @property
    def control_period(self) -> float:
        return self.model.opt.timestep * self.substeps

    @cached_property
    def actions(self) -> ActionRange:
        return self.limits or ActionRange(*self.model.actuator_ctrlrange.T.copy())

    @cached_property
    def lag_weights(self) -> np.ndarray:
        return PROMPT if self.actuation is None else self._substep_weights.mean(axis=0)

    @cached_property
    def driven_joints(self) -> DrivenJoints:
        return DrivenJoints.of(self.model)

    @cached_property
    def sources(self) -> dict[str, Source]:
        return sources_of(self.model)

    def read(
        self, names: Collection[str], state: np.ndarray, action: np.ndarray, force: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """A `state` that has only the physics is at an episode's start."""
        sources, state = {name: self.sources[name] for name in names}, at_start(self, state)
        fields = {"state": state}
        if stage := max((source.stage for source in sources.values()), default=0):
            batch = self._batch if any(source.needs_contacts for source in sources.values()) else self._free_batch
            outputs = {source.field: batch.bind(source.field) for source in sources.values() if source.stage}
            fields |= {name: np.empty((len(state), output.shape[1])) for name, output in outputs.items()}
            control = self._controls(state, action, at_end=True)[:, -1]
            for first in range(0, len(state), BATCH_ROWS):
                rows = slice(first, first + BATCH_ROWS)
                count = self._load(batch, state[rows], control[rows], 0.0 if force is None else force[rows])
                with _quiet(), suppress(SimulationError):  # the step from such a state diverges
                    batch.forward(np.arange(count), stage)
                for name, output in outputs.items():
                    fields[name][rows] = np.nan_to_num(output[:count], posinf=0, neginf=0)
        return {name: fields[source.field][:, source.entries] for name, source in sources.items()}

    def step(self, state: np.ndarray, action: np.ndarray, force: np.ndarray | None = None) -> Step:
        """`force` (batch, nv) acts on the degrees of freedom throughout the period."""
        action = self._controls(state, action)
        next_state, diverged = np.empty(state.shape), np.empty(len(state), bool)
        for first in range(0, len(state), BATCH_ROWS):
            rows = slice(first, first + BATCH_ROWS)
            next_state[rows], diverged[rows] = self._step_rows(
                state[rows], action[rows], 0.0 if force is None else force[rows]
            )
        next_state[diverged] = state[diverged]
        return Step(next_state, diverged)

    def _controls(self, state: np.ndarray, action: np.ndarray, at_end: bool = False) -> np.ndarray:
        """(rows, substeps or 1, actuators). `at_end`, only that of the last substep, which led to `state`."""
        if self.actuation is None:
            control = applied(self, action)[:, None]
        else:
            weights = self._substep_weights[-1:] if at_end else self._substep_weights
            control = action[:, None] if action.ndim == 2 else weights @ action[:, : weights.shape[1]]
            times = self.model.opt.timestep * np.arange(len(weights))
            control = self.actuation.delivered(self.driven_joints, state, control, times)
        if self.drive is None:
            return control
        before = state[:, None]
        return self.actions.to_physical(before, self.drive(self.actions.to_unit(before, control)))

    @cached_property
    def _substep_weights(self) -> np.ndarray:
        assert self.actuation is not None
        return self.actuation.weights(self.control_period, self.substeps)

    def _load(self, batch: Batch, state: np.ndarray, action: np.ndarray, force: np.ndarray | float) -> int:
        rows = len(state)
        # The rest of MuJoCo's state, such as the solver's warm start, would carry over between calls.
        batch.state[:rows] = self._blank_row
        batch.state[:rows, self._columns] = state
        batch.bind("ctrl")[:rows] = action
        batch.bind("qfrc_applied")[:rows] = force
        if self.hides_state:
            self._past.guard(batch, rows)
            with _quiet():
                self._past.fill(batch, rows)
        batch.warning[:rows] = 0
        return rows

    def _step_rows(self, state: np.ndarray, controls: np.ndarray, force: np.ndarray | float) -> Step:
        batch, rows = self._batch, self._load(self._batch, state, controls[:, 0], force)
        diverged = np.zeros(rows, bool)
        try:
            with _quiet():
                if controls.shape[1] == 1:
                    batch.step(np.arange(rows), nstep=self.substeps)
                else:
                    batch.rollout(self.substeps, controls, record=(), ids=np.arange(rows))
        except SimulationError as error:
            diverged[error.ids] = True
        next_state = batch.state[:rows].take(self._columns, axis=1)
        # MuJoCo answers a blow-up by resetting the state, which only its warning counters reveal.
        # It looks before each substep, so the state after the last one is ours to check.
        diverged |= batch.warning[:rows, :, 1].any(axis=1)
        diverged |= ~(np.abs(next_state) < mujoco.mjMAXVAL).all(axis=1)
        return Step(next_state, diverged)

    @cached_property
    def _batch(self) -> Batch:
        return Batch(self.model, BATCH_ROWS, usable_cores())

    @cached_property
    def _free_batch(self) -> Batch:
        """Without the contacts and the solver, which take most of the time and change few signals."""
        model = copy.copy(self.model)
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
        return Batch(model, BATCH_ROWS, usable_cores())

    @cached_property
    def hides_state(self) -> bool:
        with _quiet():
            return self.carries_hidden and hides_state(self.model)

    @cached_property
    def _past(self) -> Past:
        return Past(self.model, BATCH_ROWS)

    @cached_property
    def _columns(self) -> np.ndarray:
        """Where a state lies in a row of the batch."""
        return columns_of(self.model, PHYSICS + HIDDEN if self.hides_state else PHYSICS)

    @cached_property
    def _blank_row(self) -> np.ndarray:
        """It is first asked for before any row is loaded."""
        return self._batch.state[0].copy()
