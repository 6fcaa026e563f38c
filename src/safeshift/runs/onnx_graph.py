"""A controller as an ONNX graph, from raw readings to the physical action. It is traced from the controller's code."""

import numpy as np
import onnx

from safeshift.control.controller import OnboardController
from safeshift.core.errors import InputError
from safeshift.methods.controllers import PolicyController
from safeshift.models.coverage import Coverage
from safeshift.runs.onnx_nodes import Graph
from safeshift.runs.onnx_tracing import Traced

STATE, MEMORY = "state", "memory"
ACTION, NEXT_MEMORY, NOVELTY = "action", "next_memory", "novelty"

Exportable = PolicyController | OnboardController


def model_of(controller: Exportable, coverage: Coverage | None, precision: type) -> onnx.ModelProto:
    """Its inputs and outputs are in single precision, whatever the action is computed in."""
    graph = Graph(inputs_of(controller), precision)
    given = {name: Traced.of(graph, name, size) for name, size in graph.inputs.items()}
    if isinstance(controller, OnboardController):
        outputs = dict(zip((ACTION, NEXT_MEMORY), controller.step(given, given[MEMORY]), strict=True))
        observation = controller.observer.observe(given, given[MEMORY])  # it shares the nodes of the step
    else:
        outputs, observation = {ACTION: controller.answer(given[STATE])}, given[STATE]
    for name, value in outputs.items():
        graph.output(name, value.computed(), ["batch", value.size])
    if coverage is not None:
        graph.precision = np.float32
        graph.output(NOVELTY, graph.node("Squeeze", coverage.answer(observation).computed(), [1]), ["batch"])
    return graph.model()


def inputs_of(controller: Exportable) -> dict[str, int]:
    if isinstance(controller, PolicyController):
        return {STATE: controller.state_size}
    for name in (MEMORY, ACTION, NEXT_MEMORY, NOVELTY):
        if name in controller.inputs:
            raise InputError(f"the export needs the name {name!r} for itself; rename that signal, and train again")
    return {**controller.inputs, MEMORY: controller.observer.memory_size}
