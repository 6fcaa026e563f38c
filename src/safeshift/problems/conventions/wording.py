"""A form of logs as lines of problem.toml, and what it means for whoever runs the controller."""

import json
import re
from typing import Any

from safeshift.data.frames import BASE_VELOCITIES
from safeshift.data.logs import LogFormat

MODEL_CONVENTIONS = (
    "Inputs and actions are in the model's order, units and signs, whatever the logs' were. An action is the "
    "actuator's command itself, to be sent with no scale or offset. In a MuJoCo model's state, a floating base's "
    "linear velocity is in the world's frame and its angular velocity in the body's; quaternions are w, x, y, z."
)


def differing_lines(stated: LogFormat, wanted: LogFormat) -> str:
    """Each table's heading, and under it the keys that `wanted` sets otherwise."""
    lines = []
    for (table, old), new in zip(_tables(stated).items(), _tables(wanted).values(), strict=True):
        if changed := [f"{_key(key)} = {_value(key, value)}" for key, value in new.items() if value != old.get(key)]:
            lines += [f"[{table}]", *changed]
    return "\n".join(f"    {line}" for line in lines)


def interface_notes(form: LogFormat) -> list[str]:
    """Where `act` and the export differ from the logs' columns: they keep the model's conventions."""
    notes = [
        f"The controller takes the {each.kind} velocity in the {each.native}'s frame, though the logs have it in the "
        f"{each.other}'s: rotate it on the robot."
        for each in BASE_VELOCITIES
        if getattr(form, each.key) == each.other
    ]
    scale, offset = form.action_scale or [1.0], form.action_offset or [0.0]
    if set(scale) != {1} or any(offset):
        notes.append(
            "The controller gives the actuators' commands themselves, unlike the logs: send them as they are, with no "
            f"scale or offset. Log a trial's action as (command - {_numbers(offset)}) / {_numbers(scale)}."
        )
    if factors := {
        name: x for name, x in form.scale.items() if x != 1 and name.lower() != str(form.columns.time).lower()
    }:
        notes.append(
            "The controller takes readings and gives actions in the model's units and signs, which are these factors "
            f"times the logs': {', '.join(f'{name} {factor:g}' for name, factor in factors.items())}."
        )
    return notes


def _tables(form: LogFormat) -> dict[str, dict[str, Any]]:
    keys = form.model_dump(exclude_none=True)
    return {"logs": keys, "logs.columns": keys.pop("columns"), "logs.scale": keys.pop("scale")}


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else json.dumps(key, ensure_ascii=False)


def _value(key: str, value: Any) -> str:
    return _numbers(value) if key in ("action_scale", "action_offset") else json.dumps(value, ensure_ascii=False)


def _numbers(values: list[float]) -> str:
    return json.dumps(values[0] if len(values) == 1 else values)
