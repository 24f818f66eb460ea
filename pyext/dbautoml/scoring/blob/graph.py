"""Builds ONNX graphs from ordinary arithmetic."""

import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import (
    AttributeProto,
    FunctionProto,
    ModelProto,
    NodeProto,
    TensorProto,
    helper,
    numpy_helper,
)

OPSETS = {"": 21, "ai.onnx.ml": 5}
# The domain of onnxruntime's own operators. Only its Tokenizer is used.
MICROSOFT = "com.microsoft"
IR_VERSION = 10
DOUBLE, INT64 = TensorProto.DOUBLE, TensorProto.INT64

_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")
# A chunk's widest intermediate stays near this many numbers, so that it stays in cache.
_CHUNK_NUMBERS = 2**18


@dataclass(frozen=True)
class Tensor:
    """A named value in a graph."""

    graph: "Graph"
    name: str

    def apply(self, operator: str, *others: "Operand", **attributes: Any) -> "Tensor":
        return self.graph.apply(operator, self, *others, **attributes)

    def __add__(self, other: "Operand") -> "Tensor":
        return self.apply("Add", other)

    def __sub__(self, other: "Operand") -> "Tensor":
        return self.apply("Sub", other)

    def __mul__(self, other: "Operand") -> "Tensor":
        return self.apply("Mul", other)

    def __truediv__(self, other: "Operand") -> "Tensor":
        return self.apply("Div", other)

    def __matmul__(self, other: "Operand") -> "Tensor":
        return self.apply("MatMul", other)

    def cast(self, element_type: int) -> "Tensor":
        return self.apply("Cast", to=element_type)

    def clip(self, low: float, high: float) -> "Tensor":
        return self.apply("Clip", np.array(float(low)), np.array(float(high)))

    def reshape(self, *shape: int) -> "Tensor":
        return self.apply("Reshape", np.array(shape))

    def sum(self, axis: int, keep: bool = True) -> "Tensor":
        return self.apply("ReduceSum", np.array([axis]), keepdims=int(keep))

    def slice(self, start: int, stop: int, axis: int) -> "Tensor":
        return self.apply("Slice", np.array([start]), np.array([stop]), np.array([axis]))


Operand = Tensor | float | NDArray[Any]


class Graph:
    """Nodes in order. Equal constants and equal nodes are written once."""

    def __init__(self, prefix: str) -> None:
        self.nodes: list[NodeProto] = []
        self.initializers: list[TensorProto] = []
        self.functions: list[FunctionProto] = []
        self._prefix = prefix
        self._names = (f"{prefix}{number}" for number in itertools.count())
        self._shared: dict[str, NDArray[Any]] = {}
        self._constants: dict[object, Tensor] = {}
        self._results: dict[object, Tensor] = {}

    def fresh(self) -> Tensor:
        return Tensor(self, next(self._names))

    def constant(self, value: ArrayLike) -> Tensor:
        array = np.asarray(value)
        content = (
            tuple(array) if array.dtype == object else hashlib.sha256(array.tobytes()).digest()
        )
        key = (array.dtype.str, array.shape, content)
        if key not in self._constants:
            self._constants[key] = self.fresh()
            self.initializers.append(numpy_helper.from_array(array, self._constants[key].name))
        return self._constants[key]

    def shared(self, array: NDArray[Any]) -> Tensor:
        """A constant that other models may have too, and so is named after its content."""
        digest = hashlib.sha256(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array).data)
        name = self._prefix + digest.hexdigest()[:32]
        self._shared[name] = array
        return Tensor(self, name)

    def appendices(self) -> Iterator[bytes]:
        """The shared constants. Protobuf merges each into the model that it is appended to."""
        for name, array in self._shared.items():
            appendix = ModelProto()
            appendix.graph.initializer.append(numpy_helper.from_array(array, name))
            yield appendix.SerializeToString()

    def apply(self, operator: str, *operands: Operand, **attributes: Any) -> Tensor:
        """A node with one output."""
        inputs = tuple(self._tensor(operand) for operand in operands)
        if operator in _ML_OPERATORS:
            return self.add(operator, inputs, [self.fresh()], "ai.onnx.ml", **attributes)
        key = (operator, inputs, repr(attributes))
        if key not in self._results:
            self._results[key] = self.add(operator, inputs, [self.fresh()], **attributes)
        return self._results[key]

    def add(
        self,
        operator: str,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        domain: str | None = None,
        **attributes: Any,
    ) -> Tensor:
        """A node with the given outputs. Returns the first."""
        names = [[tensor.name for tensor in tensors] for tensors in (inputs, outputs)]
        node = helper.make_node(operator, names[0], names[1], domain=domain)
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                # make_attribute would check the type of each of a million items.
                node.attribute.add(name=name, type=AttributeProto.INTS, ints=value.tolist())
            else:
                node.attribute.append(helper.make_attribute(name, value))
        self.nodes.append(node)
        return outputs[0]

    def concat(self, tensors: Sequence[Tensor]) -> Tensor:
        return tensors[0] if len(tensors) == 1 else self.apply("Concat", *tensors, axis=1)

    def in_chunks(
        self, rows: Tensor, compute: Callable[[Tensor], Tensor], numbers_per_row: int, width: int
    ) -> Tensor:
        """`compute(rows)` a few rows at a time, where a million at once would exhaust memory."""
        most = np.array([np.clip(_CHUNK_NUMBERS // numbers_per_row, 64, 4096)], np.int64)
        zero, one = np.array([0]), np.array([1])
        count = rows.apply("Shape", end=1)
        last = count.apply("Max", one) - one
        chunks = last / most + one
        size = last / chunks + one
        # Scan takes chunks of one size. The added rows are zeros, which are valid codes too.
        pads = self.apply("Concat", zero, zero, chunks * size - count, zero, axis=0)
        shape = self.apply("Concat", chunks, size, np.array([-1]), axis=0)
        stacked = rows.apply("Pad", pads).apply("Reshape", shape)
        return (
            self.scan(stacked, DOUBLE, compute).reshape(-1, width).apply("Slice", zero, count, zero)
        )

    def scan(self, items: Tensor, item_type: int, compute: Callable[[Tensor], Tensor]) -> Tensor:
        """The doubles that `compute` gives for each item along the first axis, stacked."""
        outer = self.nodes, self._results
        self.nodes, self._results = [], {}
        item = self.fresh()
        inputs = [helper.make_tensor_value_info(item.name, item_type, None)]
        outputs = [helper.make_tensor_value_info(compute(item).name, DOUBLE, None)]
        body = helper.make_graph(self.nodes, "chunk", inputs, outputs)
        self.nodes, self._results = outer
        return self.add("Scan", [items], [self.fresh()], body=body, num_scan_inputs=1)

    def _tensor(self, operand: Operand) -> Tensor:
        if isinstance(operand, Tensor):
            return operand
        # onnxruntime folds a true scalar into a neighbouring MatMul, in single precision.
        return self.constant(operand if isinstance(operand, np.ndarray) else [[float(operand)]])
