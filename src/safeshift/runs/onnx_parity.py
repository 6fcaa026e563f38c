"""How far an exported controller's actions are from the original's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import onnxruntime

from safeshift.control.controller import OnboardController
from safeshift.methods.controllers import PolicyController
from safeshift.runs.onnx_graph import ACTION, MEMORY, NEXT_MEMORY, STATE, Exportable

RANDOM_ROWS = 100


def differences(model: onnx.ModelProto, controller: Exportable, extras: Mapping[str, Any]) -> np.ndarray:
    """The largest for each actuator: on inputs that were logged or visited, and on random ones."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    if isinstance(controller, PolicyController):
        return _on_states(session, controller, [extras[key] for key in ("logged", "visited") if key in extras])
    return _over_steps(session, controller, extras.get("readings", {}))


def _on_states(session: onnxruntime.InferenceSession, controller: PolicyController, usual: list[Any]) -> np.ndarray:
    random = np.random.default_rng(0).standard_normal((RANDOM_ROWS, controller.state_size))
    states = np.vstack([random, *usual], dtype=np.float32)
    return np.abs(session.run([ACTION], {STATE: states})[0] - controller.act(states)).max(axis=0)


def _over_steps(
    session: onnxruntime.InferenceSession, controller: OnboardController, usual: Mapping[str, np.ndarray]
) -> np.ndarray:
    """Each keeps its own memory, until that is full and has been used. Every row of `usual` begins a sequence."""
    rng = np.random.default_rng(0)
    rows = {
        name: np.vstack([rng.standard_normal((RANDOM_ROWS, size)), *([usual[name]] if usual else [])], dtype=np.float32)
        for name, size in controller.inputs.items()
    }
    memory = controller.initial(len(next(iter(rows.values()))))
    exported_memory, found = memory.astype(np.float32), []
    for step in range(controller.observer.history + 2):
        readings = {name: np.roll(values, -step, axis=0) for name, values in rows.items()}
        action, memory = controller.step({name: values.astype(float) for name, values in readings.items()}, memory)
        exported, exported_memory = session.run([ACTION, NEXT_MEMORY], {**readings, MEMORY: exported_memory})
        found.append(np.abs(exported - action))
    return np.max(found, axis=(0, 1))
