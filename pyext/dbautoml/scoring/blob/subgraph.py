"""A graph from skl2onnx lives in the blob as a local function."""

import onnx
from onnx import FunctionProto, helper

from dbautoml.errors import InvalidModel
from dbautoml.scoring.blob.graph import DOUBLE, IR_VERSION, OPSETS

DOMAIN = "dbautoml"

# Arithmetic only: nothing that loops, draws at random or makes a tensor of a given size.
OPERATORS = frozenset(
    {"Abs", "Add", "Cast", "Clip", "Concat", "Constant", "Div", "Exp", "Gather", "Gemm"}
    | {"Identity", "Log", "MatMul", "Max", "Min", "Mul", "Neg", "Pow", "Reciprocal"}
    | {"ReduceLogSumExp", "ReduceMax", "ReduceSum", "ReduceSumSquare", "Relu", "Reshape"}
    | {"Sigmoid", "Slice", "Softmax", "Sqrt", "Squeeze", "Sub", "Tanh", "Unsqueeze"}
)

_OPSET = [helper.make_opsetid("", OPSETS[""])]


def foreign(operator: str) -> InvalidModel:
    return InvalidModel(f'The model uses the operator "{operator}", which dbautoml does not run')


def model_as_function(serialised: bytes, name: str) -> FunctionProto:
    """The nodes that lead to the graph's first output, as a function of its input."""
    graph = onnx.load_model_from_string(serialised).graph
    nodes = [helper.make_node("Constant", [], [t.name], value=t) for t in graph.initializer]
    needed, kept = {graph.output[0].name}, []
    for node in reversed([*nodes, *graph.node]):
        if needed.isdisjoint(node.output):
            continue
        if node.domain or node.op_type not in OPERATORS:
            raise foreign(node.op_type)
        needed.update(node.input)
        kept.append(node)
    inputs, outputs = [graph.input[0].name], [graph.output[0].name]
    return helper.make_function(DOMAIN, name, inputs, outputs, kept[::-1], _OPSET)


def function_as_model(serialised: bytes) -> bytes:
    function = FunctionProto.FromString(serialised)
    inputs, outputs = (
        [helper.make_tensor_value_info(name, DOUBLE, [None, None]) for name in names]
        for names in (function.input, function.output)
    )
    graph = helper.make_graph(function.node, function.name, inputs, outputs)
    model = helper.make_model(graph, opset_imports=_OPSET, ir_version=IR_VERSION)
    return bytes(model.SerializeToString())
