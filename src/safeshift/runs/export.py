"""A run's controller as one ONNX file, checked against the original, with a description of its inputs."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from safeshift.control.controller import OnboardController
from safeshift.core.errors import InputError
from safeshift.core.layout import Layout
from safeshift.core.protocols import ActionRange
from safeshift.core.writing import drafted
from safeshift.data.logs import LogFormat
from safeshift.methods.controllers import PolicyController
from safeshift.problems.conventions.wording import MODEL_CONVENTIONS, interface_notes
from safeshift.runs.directory import Run, RunRecord
from safeshift.runs.measurements import Which, standing
from safeshift.runs.objections import objection_from_trials
from safeshift.runs.onnx_graph import ACTION, MEMORY, NEXT_MEMORY, NOVELTY, STATE, Exportable, inputs_of, model_of
from safeshift.runs.onnx_parity import differences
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
    inputs: dict[str, int]
    """The size of each input of the graph."""
    record: RunRecord

    @property
    def unlike_the_logs(self) -> list[str]:
        """What the robot's code must do otherwise than its logger did."""
        return conventions_of(self.record)["unlike_the_logs"]


def which_is_exported(run: Run) -> Which:
    return "trained" if isinstance(run.controller, Exportable) else "distilled"


def export_run(run: Run, folder: Path, single_precision: bool) -> Exported:
    which = which_is_exported(run)
    controller = run.controller if which == "trained" else run.distilled
    assert isinstance(controller, Exportable)
    model, precision, difference = _checked_model(run, controller, single_precision)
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

    actions = _actions_of(controller)
    layout = run.record.layout or Layout.plain(getattr(controller, "state_size", 0), actions.size)
    description = {
        "format_version": 2 if isinstance(controller, OnboardController) else 1,
        "task": run.record.task,
        "method": run.record.method,
        "controller": which,
        **_interface(controller, layout, run.coverage is not None),
        "actions": layout.actuators,
        "action_low": actions.low.tolist(),
        "action_high": actions.high.tolist(),
        "control_period": layout.period,
        "conventions": conventions_of(run.record),
        **_terms(run, controller),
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
    return Exported(folder / MODEL, which, difference, result, simulated, objection, inputs_of(controller), run.record)


def conventions_of(record: RunRecord) -> dict[str, Any]:
    form = LogFormat() if record.problem is None else record.problem.spec.logs
    return {
        "rule": MODEL_CONVENTIONS,
        "joints": record.layout.joints if record.layout else (),
        "unlike_the_logs": interface_notes(form),
        "logs": form.model_dump(exclude_defaults=True, exclude={"files", "columns", "confirmed"}),
    }


def _without_places(result: Evaluation) -> Evaluation:
    """An export travels, and the paths of the user's files should not."""
    account = tuple(replace(each, places=()) for each in result.account)
    rules = result.rules and replace(result.rules, name=Path(result.rules.name).name, notes=())
    return replace(result, account=account, notes=(), rules=rules)


def _checked_model(run: Run, controller: Exportable, single_precision: bool) -> tuple[onnx.ModelProto, type, float]:
    """With the precision that it computes in, and its largest difference from the original."""
    actions = _actions_of(controller)
    for precision in (np.float32, np.float64):
        model = model_of(controller, run.coverage, precision)
        difference = differences(model, controller, run.extras)
        if difference.max() <= SINGLE_DIFFERENCE or single_precision:
            break
    if not (difference <= FAULTY_DIFFERENCE * (actions.high - actions.low) / 2 + 1e-6 * np.abs(actions.high)).all():
        raise InputError(
            f"in ONNX, the actions of {run.path} would differ by {difference.max():.2g}, so nothing was written"
        )
    return model, precision, float(difference.max())


def _actions_of(controller: Exportable) -> ActionRange:
    return controller.observer.actions if isinstance(controller, OnboardController) else controller.actions


def _interface(controller: Exportable, layout: Layout, has_novelty: bool) -> dict[str, Any]:
    units = "raw and finite; metres, radians and seconds for a MuJoCo model"
    outputs = {ACTION: "float32 (batch, actions), in the actuators' own units and within their limits"}
    if isinstance(controller, PolicyController):
        if has_novelty:
            outputs[NOVELTY] = "float32 (batch,); over 1, the state is outside what the logs cover"
        return {
            "inputs": {STATE: f"float32 (batch, states), {units}"},
            "outputs": outputs,
            "states": layout.names,
            "angles_that_may_wrap": [layout.names[entry] for entry in controller.scaler.view.angles],
        }
    observer, memory = controller.observer, f"float32 (batch, {controller.observer.memory_size})"
    outputs[NEXT_MEMORY] = f"{memory}; the next step's {MEMORY}"
    if has_novelty:
        outputs[NOVELTY] = "float32 (batch,); over 1, the recent readings and commands are outside what the logs cover"
    return {
        "inputs": {
            **{name: f"float32 (batch, {size}), {units}" for name, size in controller.inputs.items()},
            MEMORY: f"{memory}; zeros at the start of an episode, and then the last step's {NEXT_MEMORY}",
        },
        "outputs": outputs,
        "sensors": {name: {"size": size} for name, size in observer.sensors.items()},
        "commands": {
            x.name: {"size": x.size, "low": x.low.tolist(), "high": x.high.tolist()} for x in controller.commands
        },
        "memory": {"size": observer.memory_size, "initial": 0.0},
    }


def _terms(run: Run, controller: Exportable) -> dict[str, Any]:
    """Version 1 has `budget`, and no other key unless that one does not say it all."""
    record = run.record
    terms = {"budgets": record.all_budgets, "reliability": record.reliability}
    if isinstance(controller, OnboardController):
        return terms
    return {"budget": record.budget} | (terms if record.budgets or record.reliability is not None else {})
