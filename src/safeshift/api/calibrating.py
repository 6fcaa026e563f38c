"""A model file that moves as the logged robot does."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from safeshift.api.problems import ProblemName, Source
from safeshift.core.episodes import FEWEST_WHOLE, Episodes
from safeshift.core.errors import InputError, require_unused
from safeshift.core.journal import Journal
from safeshift.core.seeds import generator
from safeshift.core.settings import override
from safeshift.core.writing import drafted
from safeshift.data.files import Patterns
from safeshift.identify.identification import Identification
from safeshift.identify.open_loop import Replays
from safeshift.identify.replay import Measurements
from safeshift.runs.calibration import MODEL, PARAMETERS, REPORT, Calibrated
from safeshift.runs.machine import computing_on
from safeshift.runs.report.calibration import calibration_page
from safeshift.runs.training import OnProgress, Progress
from safeshift.sims.mjcf_file import read_mjcf
from safeshift.sims.mjcf_writer import write_mjcf
from safeshift.sims.mujoco import MujocoSimulator

NOT_IN_MJCF = ("dead band", "torque-speed loss", "actuator lag")
"""So the other parameters stand in for these, as far as they can."""
NEGLIGIBLE = 0.01
"""Of the motion within a window."""
HELD_OUT_PARTS = 5
"""One of so many is held out, unless the user names files."""


@computing_on()
def calibrate(
    problem: ProblemName,
    *,
    out: str | Path,
    logs: Patterns = (),
    held_out: Patterns = (),
    gap: Mapping[str, float] | None = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    on_progress: OnProgress | None = None,
) -> Calibrated:
    """Fit a problem's MJCF model to its logs, and write it into the new directory `out`. It needs no task.

    Beside robot.xml go parameters.json and report.html. Errors are measured on the files `held_out`, which are then
    left out of the logs, or else on a fifth of the logs.
    """
    out, source = Path(out), Source.of(problem, gap, needs_task=False)
    identification = override(Identification(members=1), settings or {})
    require_unused(out)
    if source.definition is not None:
        _require_mjcf(source.definition.origin, source.definition.spec.simulator.mjcf is not None)
    files, apart = source.files_and_held_out(logs, held_out)
    assembled = source.assembled(files, "calibrate").to_learn_from()
    posed, given = assembled.problem, assembled.simulator
    _require_mjcf(f"the task {source.name!r}", isinstance(given, MujocoSimulator))
    assert isinstance(given, MujocoSimulator) and posed.logs is not None
    fitting, unseen = (posed.logs, source.assembled(apart, "calibrate").problem.logs) if apart else _split(posed.logs)
    assert unseen is not None

    journal = Journal(on_progress and (lambda stage, _: on_progress(Progress(stage, 0))))
    posed, rng = replace(posed, logs=fitting), generator("training", seed)
    physical = identification.physical(posed, rng, journal, NOT_IN_MJCF)
    fitted, posterior = physical.fitted, identification.corrected(physical, posed, rng, journal)
    assert fitted is not None
    delay = fitted.simulator.value("actuation.delay").item()
    with drafted(out) as folder:
        write_mjcf(fitted.simulator, folder / MODEL, delay)
        exported = replace(read_mjcf(folder / MODEL, given.control_period), act_is_logged=given.act_is_logged)
        simulators = {"simulator": given, "grounded": posterior.simulator, "exported": exported}
        replays = Replays.of(simulators, unseen, Measurements.of(given, posed.sensors))
        result = Calibrated(
            name=source.name,
            files={"model": str(out / MODEL), "parameters": str(out / PARAMETERS), "report": str(out / REPORT)},
            position_rmse=replays.position_rmse,
            window_seconds=replays.window_seconds,
            held_out_transitions=replays.steps,
            joints=[{"name": name, **replays.rmse(entry)} for entry, name in enumerate(replays.names)],
            delay_seconds=delay,
            parameters=fitted.table,
            advice=physical.advice,
            decisions=assembled.notes + posterior.decisions,
            warnings=_warnings(replays),
        )
        (folder / PARAMETERS).write_text(result.parameters_text(), encoding="utf-8")
        (folder / REPORT).write_text(calibration_page(result, replays), encoding="utf-8")
    return result


def _require_mjcf(origin: str, has_one: bool) -> None:
    if not has_one:
        raise InputError(f"calibrate needs an MJCF model, which {origin} does not have; `check` measures any simulator")


def _split(logs: Episodes) -> tuple[Episodes, Episodes]:
    """Whole episodes are held out, or if those are too few to spare, the end of each, which is still unbroken."""
    if len(logs) >= FEWEST_WHOLE:
        held = np.arange(len(logs)) % HELD_OUT_PARTS == 0
        return logs.select(~held), logs.select(held)
    held = logs.clocks >= np.repeat(logs.lengths - np.maximum(logs.lengths // HELD_OUT_PARTS, 1), logs.lengths)
    steps = logs.steps._replace(truncated=logs.steps.truncated | (~held & np.roll(held, -1)))
    return Episodes(steps.select(~held)), Episodes(steps.select(held))


def _warnings(replays: Replays) -> list[str]:
    errors, still = replays.rmse(), float(np.sqrt(np.nanmean((replays.measured - replays.measured[:, :1]) ** 2)))
    doubts = {
        "replays the held-out logs worse than your file does. Keep yours, or log motion more like theirs": (
            errors["exported"] > errors["simulator"] + NEGLIGIBLE * still
        ),
        "misses over half of the held-out motion. Check the columns' order, signs and units": (
            errors["exported"] > still / 2 > 0
        ),
    }
    return [f"{MODEL} {doubt}." for doubt, holds in doubts.items() if holds]
