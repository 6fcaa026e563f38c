"""The nodes and constants of an ONNX graph that is being written."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET, IR_VERSION = 17, 8
"""Old enough for the runtimes that robots ship with."""

Shape = list[str | int]


class Graph:
    """Its inputs and outputs are in single precision. What is asked for twice is computed once."""

    def __init__(self, inputs: Mapping[str, int], precision: type) -> None:
        self.inputs = inputs
        self.precision = precision
        """That of the nodes which are added next."""
        self._nodes: dict[object, onnx.NodeProto] = {}
        self._constants: dict[object, TensorProto] = {}
        self._types: dict[str, type] = dict.fromkeys(inputs, np.float32)
        self._outputs: dict[str, Shape] = {}

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """The name of its result. An input is the name of a value, or a constant."""
        names = [self._cast(x, self.precision) if isinstance(x, str) else self._constant(x) for x in inputs]
        return self._add(operator, names, np.bool if operator == "Greater" else self.precision, **attributes)

    def output(self, name: str, value: str, shape: Shape) -> None:
        self._outputs[name] = shape
        self._nodes[name] = helper.make_node("Cast", [value], [name], to=TensorProto.FLOAT)

    def model(self) -> onnx.ModelProto:
        given: dict[str, Shape] = {name: ["batch", size] for name, size in self.inputs.items()}
        inputs, outputs = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]
            for shapes in (given, self._outputs)
        )
        nodes, needed = list[onnx.NodeProto](), set(self._outputs)
        for node in reversed(self._nodes.values()):
            if node.output[0] in needed:
                nodes.insert(0, node)
                needed.update(node.input)
        constants = [each for each in self._constants.values() if each.name in needed]
        whole, opset = (
            helper.make_graph(nodes, "controller", inputs, outputs, constants),
            helper.make_opsetid("", OPSET),
        )
        model = helper.make_model(whole, producer_name="safeshift", opset_imports=[opset], ir_version=IR_VERSION)
        onnx.checker.check_model(model, full_check=True)
        return model

    def _add(self, operator: str, inputs: list[str], result: type, **attributes: Any) -> str:
        if (key := (operator, *inputs, repr(attributes))) not in self._nodes:
            name = f"{operator.lower()}.{len(self._nodes)}"  # no signal's name has a dot
            self._nodes[key], self._types[name] = helper.make_node(operator, inputs, [name], **attributes), result
        return self._nodes[key].output[0]

    def _cast(self, name: str, precision: type) -> str:
        if self._types[name] in (precision, np.bool):
            return name
        return self._add("Cast", [name], precision, to=helper.np_dtype_to_tensor_dtype(np.dtype(precision)))

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.int64 if array.dtype.kind == "i" else self.precision)
        if (key := (array.dtype, array.shape, array.tobytes())) not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, f"constant.{len(self._constants)}")
        return self._constants[key].name
