"""What training settles of a task from its model and logs: commands, noise, ramps, and the controller's observer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from safeshift.control.observation import Onboard
from safeshift.core.commands import Command
from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.limits import Threshold
from safeshift.core.signals import Signals, split
from safeshift.core.task import Task
from safeshift.core.views import PLAIN
from safeshift.data.scoring import scored, with_needs
from safeshift.models.sensor_noise import reading_noise
from safeshift.problems.observing import observer_for
from safeshift.problems.rows import Rows
from safeshift.problems.samples import logged_sample, wandered

RAMP_SPREADS = 0.5
"""A limit's pressure sets in this many standard deviations of its value before the threshold."""
COMMANDED_RAMP_SPREADS = 0.25
"""A high multiplier keeps a controller a whole ramp from its threshold, which at the tightest is much of its room."""


@dataclass(frozen=True, eq=False)
class Wiring:
    commands: tuple[Command, ...] = ()
    observer: Onboard | None = None
    noise: Signals = field(default_factory=dict)
    ramps: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __call__(self, task: Task) -> Task:
        limits = tuple(
            replace(limit, ramp=self.ramps[limit.name]) if self._has_ramp(limit) else limit for limit in task.limits
        )
        task = replace(task, limits=limits, commands=self.commands, noise=self.noise)
        return task if self.observer is None else replace(task, observer=self.observer, policy_view=PLAIN)

    def _has_ramp(self, limit: object) -> bool:
        """A task with other rules than those of training may have other limits, and nothing learns from those."""
        return isinstance(limit, Threshold) and limit.name in self.ramps


def wiring_for(
    task: Task,
    rows: Rows,
    logs: Episodes | None,
    reads: Sequence[str],
    rng: np.random.Generator,
    observer: Onboard | None = None,
) -> Wiring:
    """With no `reads`, the controller reads the state. `logs` are of rows. An earlier round's `observer` is kept."""
    if not (task.needs or reads or any(isinstance(limit, Threshold) for limit in task.limits)):
        return Wiring()
    simulated = wandered(task, rows, reads, rng)
    logged = None if logs is None else logged_sample(task, rows, logs, reads, rng)
    if reads and observer is None:
        observer = observer_for(task, rows, reads, simulated, logged, logs, rng)
    ramps = {}
    for limit in task.limits:
        if isinstance(limit, Threshold):
            spreads = [limit.value(simulated).std(axis=0)]
            if logged is not None and rows.can_call(limit.function):
                spreads.append(limit.value(logged).std(axis=0))
            share = COMMANDED_RAMP_SPREADS if limit.commands else RAMP_SPREADS
            ramps[limit.name] = share * np.where(spreads[-1] > 1e-9, spreads[-1], np.maximum(spreads[0], 1e-9))
    noise = task.noise or ({} if logs is None else _noise(task, rows, logs, reads))
    return Wiring(task.commands, observer, noise, ramps)


def _noise(task: Task, rows: Rows, logs: Episodes, reads: Sequence[str]) -> dict[str, np.ndarray]:
    wanted = dict.fromkeys([*reads, *(name for limit in task.limits for name in limit.needs)])
    sizes = {name: rows.instruments.sizes[name] for name in wanted if name in rows.instruments.sizes}
    sizes = dict(rows.sensors) | {name: size for name, size in sizes.items() if name in rows.measured}
    signals = rows.signals(sizes, logs.steps.state, logs.steps.action)
    noise = split(reading_noise(np.hstack([signals[name] for name in sizes]), logs), sizes)
    return {name: noise[name].copy() for name in wanted if name in noise}


def learnable(logs: Episodes, task: Task, rows: Rows, rng: np.random.Generator) -> Episodes:
    """Episodes of rows as methods take them: with states, the pressure on each limit, and the observations."""
    steps, observer = with_needs(logs, task), task.observer
    pressure = None
    if any(isinstance(limit, Threshold) for limit in task.limits):
        pressure = scored(steps, rows.task(task.with_margins()), keep_pressure=True).pressure
    state, next_state = rows.states_along(*steps[:3])
    own = Transitions(state, steps.action, next_state, *steps[3:8], pressure)
    if rows.logged_signals:
        width = len(rows.entries)
        own = own._replace(readings=steps.state[:, :width], next_readings=steps.next_state[:, :width])
    if not isinstance(observer, Onboard):
        return Episodes(own)
    # Any value will do for a command that the logged controller did not have.
    drawn = {each.name: np.repeat(each.draw(rng, len(logs)), logs.lengths, axis=0) for each in task.commands}
    names, follows = (*observer.sensors, *observer.critic_reads), logs.clocks > 0
    earlier_action = np.where(follows[:, None], np.roll(steps.action, 1, axis=0), steps.action)
    now = drawn | rows.signals(names, steps.state, earlier_action, state)
    then = drawn | rows.signals(names, steps.next_state, steps.action, next_state)
    seen = observer.replayed(now, steps.action, follows)
    next_seen = observer.observe(then, observer.remember(seen, steps.action))
    observed, next_observed = (
        observer.with_privileged(*x).astype(np.float32) for x in ((seen, now), (next_seen, then))
    )
    return Episodes(own._replace(observed=observed, next_observed=next_observed))
