"""Inspects the blob on stdin, and writes to stdout why it is refused, if it is."""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from dbautoml.errors import AutoMLError, InvalidModel
from dbautoml.scoring import model as m
from dbautoml.scoring.blob import read_blob, read_manifest, subgraph, write_blob
from dbautoml.scoring.native.kernels.tiles import TILE
from dbautoml.scoring.structure import bodies, dense_size, encoded_readers
from dbautoml.scoring.text.encoding import Tokenizer

_OPERATORS = (
    subgraph.OPERATORS
    | {
        "ArgMax",
        "Expand",
        "Floor",
        "Greater",
        "IsInf",
        "IsNaN",
        "Pad",
        "Scan",
        "Shape",
        "Sign",
        "TopK",
    }
    | {"LogSoftmax", "Transpose", "Where", "ai.onnx.ml.LabelEncoder", "ai.onnx.ml.TreeEnsemble"}
    | {"Compress", "Equal", "Flatten", "Or", "StringConcat", "Unique", "com.microsoft.Tokenizer"}
    | {"CumSum", "Gelu", "LayerNormalization", "Range", "Split"}
)
_SPARE_BYTES = 2 * 2**30
_BYTES_PER_BLOB_BYTE = 40


def inspect(blob: bytes) -> None:
    """Raises InvalidModel unless the graph is the one that we would write for a sound model."""
    proto = parse(blob)
    nodes = [*_all_nodes(proto.graph.node), *(n for f in proto.functions for n in f.node)]
    _refuse_external_data([*proto.graph.initializer, *(a.t for n in nodes for a in n.attribute)])
    read_manifest(blob)
    _refuse_foreign_operators(nodes)
    model = read_blob(blob)
    ours = parse(write_blob(model))
    for part in ("graph", "functions", "opset_import"):
        if getattr(proto, part) != getattr(ours, part):
            raise InvalidModel("The blob's graph is not the one that dbautoml writes for its model")
    for body in bodies(model):
        if isinstance(body, m.Subgraph):
            _try_subgraph(body, model.manifest.width)
    for reader in encoded_readers(model):
        _try_tokenizer(reader)


def parse(blob: bytes) -> onnx.ModelProto:
    try:
        return onnx.load_model_from_string(blob)
    except DecodeError:
        raise InvalidModel("The blob is truncated, or is not an ONNX file") from None


def _all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from _all_nodes(attribute.g.node)


def _refuse_external_data(tensors: Iterable[onnx.TensorProto]) -> None:
    if any(t.external_data or t.data_location == onnx.TensorProto.EXTERNAL for t in tensors):
        raise InvalidModel("The blob refers to external data, and a model must be self-contained")


def _refuse_foreign_operators(nodes: Iterable[onnx.NodeProto]) -> None:
    for node in nodes:
        name = f"{node.domain}.{node.op_type}".removeprefix(".")
        if name not in _OPERATORS and node.domain != subgraph.DOMAIN:
            raise subgraph.foreign(name)


def _try_subgraph(body: m.Subgraph, width: int) -> None:
    """These alone are run by onnxruntime when we score, on a tile of rows at most."""
    from dbautoml.scoring.runtime import open_session

    try:
        session = open_session(body.graph)
        for rows in (1, TILE):
            inputs = {session.get_inputs()[0].name: np.zeros((rows, dense_size(body.inputs)))}
            if session.run(None, inputs)[0].shape != (rows, width):
                raise ValueError("its output has the wrong shape")
    except Exception as error:  # onnxruntime's errors share no other base.
        raise InvalidModel(f"An estimator in the blob does not run: {error}") from error


def _try_tokenizer(reader: m.Encoded) -> None:
    tokenize = Tokenizer(reader.encoder.tokenizer, reader.tokens)
    tokens = tokenize("A word, or 字. " * reader.tokens)
    if max(tokenize.size - 1, *tokens) >= len(reader.encoder.words) or len(tokens) > reader.tokens:
        raise InvalidModel("The blob's tokenizer does not fit its encoder")


def _limit_memory(more_bytes: int) -> None:
    if sys.platform == "linux":
        import resource

        used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (used + more_bytes, hard))


def main(inspect: Callable[[bytes], None]) -> None:
    blob = sys.stdin.buffer.read()
    _limit_memory(_SPARE_BYTES + _BYTES_PER_BLOB_BYTE * len(blob))
    try:
        inspect(blob)
    except AutoMLError as error:
        sys.stdout.buffer.write(str(error).encode(errors="replace"))


if __name__ == "__main__":
    main(inspect)
