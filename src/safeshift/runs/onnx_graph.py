"""A controller as an ONNX graph, from the raw state to the physical action.

A node costs about a microsecond whatever it does, so an affine map is a single one where it can be.
"""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from safeshift.core.protocols import ActionRange
from safeshift.core.views import View
from safeshift.methods.controllers import PolicyController
from safeshift.models.coverage import Coverage
from safeshift.nets.mlp import Activation
from safeshift.nets.policy import SquashedGaussian
from safeshift.nets.scaling import CLIP

OPSET, IR_VERSION = 17, 8
"""Old enough for the runtimes that robots ship with."""


class _Graph:
    def __init__(self, state_size: int) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._state_size = state_size
        self._precision: type = np.float32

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

    def cast(self, x: str, precision: type, name: str | None = None) -> str:
        """Later constants take this precision too."""
        self._precision = precision
        return self("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(precision)), name=name)

    def lifted(self, state: str, view: View) -> str:
        def entries(indices: Any) -> str:
            return self("Gather", state, indices, axis=1)

        parts = [state]
        if view.angles:
            angles = entries(view.angles)
            # Older releases of onnxruntime have no cosine in double precision.
            parts += [self("Sin", angles), self("Sin", self("Add", angles, np.pi / 2))]
        if view.quaternions:
            parts.append(self("Mul", *map(entries, view.factors)))
        return self("Concat", *parts, axis=1) if parts[1:] else state

    def standardised(self, lifted: str, view: View, columns: np.ndarray, middle: np.ndarray, unit: np.ndarray) -> str:
        picks, unit = np.eye(len(view.lifted(np.zeros(self._state_size))))[:, columns], unit.astype(float)
        return self("Gemm", lifted, picks / unit, -middle / unit)

    def action(self, state: str, lifted: str, controller: PolicyController) -> str:
        scaler, net, actions = controller.scaler, controller.policy.net, controller.actions
        x = self("Clip", self.standardised(lifted, scaler.view, scaler.columns, scaler.mean, scaler.scale), -CLIP, CLIP)
        for weight, bias in zip(net.weights[:-1], net.biases[:-1], strict=True):
            x = self._layer(x, weight, bias, net.activation)
        weight, bias = net.weights[-1][:, : actions.size], net.biases[-1][: actions.size]
        if isinstance(controller.policy, SquashedGaussian):
            x, weight, bias = self._layer(x, weight, bias, "tanh"), np.eye(actions.size), 0
        given = actions if actions.servos is None else actions.servos.leads
        half = (given.high - given.low) / 2
        x = self._within(self("Gemm", x, weight * half, bias * half + given.low + half), given)
        return x if actions.servos is None else self._within(self("Gemm", state, actions.servos.anchors, x), actions)

    def _layer(self, x: str, weight: np.ndarray, bias: np.ndarray, activation: Activation) -> str:
        """Older releases of onnxruntime would fuse the usual forms into kernels that lack double precision."""
        single = self._precision is np.float32
        x = self("Gemm", x, weight, bias) if single else self("Add", self("MatMul", x, weight), bias)
        if activation != "silu":
            return self(activation.title(), x)
        if single:
            return self("Mul", x, self("Sigmoid", x))
        return self("Div", x, self("Add", self("Exp", self("Neg", x)), 1.0))

    def _within(self, x: str, actions: ActionRange) -> str:
        return self("Min", self("Max", x, actions.low), actions.high)

    def novelty(self, lifted: str, coverage: Coverage) -> None:
        scaler, radius = coverage.scaler, coverage.radius
        outward = self("Abs", self.standardised(lifted, scaler.view, scaler.columns, coverage.middle, coverage.reach))
        x = self.standardised(lifted, scaler.view, scaler.columns, scaler.mean, scaler.scale * radius)
        x, landmarks = self("Clip", x, -CLIP / radius, CLIP / radius), coverage.landmarks / radius
        squares = self("Gemm", x, -2 * landmarks.T, np.sum(landmarks**2, axis=1))
        least = self("Add", self("ReduceMin", squares, axes=[1]), self("ReduceSumSquare", x, axes=[1]))
        ratios = self("Concat", outward, self("Sqrt", self("Abs", least)), axis=1)
        self("ReduceMax", ratios, axes=[1], keepdims=0, name="novelty")


def model_of(controller: PolicyController, coverage: Coverage | None, precision: type) -> onnx.ModelProto:
    """Its input and outputs are in single precision, whatever the action is computed in."""
    graph = _Graph(controller.state_size)
    lifted = graph.lifted(precise := graph.cast("state", precision), controller.scaler.view)
    graph.cast(graph.action(precise, lifted, controller), np.float32, "action")
    shapes: dict[str, list[str | int]] = {"action": ["batch", controller.actions.size]}
    if coverage is not None:
        view = coverage.scaler.view
        shared = (view.angles or view.quaternions) and view == controller.scaler.view
        graph.novelty(graph.cast(lifted, np.float32) if shared else graph.lifted("state", view), coverage)
        shapes["novelty"] = ["batch"]
    state = helper.make_tensor_value_info("state", TensorProto.FLOAT, ["batch", controller.state_size])
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]
    whole = helper.make_graph(graph.nodes, "controller", [state], outputs, graph.constants)
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(whole, producer_name="safeshift", opset_imports=opsets, ir_version=IR_VERSION)
    onnx.checker.check_model(model, full_check=True)
    return model
