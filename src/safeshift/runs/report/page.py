"""Gathering what the page shows. Only stored figures are used, so no user's code runs."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from safeshift.control.controller import policy_of
from safeshift.core.errors import InputError, read_text
from safeshift.core.terms import COST
from safeshift.methods.controllers import InverseController
from safeshift.runs import wording
from safeshift.runs.directory import METRICS, Run
from safeshift.runs.measurements import measurements_of, restarts_of, standing
from safeshift.runs.meta import MetaRun
from safeshift.runs.report import charts
from safeshift.runs.report.templates import TEMPLATES


def page_of(run: Run | MetaRun, video: str | None = None) -> str:
    evidence, measurements = run.record.evidence or {}, measurements_of(run.path)
    # Parts of the cost by where they were seen. Each measurement has its own.
    parts = {
        f"{each.command} {number}": each.result.cost_parts
        for number, each in enumerate(measurements, 1)
        if (cost := each.result.limits.get(COST)) is None or cost.measured
    }
    labels = {"simulated": "simulated", "logged": "training logs"}
    parts |= {labels[key]: each for key, each in evidence.get("cost_parts", {}).items()}
    if not (one_cost := wording.is_one_cost(run.record.budgets)):
        # The limits have tables of their own, which tell an estimate from a measurement.
        parts = {key: {x: own[x] for x in own if x not in run.record.budgets} for key, own in parts.items()}
        parts = {key: own for key, own in parts.items() if own}
    return TEMPLATES.get_template("page.html").render(
        run=run,
        record=run.record,
        evidence=evidence,
        measurements=measurements,
        verdict=standing(run.path, "trained"),
        distilled_verdict=standing(run.path, "distilled"),
        restarts=restarts_of(run.path),
        one_cost=one_cost,
        wording=wording,
        parts=parts,
        part_names=list(dict.fromkeys(name for each in parts.values() for name in each)),
        charts={"embedding": _embedding_of(run)} if isinstance(run, MetaRun) else _charts_of(run, evidence),
        video=video,
        config=json.dumps(run.record.config, indent=2),
    )


def _embedding_of(run: MetaRun) -> str:
    return charts.task_embedding(dict(zip(run.model.tasks, run.model.samples, strict=True)), None)


def _charts_of(run: Run, evidence: dict[str, Any]) -> dict[str, str]:
    drawn, extras = {}, run.extras
    if rows := [row for row in _metrics(run.path / METRICS) if "steps" in row]:
        budgets = run.record.budgets
        drawn["learning"] = (
            charts.limit_curves(rows, budgets) if budgets else charts.learning_curves(rows, run.record.budget)
        )
    if "accuracy" in evidence:
        drawn["joints"] = charts.joint_errors(evidence["accuracy"]["joints"])
    if "visited" in extras:
        policy: Any = (
            run.controller.planner if isinstance(run.controller, InverseController) else policy_of(run.controller)
        )
        names = {"logged": "real logs", "visited": "this controller, simulated"}
        drawn["states"] = charts.state_map({names[key]: extras[key] for key in names if key in extras}, policy.scaler)
    if "contexts" in extras:
        drawn["embedding"] = charts.task_embedding(extras["contexts"], np.array(evidence["context"]))
    if course := evidence.get("adaptation"):
        drawn["course"] = charts.adaptation_course(course["trials"], course["adaptation_budget"])
    return drawn


def _metrics(file: Path) -> list[dict[str, Any]]:
    lines = read_text(file).splitlines()
    try:
        return list(map(json.loads, lines))
    except ValueError as error:
        raise InputError(f"{file} is damaged: {error}") from error
