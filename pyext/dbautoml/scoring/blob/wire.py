"""Just enough of protobuf's wire format to read ONNX arrays in place.

The onnx package would add 0.1 s and 8 MB to each Postgres connection's first prediction. It also
copies every array twice, which for a text encoder is 300 MB and a second more.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Field numbers, from onnx.proto.
_MODEL_GRAPH, _MODEL_METADATA, _MODEL_FUNCTION = 7, 14, 25
_GRAPH_NODE, _GRAPH_INITIALIZER = 1, 5
_NODE_OUTPUT, _NODE_OPERATOR, _NODE_ATTRIBUTE = 2, 4, 5
_ATTRIBUTE_TENSOR, _ATTRIBUTE_GRAPH, _ATTRIBUTE_INTS, _ATTRIBUTE_STRINGS = 5, 6, 8, 9
_TENSOR_DIMS, _TENSOR_TYPE, _TENSOR_NAME, _TENSOR_BYTES = 1, 2, 8, 9
_KEY, _VALUE = 1, 2  # The name of an attribute or a function is also field 1.

_DTYPES = {1: "<f4", 2: "u1", 7: "<i8", 11: "<f8"}
_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5


def metadata(blob: bytes) -> dict[str, str]:
    entries = _every(memoryview(blob), _MODEL_METADATA)
    return {_text(entry, _KEY): _text(entry, _VALUE) for entry in entries}


def sections(blob: bytes) -> list[memoryview]:
    """The model's own bytes, then each field appended to them. The first of those is a graph."""
    model, graphs, cuts, start = memoryview(blob), 0, [0], 0
    for number, _, end in _fields(model):
        graphs += number == _MODEL_GRAPH
        cuts += [start] if graphs > 1 else []
        start = end
    return [model[start:end] for start, end in pairwise([*cuts, len(model)])]


class Contents:
    """The arrays of a serialised model, by name."""

    def __init__(self, blob: bytes) -> None:
        model = memoryview(blob)
        graphs = list(_every(model, _MODEL_GRAPH))
        tensors = (tensor for graph in graphs for tensor in _every(graph, _GRAPH_INITIALIZER))
        self._functions = {_text(f, _KEY): f for f in _every(model, _MODEL_FUNCTION)}
        self._tensors = {_text(t, _TENSOR_NAME): t for t in tensors}
        self._nodes = dict(named for graph in graphs for named in _named_nodes(graph))

    def function(self, name: str) -> bytes:
        return bytes(self._functions[name])

    def tensor(self, name: str) -> NDArray[Any]:
        return _array(self._tensors[name])

    def node(self, output: str) -> "Node":
        return Node(self._nodes[output])


class Node:
    """The attributes of one node."""

    def __init__(self, message: memoryview) -> None:
        self._attributes = {_text(a, _KEY): a for a in _every(message, _NODE_ATTRIBUTE)}

    def tensor(self, name: str) -> NDArray[Any]:
        return _array(_first(self._attributes[name], _ATTRIBUTE_TENSOR))

    def strings(self, name: str) -> tuple[str, ...]:
        return tuple(str(s, "utf-8") for s in _every(self._attributes[name], _ATTRIBUTE_STRINGS))

    def integers(self, name: str) -> NDArray[np.int32]:
        # Between the attribute's name and its three bytes of type, each integer has its own tag.
        octets = np.frombuffer(self._attributes[name][2 + len(name) : -3], np.uint8)
        if (octets[::2] == _ATTRIBUTE_INTS << 3).all() and (octets < 0x80).all():
            return octets[1::2].astype(np.int32)
        ends = np.flatnonzero(octets < 0x80)
        tags, lasts = ends[::2], ends[1::2]
        lengths = (lasts - tags).astype(np.int8)
        if (octets[tags] != _ATTRIBUTE_INTS << 3).any() or lengths.max() > 4:
            raise ValueError(f"an index in {name} is out of range")
        numbers = np.zeros(len(tags), np.int32)
        for place in range(lengths.max()):
            digits = (octets[place + 1 :].take(tags, mode="clip") & 0x7F) * (lengths > place)
            numbers |= digits.astype(np.int32) << 7 * place
        return numbers


def _named_nodes(graph: memoryview, nested: bool = True) -> Iterator[tuple[str, memoryview]]:
    """Each node by its output, with those in the body of a Scan."""
    for node in _every(graph, _GRAPH_NODE):
        fields = {number: value for number, value, _ in _fields(node)}
        yield str(fields[_NODE_OUTPUT], "utf-8"), node
        if nested and fields[_NODE_OPERATOR] == b"Scan":
            body = _first(_first(node, _NODE_ATTRIBUTE), _ATTRIBUTE_GRAPH)
            yield from _named_nodes(body, nested=False)


def _array(tensor: memoryview) -> NDArray[Any]:
    dtype = _DTYPES[_first(tensor, _TENSOR_TYPE)]
    shape = tuple(_every(tensor, _TENSOR_DIMS))
    array = np.frombuffer(_first(tensor, _TENSOR_BYTES), dtype).reshape(shape)
    # The copy is aligned, and lets the blob's other bytes go. An encoder is too large to double.
    return array if dtype == "<f4" else array.copy()


def _text(message: memoryview, number: int) -> str:
    return str(_first(message, number), "utf-8")


def _first(message: memoryview, number: int) -> Any:
    for value in _every(message, number):
        return value
    raise ValueError("a part of it is missing")


def _every(message: memoryview, number: int) -> Iterator[Any]:
    """Each value of one field: an integer, or a view of its bytes."""
    return (value for field, value, _ in _fields(message) if field == number)


def _fields(message: memoryview) -> Iterator[tuple[int, Any, int]]:
    """Each field's number, its value, and where it ends."""
    position, end = 0, len(message)
    while position < end:
        tag, position = _varint(message, position)
        kind = tag & 7
        value: int | memoryview
        if kind == _VARINT:
            value, position = _varint(message, position)
        elif kind in (_SIZED, _FIXED32, _FIXED64):
            size = 4 if kind == _FIXED32 else 8
            if kind == _SIZED:
                size, position = _varint(message, position)
            value, position = message[position : position + size], position + size
        else:
            raise ValueError("it is not an ONNX file")
        if position > end:
            raise ValueError("it is truncated")
        yield tag >> 3, value, position


def _varint(message: memoryview, position: int) -> tuple[int, int]:
    if position < len(message) and (octet := message[position]) < 0x80:
        return octet, position + 1
    value = shift = 0
    while position < len(message) and shift < 70:
        octet = message[position]
        position += 1
        value |= (octet & 0x7F) << shift
        if octet < 0x80:
            return value, position
        shift += 7
    raise ValueError("it is truncated")
