"""A symbolic array: code that is written against `__array_namespace__` writes an ONNX graph when it is given one.

A node costs about a microsecond whatever it does. So slices, joins, sums and products with constants are only noted,
as one affine map, and become a node or two when something else needs their result.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from safeshift.runs.onnx_nodes import Graph


@dataclass(frozen=True, eq=False)
class Traced:
    """(batch, size): `offset`, plus each value of the graph times its matrix. A reduction leaves a size of 1."""

    graph: Graph
    matrices: Mapping[str, np.ndarray]
    offset: np.ndarray

    __array_ufunc__ = None  # so that NumPy leaves `constant + traced` to this class

    @staticmethod
    def of(graph: Graph, name: str, size: int) -> Traced:
        return Traced(graph, {name: np.eye(size)}, np.zeros(size))

    def __array_namespace__(self) -> type[Namespace]:
        return Namespace

    @property
    def size(self) -> int:
        return len(self.offset)

    @property
    def shape(self) -> tuple[None, int]:
        return None, self.size

    def __matmul__(self, matrix: np.ndarray) -> Traced:
        products = {name: own @ matrix for name, own in self.matrices.items()}
        return Traced(self.graph, {name: x for name, x in products.items() if x.any()}, self.offset @ matrix)

    def __getitem__(self, index: tuple[Any, Any]) -> Traced:
        rows, columns = index
        assert rows in (..., slice(None)), "only the last axis can be indexed"
        return self @ np.eye(self.size)[:, columns]

    def take(self, indices: np.ndarray, axis: int) -> Traced:
        return self[:, indices]

    def __add__(self, other: Any) -> Traced:
        one, other = self._broadcast(other)
        names = {**one.matrices, **other.matrices}
        sums = {name: one.matrices.get(name, 0) + other.matrices.get(name, 0) for name in names}
        return Traced(self.graph, sums, one.offset + other.offset)

    def __mul__(self, other: Any) -> Traced:
        if isinstance(other, Traced) and self.matrices and other.matrices:
            return self.applied("Mul", other, size=max(self.size, other.size))
        one, other = self._broadcast(other)
        varying, constant = (other, one) if other.matrices else (one, other)
        return varying @ np.diag(constant.offset)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> Traced:
        return self + other * -1.0

    def __rsub__(self, other: Any) -> Traced:
        return self * -1.0 + other

    def __truediv__(self, constant: Any) -> Traced:
        return self * (1 / np.asarray(constant, float))

    def __gt__(self, threshold: float) -> Above:
        return Above(self, threshold)

    def astype(self, precision: type) -> Traced:
        """The graph has a precision of its own."""
        return self

    def clip(self, low: Any, high: Any) -> Traced:
        low, high = np.asarray(low, float), np.asarray(high, float)
        return self.applied("Max", low).applied("Min", high) if low.ndim else self.applied("Clip", low, high)

    def sum(self, axis: int) -> Traced:
        return self @ np.ones((self.size, 1))

    def min(self, axis: int) -> Traced:
        return self.applied("ReduceMin", size=1, axes=[1])

    def max(self, axis: int) -> Traced:
        return self.applied("ReduceMax", size=1, axes=[1])

    def applied(self, operator: str, *others: Any, size: int | None = None, **attributes: Any) -> Traced:
        if not self.size:
            return self
        # Older releases of onnxruntime would fuse these with a Gemm into a kernel that lacks double precision.
        first = self.computed(gemm=self.graph.precision is np.float32 or operator not in ("Tanh", "Relu"))
        rest = [each.computed() if isinstance(each, Traced) else each for each in others]
        return Traced.of(self.graph, self.graph.node(operator, first, *rest, **attributes), size or self.size)

    def computed(self, gemm: bool = True) -> str:
        """The name of a value of the graph that holds this array."""
        node, (first, size) = self.graph.node, next(iter(self.graph.inputs.items()))
        matrices = self.matrices or {first: np.zeros((size, self.size))}  # a constant too has a row for each
        source = node("Concat", *matrices, axis=1) if len(matrices) > 1 else next(iter(matrices))
        matrix = np.vstack(list(matrices.values()))
        picks = matrix.argmax(axis=0)
        if np.array_equal(matrix, np.eye(len(matrix))):
            return node("Add", source, self.offset) if self.offset.any() else source
        if np.array_equal(matrix, np.eye(len(matrix))[:, picks]) and not self.offset.any():
            return node("Gather", source, picks, axis=1)
        if gemm:
            return node("Gemm", source, matrix, self.offset)
        return node("Add", node("MatMul", source, matrix), self.offset)

    def _broadcast(self, other: Any) -> tuple[Traced, Traced]:
        if not isinstance(other, Traced):
            other = Traced(self.graph, {}, np.atleast_1d(np.asarray(other, float)))
        (size,) = np.broadcast_shapes(self.size, other.size)
        one, other = (x if x.size == size else x @ np.ones((1, size)) for x in (self, other))
        return one, other


class Above(NamedTuple):
    """A comparison that is not made yet, since a ReLU needs none."""

    value: Traced
    threshold: float


class Namespace:
    """The functions of NumPy that controllers use."""

    @staticmethod
    def concatenate(parts: Sequence[Traced], axis: int) -> Traced:
        sizes = [part.size for part in parts]
        places = np.split(np.eye(sum(sizes)), np.cumsum(sizes)[:-1])
        first, *others = (part @ place for part, place in zip(parts, places, strict=True))
        return sum(others, first)

    @staticmethod
    def where(condition: Above, chosen: Traced, other: Any) -> Traced:
        value, threshold = condition
        if value is chosen and threshold == 0 and other == 0:
            return chosen.applied("Relu")
        (chosen, other), graph = chosen._broadcast(other), chosen.graph
        above = graph.node("Greater", value.computed(), float(threshold))
        return Traced.of(graph, graph.node("Where", above, chosen.computed(), other.computed()), chosen.size)

    @staticmethod
    def maximum(one: Traced, other: Traced) -> Traced:
        return one.applied("Max", other, size=max(one.size, other.size))

    @staticmethod
    def cos(x: Traced) -> Traced:
        # Older releases of onnxruntime have no cosine in double precision.
        return x.applied("Cos") if x.graph.precision is np.float32 else (x + np.pi / 2).applied("Sin")

    @staticmethod
    def sin(x: Traced) -> Traced:
        return x.applied("Sin")

    @staticmethod
    def tanh(x: Traced) -> Traced:
        return x.applied("Tanh")

    @staticmethod
    def abs(x: Traced) -> Traced:
        return x.applied("Abs")

    @staticmethod
    def sqrt(x: Traced) -> Traced:
        return x.applied("Sqrt")
