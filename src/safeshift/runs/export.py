"""A run's controller as one ONNX file, checked against the original, with a description of its inputs."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from safeshift.core.errors import InputError
from safeshift.core.layout import Layout
from safeshift.core.writing import drafted
from safeshift.methods.controllers import PolicyController
from safeshift.runs.directory import Run
from safeshift.runs.measurements import Which, standing
from safeshift.runs.objections import objection_from_trials
from safeshift.runs.onnx_graph import model_of
from safeshift.runs.results import Evaluation

MODEL, DESCRIPTION = "controller.onnx", "controller.json"
SINGLE_DIFFERENCE = 2.5e-6
"""Single precision is faster, and is used if it is this close, which leaves room for states that were not tried."""
FAULTY_DIFFERENCE = 1e-3
"""As a share of half an actuator's range. Rounding to single precision stays far below it."""


@dataclass(frozen=True)
class Exported:
    file: Path
    controller: Which
    largest_difference: float
    """From the original's actions, in the actuators' units."""
    measurement: Evaluation | None
    """Of this very controller, on the real system."""
    simulated: dict[str, Any] | None
    objection: str | None


def which_is_exported(run: Run) -> Which:
    return "trained" if isinstance(run.controller, PolicyController) else "distilled"


def export_run(run: Run, folder: Path, single_precision: bool) -> Exported:
    which = which_is_exported(run)
    controller = run.controller if which == "trained" else run.distilled
    assert isinstance(controller, PolicyController)
    for precision in (np.float32, np.float64):
        model = model_of(controller, run.coverage, precision)
        if (difference := _difference(model, controller, run)) <= SINGLE_DIFFERENCE or single_precision:
            break
    measurement = standing(run.path, which)
    result = None if measurement is None else measurement.result
    simulated = (run.record.evidence or {}).get("chosen" if which == "trained" else "distilled")
    objection = run.objection
    if simulated and not simulated["safe"]:
        objection = objection or "the distilled controller did not keep the budget without falling, even in simulation"
    if result is not None and result.verdict != "undecided":
        objection = None if result.verdict == "met" else f"on the real system, {result.reason}"
    elif result is not None:
        objection = objection_from_trials(result) or objection

    layout, actions = (
        run.record.layout or Layout.plain(controller.state_size, controller.actions.size),
        controller.actions,
    )
    outputs = {"action": "float32 (batch, actions), in the actuators' own units and within their limits"}
    if run.coverage is not None:
        outputs["novelty"] = "float32 (batch,); over 1, the state is outside what the logs cover"
    description = {
        "format_version": 1,
        "task": run.record.task,
        "method": run.record.method,
        "controller": which,
        "inputs": {"state": "float32 (batch, states), raw and finite; metres, radians and seconds for a MuJoCo model"},
        "outputs": outputs,
        "states": layout.names,
        "angles_that_may_wrap": [layout.names[entry] for entry in controller.scaler.view.angles],
        "actions": layout.actuators,
        "action_low": actions.low.tolist(),
        "action_high": actions.high.tolist(),
        "control_period": layout.period,
        "budget": run.record.budget,
        "computes_in": precision.__name__,
        "largest_difference": difference,
        "verdict": "undecided" if result is None else result.verdict,
        "measured": None if result is None else asdict(_without_places(result)),
        "simulated": simulated,
        "objection": objection,
    }
    text = json.dumps(description, indent=2, ensure_ascii=False)
    onnx.helper.set_model_props(model, {"safeshift": text})
    with drafted(folder) as draft:
        (draft / MODEL).write_bytes(model.SerializeToString())
        (draft / DESCRIPTION).write_text(f"{text}\n", encoding="utf-8")
    return Exported(folder / MODEL, which, difference, result, simulated, objection)


def _without_places(result: Evaluation) -> Evaluation:
    """An export travels, and the paths of the user's files should not."""
    account = tuple(replace(each, places=()) for each in result.account)
    rules = result.rules and replace(result.rules, name=Path(result.rules.name).name, notes=())
    return replace(result, account=account, notes=(), rules=rules)


def _difference(model: onnx.ModelProto, controller: PolicyController, run: Run) -> float:
    """On states that were logged or visited, and on random ones."""
    random = np.random.default_rng(0).standard_normal((100, controller.state_size))
    states = np.vstack([random, *(run.extras[key] for key in ("logged", "visited") if key in run.extras)]).astype(
        np.float32
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    difference = np.abs(session.run(["action"], {"state": states})[0] - controller.act(states)).max(axis=0)
    actions = controller.actions
    if not (difference <= FAULTY_DIFFERENCE * (actions.high - actions.low) / 2 + 1e-6 * np.abs(actions.high)).all():
        raise InputError(
            f"in ONNX, the actions of {run.path} would differ by {difference.max():.2g}, so nothing was written"
        )
    return float(difference.max())
