"""Each kind of reader as ONNX nodes. They take a row at a time, so that padding counts nowhere."""

import numpy as np
from onnx import TensorProto

from dbautoml.scoring import model as m
from dbautoml.scoring.blob.graph import DOUBLE, INT64, MICROSOFT, Tensor
from dbautoml.scoring.blob.layout import Layout
from dbautoml.scoring.blob.reader import TOKENIZER_KEY
from dbautoml.scoring.blob.transformer import write_encoder
from dbautoml.scoring.text.terms import LONGEST_PIECE, SHORTEST_PIECE, START, token_pattern

_END = 2**62
# It is in no token, and so in no term.
_PADDING = "\x01"


def write_ngrams(reader: m.Ngrams, texts: Tensor, layout: Layout) -> Tensor:
    graph = layout.graph
    mass, weights = (layout.single(reader, field) for field in ("mass", "weights"))

    def read(text: Tensor) -> Tensor:
        keys = {"keys_strings": reader.terms, "values_int64s": np.arange(len(reader.terms))}
        numbers = _terms(text).apply("LabelEncoder", default_int64=-1, **keys)
        layout.note(reader, "terms", levels=numbers.name)
        found = _without_negatives(numbers.apply("Unique"))
        total = mass.apply("Gather", found).cast(DOUBLE).sum(axis=0) + np.ones(1)
        sums = weights.apply("Gather", found).cast(DOUBLE).sum(axis=0, keep=False)
        scores = sums / total.apply("Sqrt") + layout.stored(reader, "bias")
        if not len(reader.flags):
            return scores
        flags = numbers.reshape(-1, 1).apply("Equal", reader.flags.astype(np.int64)).cast(DOUBLE)
        held = flags.apply("ReduceMax", np.array([0]), keepdims=0)
        return graph.apply("Concat", scores, held, axis=0)

    return graph.scan(texts, TensorProto.STRING, read)


def _terms(text: Tensor) -> Tensor:
    graph = text.graph

    def join(left: Tensor | str, right: Tensor | str) -> Tensor:
        parts = (np.array([p], object) if isinstance(p, str) else p for p in (left, right))
        return graph.apply("StringConcat", *parts)

    tokens = _split(join(START, text), tokenexp=token_pattern(r"\x{%x}")).reshape(-1)
    ended = join(tokens, " ")
    words = join(" ", ended)
    terms = [words, join(words.slice(0, -1, axis=0), ended.slice(1, _END, axis=0))]
    runs = characters = _split(words, separators=[""])
    for size in range(2, LONGEST_PIECE + 1):
        runs = join(runs.slice(0, -1, axis=1), characters.slice(size - 1, _END, axis=1))
        terms += [runs.apply("Flatten", axis=0).apply("Squeeze", np.array([0]))] * (
            size >= SHORTEST_PIECE
        )
    return graph.apply("Concat", *terms, axis=0)


def _split(texts: Tensor, **how: object) -> Tensor:
    graph, settings = texts.graph, {"mark": 0, "mincharnum": 1, "pad_value": _PADDING}
    return graph.add("Tokenizer", [texts], [graph.fresh()], MICROSOFT, **settings, **how)


def write_encoded(reader: m.Encoded, tokens: Tensor, layout: Layout) -> Tensor:
    layout.note(reader.encoder, "tokenizer", metadata=TOKENIZER_KEY)

    def read(padded: Tensor) -> Tensor:
        row = _without_negatives(padded).reshape(1, -1)
        vector = write_encoder(reader.encoder, reader.pooled, row, layout).cast(DOUBLE)
        return (vector @ layout.stored(reader, "weights") + layout.stored(reader, "bias")).reshape(
            -1
        )

    return layout.graph.scan(tokens, INT64, read)


def _without_negatives(numbers: Tensor) -> Tensor:
    return numbers.apply("Compress", numbers.apply("Greater", np.array(-1)))
