"""A controller as an ONNX graph, from the raw state to the physical action."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from safeshift.core.views import View
from safeshift.methods.controllers import PolicyController
from safeshift.models.coverage import Coverage
from safeshift.nets.mlp import MLP
from safeshift.nets.policy import SquashedGaussian
from safeshift.nets.scaling import CLIP, Scaler

OPSET, IR_VERSION = 17, 8
"""Old enough for the runtimes that robots ship with."""


class _Graph:
    def __init__(self, precision: type) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._precision = precision
        self._state = self("Cast", "state", to=helper.np_dtype_to_tensor_dtype(np.dtype(precision)))

    def __call__(self, operator: str, *inputs: Any, name: str | None = None, **attributes: Any) -> str:
        """An input is the name of a value, or a constant."""
        name = name or f"{operator.lower()}_{len(self.nodes)}"
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.int64 if array.dtype.kind == "i" else self._precision)
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def seen(self, view: View, columns: np.ndarray) -> str:
        def entries(indices: Any) -> str:
            return self("Gather", self._state, indices, axis=1)

        parts = [self._state]
        if view.angles:
            parts += [self(function, entries(view.angles)) for function in ("Sin", "Cos")]
        if view.quaternions:
            parts.append(self("Mul", *map(entries, view.factors)))
        return self("Gather", self("Concat", *parts, axis=1) if parts[1:] else self._state, columns, axis=1)

    def scaled(self, seen: str, scaler: Scaler) -> str:
        return self("Clip", self("Div", self("Sub", seen, scaler.mean), scaler.scale), -CLIP, CLIP)

    def network(self, x: str, net: MLP, outputs: int) -> str:
        for weight, bias in zip(net.weights[:-1], net.biases[:-1], strict=True):
            x = self("Gemm", x, weight, bias)
            x = self("Mul", x, self("Sigmoid", x)) if net.activation == "silu" else self(net.activation.title(), x)
        return self("Gemm", x, net.weights[-1][:, :outputs], net.biases[-1][:outputs])

    def novelty(self, coverage: Coverage) -> str:
        seen, landmarks = self.seen(coverage.scaler.view, coverage.scaler.columns), coverage.landmarks
        outward = self("Div", self("Abs", self("Sub", seen, coverage.middle)), coverage.reach)
        x = self.scaled(seen, coverage.scaler)
        squares = self("Gemm", x, -2 * landmarks.T, np.sum(landmarks**2, axis=1))
        least = self("Add", self("ReduceMin", squares, axes=[1]), self("ReduceSumSquare", x, axes=[1]))
        distance = self("Div", self("Sqrt", self("Abs", least)), coverage.radius)
        return self("ReduceMax", self("Concat", outward, distance, axis=1), axes=[1], keepdims=0)


def model_of(controller: PolicyController, coverage: Coverage | None, precision: type) -> onnx.ModelProto:
    """Its input and outputs are in single precision, whatever it computes in."""
    graph, scaler, actions = _Graph(precision), controller.scaler, controller.actions
    unit = graph.network(
        graph.scaled(graph.seen(scaler.view, scaler.columns), scaler), controller.policy.net, actions.size
    )
    if isinstance(controller.policy, SquashedGaussian):
        unit = graph("Tanh", unit)
    action = graph("Add", graph("Mul", unit, (actions.high - actions.low) / 2), (actions.high + actions.low) / 2)
    graph("Cast", graph("Min", graph("Max", action, actions.low), actions.high), to=TensorProto.FLOAT, name="action")
    shapes: dict[str, list[str | int]] = {"action": ["batch", actions.size]}
    if coverage is not None:
        graph("Cast", graph.novelty(coverage), to=TensorProto.FLOAT, name="novelty")
        shapes["novelty"] = ["batch"]
    state = helper.make_tensor_value_info("state", TensorProto.FLOAT, ["batch", controller.state_size])
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]
    whole = helper.make_graph(graph.nodes, "controller", [state], outputs, graph.constants)
    model = helper.make_model(
        whole, producer_name="safeshift", opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION
    )
    onnx.checker.check_model(model, full_check=True)
    return model
