"""The verdict from logs of real trials."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
from filelock import FileLock

from safeshift.api.problems import ProblemName
from safeshift.api.rules import under_rules
from safeshift.api.runs import with_simulator
from safeshift.control.controller import Deployed, policy_of
from safeshift.core.errors import InputError
from safeshift.core.hidden import visible
from safeshift.core.layout import Layout
from safeshift.core.rollout import run_episodes
from safeshift.core.seeds import generator
from safeshift.core.signals import WHOLE_STATE
from safeshift.data import datasets
from safeshift.data.files import Patterns
from safeshift.data.logs import LogFormat
from safeshift.data.recordings import Reader, Recording, scored_recordings
from safeshift.data.trial_files import find_trials
from safeshift.methods.controllers import PolicyController
from safeshift.problems.assembly import Assembled
from safeshift.runs.account import entry
from safeshift.runs.directory import Run
from safeshift.runs.measurements import Which, is_writable
from safeshift.runs.results import Evaluation
from safeshift.runs.trials.assessment import Given, assess_campaign
from safeshift.runs.trials.background import Background
from safeshift.runs.trials.dead_sensors import never_alive
from safeshift.runs.writer import LOCK
from safeshift.sims.gym import EpisodicEnv

STARTS, SIMULATED_EPISODES = 200, 4


def assess(
    run: str | Path | Run,
    *,
    logs: Patterns = (),
    trust_logs: bool = False,
    problem: ProblemName | None = None,
    restart: str | None = None,
) -> Evaluation:
    """The verdict from logs of the controller's trials on the real system, and from those that the run has kept.

    `met` needs the logged actions to be the controller's, and copies of a trial count once, unless `trust_logs`.
    `problem` has the rules to judge by; if they are not those of training, the result is kept apart. `restart` is
    the reason, such as a repair, to leave the earlier trials and their verdict behind.
    """
    run, assembled, rules = Run.open(run), None, None
    if restart is not None and not restart.strip():
        raise InputError("give the reason for the restart, such as what was repaired")
    if restart is not None and not is_writable(run.path):
        raise InputError(f"{run.path} cannot be written, so it cannot keep a restart")
    if run.record.kind != "adapted":
        assembled, rules = under_rules(run.path, run.record, problem)
        run = with_simulator(run, assembled)
    elif problem is not None:
        raise InputError(f"{run.path} was adapted, so its trials bring their own costs; leave out the problem")
    background = _of_adapted(run) if assembled is None else _of_trained(run, assembled)
    given = _read(logs, run, assembled, background)
    controllers: dict[Which, Deployed] = {"trained": run.controller}
    if run.extras.get("distilled") is not None:
        controllers["distilled"] = run.distilled
    with FileLock(run.path / LOCK) if is_writable(run.path) else nullcontext():
        return assess_campaign(run, controllers, background, rules, given, trust_logs, restart)


def _of_adapted(run: Run) -> Background:
    if (terms := run.extras.get("terms")) is None:
        raise InputError(f"{run.path} does not record its horizon; adapt again to assess it")
    controller = run.controller
    assert isinstance(controller, PolicyController)
    layout = run.record.layout or Layout.plain(controller.state_size, controller.actions.size)
    return Background(terms, layout, controller.actions)


def _of_trained(run: Run, assembled: Assembled) -> Background:
    task, simulator, logs = assembled.wired_task, assembled.simulator, assembled.recorded
    # Trials hold every command, though the logs of training need not.
    rows = replace(assembled.rows, commands={each.name: each.size for each in task.commands})
    own, rng = assembled.own, generator("inspection", 0)
    if missing := [name for name in task.observer.reads if name not in (*rows.known, WHOLE_STATE)]:
        raise InputError(f"the controller reads {missing[0]!r}, which the trials must hold; name it in [logs.columns]")
    period = rows.layout.period or (None if own is None else own.logged_period)
    known = Background(task.terms, rows.layout, simulator.actions, logs=logs, period=period, rows=rows)
    # An environment scores only its own steps, so what the user's functions leave out must be in the files.
    if own is not None and not {"reward", *task.terms.names} <= set(own.functions):
        return known
    ruled = task if own is None or "terminated" in own.functions else replace(task, terminated=None)
    measured = rows.measures(ruled)
    # An end that only the model sees would fail a sound trial, and hide the rest of it.
    scoring = rows.task(ruled if measured.ends else replace(ruled, terminated=None))
    known = replace(known, task=scoring, measured=measured)
    if isinstance(simulator, EpisodicEnv):
        return known
    if logs is not None and task.needs:
        known = replace(known, never_alive=never_alive(task, assembled.rows, logs, generator("inspection", 0)))
    logged_starts = [] if assembled.starts is None else [assembled.starts]
    sensed = replace(rows, commands={})
    model = sensed.model(simulator if (estimate := run.extras.get("estimate")) is None else estimate.simulator)
    if model is None:
        return replace(
            known, sound=logs.steps if logs else None, starts=next((x[:, known.sensors] for x in logged_starts), None)
        )
    starts = np.vstack([task.start(rng, STARTS), *map(assembled.rows.states, logged_starts)])
    if logs is None:
        steps = run_episodes(task, simulator, policy_of(run.controller).act, starts[:SIMULATED_EPISODES]).steps
        sound = steps._replace(state=sensed.of(steps.state, steps.action), next_state=sensed.of(*steps[2:0:-1]))
    return replace(
        known,
        model=lambda state, action: model.step(state, action).next_state,
        sound=logs.steps if logs else sound,
        starts=starts[:, visible(simulator)],
        winding=tuple(index for index in assembled.layout.free_hinges if own is None or index not in own.wrapped),
    )


def _read(patterns: Patterns, run: Run, assembled: Assembled | None, known: Background) -> Given:
    own = None if assembled is None else assembled.own
    form = LogFormat() if own is None else own.spec.logs
    found = find_trials(patterns, form.names(known.layout) if known.task else ["action", "cost"])
    if assembled is None or known.task is None:
        recordings, notes = _read_scored(found.logs, known), list[str]()
    else:
        # Only a simulator that can be set can say whether a jump was a reset.
        simulator = None if known.model is None or known.rows is None else known.rows.model(assembled.simulator)
        name = run.record.task if own is None else None
        reader = Reader(known.layout, assembled.limits, simulator, form, name, known.period, known.terms.horizon)
        recordings, notes = reader.read(found.logs)
    recordings += [Recording.of_no_rows(x, len(known.layout.names), known.actions.size) for x in found.empty]
    account = [
        *entry("scored", "file", "were read", [1] * len(read := found.logs + found.empty), list(map(str, read))),
        *entry("left out", "file", "were not a log of trials", [1] * len(found.others), list(map(str, found.others))),
    ]
    return Given(recordings, account, notes)


def _read_scored(files: Sequence[Path], known: Background) -> list[Recording]:
    parts = {file: datasets.read(file) for file in files}
    for file, part in parts.items():
        datasets.require_costs_within(file, part, known.terms.max_step_cost)
        sizes = {
            "observations": (part.steps.state, known.layout.names),
            "actions": (part.steps.action, known.layout.actuators),
        }
        for key, (given, names) in sizes.items():
            if given.shape[1] != len(names):
                raise InputError(
                    f"{file}: {key!r} has {given.shape[1]} columns, but the controller's have {len(names)}"
                )
    return [recording for file, part in parts.items() for recording in scored_recordings(file, part)]
