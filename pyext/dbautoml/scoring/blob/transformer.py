"""An encoder as ONNX nodes, for rows that have the same number of tokens and so need no mask."""

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto, helper

from dbautoml.scoring import model as m
from dbautoml.scoring.blob.graph import IR_VERSION, OPSETS, Graph, Tensor
from dbautoml.scoring.blob.layout import Layout


def encoder_graph(encoder: m.Encoder, pooled: Sequence[int]) -> bytes:
    """The encoder alone, from the words' own vectors to the pooled ones."""
    graph = Graph("/")
    vectors = _transform(encoder, pooled, Tensor(graph, "words"), Layout(graph))
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
        for name, shape in (("words", ["N", "T", encoder.words.shape[1]]), (vectors.name, None))
    )
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "encoder", inputs, outputs, graph.initializers),
        opset_imports=[helper.make_opsetid("", OPSETS[""])],
        ir_version=IR_VERSION,
    )
    return b"".join([proto.SerializeToString(), *graph.appendices()])


def write_encoder(
    encoder: m.Encoder, pooled: Sequence[int], tokens: Tensor, layout: Layout
) -> Tensor:
    """From (rows, tokens) numbers to (rows, len(pooled) * size) single floats."""
    words = layout.shared(encoder, "words").apply("Gather", tokens)
    return _transform(encoder, pooled, words, layout)


def _transform(encoder: m.Encoder, pooled: Sequence[int], words: Tensor, layout: Layout) -> Tensor:
    graph = layout.graph
    length = words.apply("Shape", start=1, end=2).apply("Squeeze")
    places = graph.apply("Range", np.array(0), length, np.array(1))
    x = words + layout.shared(encoder, "positions").apply("Gather", places)
    x, bias = _normalise(x, encoder.norm, encoder, layout), None
    if encoder.distances is not None:
        gaps = places - places.reshape(-1, 1) + np.array(len(encoder.positions) - 1)
        bias = layout.shared(encoder, "distances").apply("Gather", gaps, axis=1)
    means = []
    for number, block in enumerate(encoder.blocks):
        attended = _affine(_attend(x, block, bias, encoder, layout), block.merge, layout)
        x = _normalise(attended + x, block.merged_norm, encoder, layout)
        hidden = _affine(x, block.expand, layout).apply("Gelu")
        x = _normalise(_affine(hidden, block.contract, layout) + x, block.norm, encoder, layout)
        if number in pooled:
            means.append(_mean_over_tokens(x, length))
    return graph.concat(means)


def _mean_over_tokens(x: Tensor, length: Tensor) -> Tensor:
    """ReduceMean chooses its order of addition by the batch's shape, and CumSum has only one."""
    total = x.apply("CumSum", np.array(1)).apply("Gather", np.array(-1), axis=1)
    return total / length.cast(TensorProto.FLOAT)


def _attend(
    x: Tensor, block: m.Block, bias: Tensor | None, encoder: m.Encoder, layout: Layout
) -> Tensor:
    graph, size = layout.graph, encoder.words.shape[1] // encoder.heads
    parts = [graph.fresh() for _ in range(3)]
    graph.add("Split", [_affine(x, block.attend, layout)], parts, axis=2, num_outputs=3)
    queries, keys, values = (
        part.reshape(0, 0, encoder.heads, size).apply("Transpose", perm=order)
        for part, order in zip(parts, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True)
    )
    scores = (queries @ keys) * np.array(size**-0.5, np.float32)
    shares = (scores if bias is None else scores + bias).apply("Softmax")
    return (shares @ values).apply("Transpose", perm=[0, 2, 1, 3]).reshape(0, 0, -1)


def _affine(x: Tensor, affine: m.Affine, layout: Layout) -> Tensor:
    return x @ layout.shared(affine, "weights") + layout.shared(affine, "bias")


def _normalise(x: Tensor, norm: m.Affine, encoder: m.Encoder, layout: Layout) -> Tensor:
    scale, shift = layout.shared(norm, "weights"), layout.shared(norm, "bias")
    return x.apply("LayerNormalization", scale, shift, epsilon=encoder.epsilon)
