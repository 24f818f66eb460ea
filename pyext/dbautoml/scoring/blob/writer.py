"""Writes a model's features, members and blend as one ONNX graph."""

import json
from collections.abc import Sequence
from functools import reduce

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper

from dbautoml.manifest import Manifest
from dbautoml.scoring import model as m
from dbautoml.scoring.blob import subgraph
from dbautoml.scoring.blob.bodies import write_body
from dbautoml.scoring.blob.graph import DOUBLE, INT64, IR_VERSION, MICROSOFT, OPSETS, Graph, Tensor
from dbautoml.scoring.blob.layout import Layout
from dbautoml.scoring.blob.reader import LAYOUT_KEY, MANIFEST_KEY, TOKENIZER_KEY, TOKENS_KEY
from dbautoml.scoring.blob.readers import write_encoded, write_ngrams
from dbautoml.scoring.calendar import Part, date_part
from dbautoml.scoring.soundness import check_model
from dbautoml.scoring.structure import (
    EXP_LIMIT,
    bodies,
    encoded_readers,
    first_readers,
    read_features,
    score_limits,
    simplified,
)

_OPERATORS = {"-": "Sub", "+": "Add", "*": "Mul", "/": "Div"}
_STRING = TensorProto.STRING
_INPUT_TYPES = {"number": DOUBLE, "date": DOUBLE, "category": _STRING, "text": _STRING}


def write(model: m.Model) -> bytes:
    check_model(model)
    model = simplified(model)
    writer = _Writer(model)
    outputs = writer.outputs()
    graph = writer.graph
    opsets = OPSETS | ({subgraph.DOMAIN: 1} if graph.functions else {})
    if any(isinstance(reader, m.Ngrams) for reader in model.readers):
        opsets[MICROSOFT] = 1
    proto = helper.make_model(
        helper.make_graph([], "dbautoml", writer.inputs(), outputs),
        opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
        functions=graph.functions,
        ir_version=IR_VERSION,
        producer_name="dbautoml",
    )
    proto.graph.node.extend(graph.nodes)
    proto.graph.initializer.extend(graph.initializers)
    metadata = {MANIFEST_KEY: model.manifest.to_json(), LAYOUT_KEY: writer.layout.to_json(model)}
    appendices = list(graph.appendices())
    for reader in encoded_readers(model)[:1]:
        columns = [model.manifest.columns[at].name for at in reader.columns]
        tokens = {"input": writer.tokens.name, "columns": columns, "most": reader.tokens}
        metadata[TOKENS_KEY] = json.dumps(tokens)
        appendix = ModelProto()
        helper.set_model_props(appendix, {TOKENIZER_KEY: reader.encoder.tokenizer.decode()})
        appendices.append(appendix.SerializeToString())
    helper.set_model_props(proto, metadata)
    return b"".join([proto.SerializeToString(), *appendices])


class _Writer:
    def __init__(self, model: m.Model) -> None:
        self._model = model
        self._manifest = model.manifest
        names = [column.name for column in model.manifest.columns]
        prefix = "/"
        while any(name.startswith(prefix) for name in names):
            prefix += "/"
        self.graph = Graph(prefix)
        self.layout = Layout(self.graph)
        # ONNX reads an empty name as no input at all.
        self._columns = [Tensor(self.graph, name) if name else self.graph.fresh() for name in names]
        self.tokens = Tensor(self.graph, self._free_name("tokens"))
        self._readings = list(map(self._reading, model.readers))
        self._read = read_features(bodies(model))
        self._first_readers = first_readers(model.features)
        self._features: dict[int, Tensor] = {}
        self._raw: list[Tensor] = []

    def inputs(self) -> list[ValueInfoProto]:
        inputs = [
            helper.make_tensor_value_info(tensor.name, _INPUT_TYPES[column.kind], ["N", 1])
            for tensor, column in zip(self._columns, self._manifest.columns, strict=True)
        ]
        if encoded_readers(self._model):
            inputs.append(helper.make_tensor_value_info(self.tokens.name, INT64, ["N", "T"]))
        return inputs

    def outputs(self) -> list[ValueInfoProto]:
        for member in self._model.members:
            self._raw.append(self._member(member))
        result = self._blend()
        if self._manifest.task == "regression":
            return [self._output("prediction", result.reshape(-1), DOUBLE, ["N"])]
        if self._manifest.task == "binary":
            result = self.graph.concat([result * -1 + 1, result])
        shape: list[str | int] = ["N", len(self._manifest.classes)]
        if self._manifest.task == "multilabel":
            chosen = _chosen_labels(result, self._manifest)
            prediction = self._output("prediction", chosen, TensorProto.BOOL, shape)
        else:
            labels = self.graph.constant(np.array(self._manifest.classes, dtype=object))
            label = labels.apply("Gather", _decision(result, self._manifest))
            prediction = self._output("prediction", label, _STRING, ["N"])
        return [prediction, self._output("probabilities", result, DOUBLE, shape)]

    def _free_name(self, name: str) -> str:
        is_taken = any(column.name == name for column in self._columns)
        return self._free_name(f"automl_{name}") if is_taken else name

    def _reading(self, reader: m.Reader) -> Tensor:
        if isinstance(reader, m.Ngrams):
            return write_ngrams(reader, self._columns[reader.column], self.layout)
        return write_encoded(reader, self.tokens, self.layout)

    def _output(
        self, name: str, value: Tensor, element_type: int, shape: Sequence[str | int]
    ) -> ValueInfoProto:
        name = self._free_name(name)
        self.graph.add("Identity", [value], [Tensor(self.graph, name)])
        return helper.make_tensor_value_info(name, element_type, shape)

    def _member(self, member: m.Member) -> Tensor:
        """The member's raw outputs, before its link."""
        offset = self.layout.stored(member, "offset")
        if not member.bodies:
            # With no columns there is nothing to count rows by, and the graph gives one.
            shape = self._columns[0].apply("Shape") if self._columns else np.array([1, 1])
            return offset.apply("Expand", shape)
        matrix, width = self._matrix(), self._manifest.width
        parts = [write_body(body, matrix, self.layout, width) for body in member.bodies]
        return reduce(Tensor.__add__, parts) * member.scale + offset

    def _matrix(self) -> Tensor:
        """The features that any body reads, of those that the next member may."""
        for number, feature in enumerate(self._model.features):
            if number not in self._features and self._first_readers[number] <= len(self._raw):
                self._features[number] = self._feature(feature)
        numbers = [number for number in self._read if number in self._features]
        matrix = self.graph.apply("Concat", *(self._features[n] for n in numbers), axis=1)
        self.layout.matrices[matrix.name] = numbers
        return matrix

    def _feature(self, feature: m.Feature) -> Tensor:
        earlier = self._features
        match feature:
            case m.Value(column):
                return self._columns[column]
            case m.TextCode(column, levels):
                return self._code(feature, "levels", self._columns[column], levels)
            case m.NumberCode(source, keys):
                return self._code(feature, "keys", earlier[source], keys)
            case m.Pair(left, right, stride):
                return earlier[left] * stride + earlier[right]
            case m.Lookup(source):
                table = self.layout.stored(feature, "values")
                return table.apply("Gather", earlier[source].cast(INT64))
            case m.DatePart(source, part):
                result: Tensor = date_part(earlier[source], Part[part], lambda x: x.apply("Floor"))
                return result
            case m.Arithmetic(operator, left, right):
                result = earlier[left].apply(_OPERATORS[operator], earlier[right])
                return result.apply("IsInf").apply("Where", np.nan, result)
            case m.SignedLog(source, scale):
                size = (earlier[source].apply("Abs") * scale + 1).apply("Log")
                return earlier[source].apply("Sign") * size
            case m.MemberOutput(member, output):
                return self._raw[member].slice(output, output + 1, axis=1)
            case m.ReaderOutput(reader, output):
                return self._readings[reader].slice(output, output + 1, axis=1)

    def _code(
        self, feature: m.Feature, field: str, source: Tensor, keys: tuple[str, ...] | m.Floats
    ) -> Tensor:
        if not len(keys):
            return self.graph.constant(0.0).apply("Expand", source.apply("Shape"))
        if isinstance(keys, tuple):
            spelled = {"keys_strings": keys}
        else:
            spelled = {"keys_tensor": numpy_helper.from_array(keys.astype(np.float64))}
        codes = source.apply(
            "LabelEncoder",
            values_tensor=numpy_helper.from_array(np.arange(len(keys), dtype=np.float64)),
            default_tensor=numpy_helper.from_array(np.array([len(keys)], np.float64)),
            **spelled,
        )
        self.layout.note(feature, field, **{field: codes.name})
        return codes

    def _blend(self) -> Tensor:
        model, is_regression = self._model, self._manifest.task == "regression"
        pooled = _linked if is_regression else self._score
        members = zip(self._raw, model.members, strict=True)
        terms = [pooled(raw, member) * member.weight for raw, member in members if member.weight]
        blend, offset = reduce(Tensor.__add__, terms), self.layout.stored(model, "offset")
        if is_regression:
            return blend.clip(model.low, model.high) * model.slope + offset
        scores = blend * model.slope + offset
        if self._manifest.task == "multiclass":
            return scores.apply("Softmax")
        # onnxruntime's Sigmoid is 1 - sigmoid(-x) below zero, which loses small probabilities.
        return (scores.apply("Neg").apply("Exp") + 1).apply("Reciprocal")

    def _score(self, raw: Tensor, member: m.Member) -> Tensor:
        """A classifier's member on the scale where members are pooled."""
        is_softmax = self._manifest.task == "multiclass"
        if member.link == "logistic":
            return (raw.apply("LogSoftmax") if is_softmax else raw).clip(*score_limits(self._model))
        p = _linked(raw, member).clip(self._model.low, self._model.high)
        return (p if is_softmax else p / (p * -1 + 1)).apply("Log")


def _linked(raw: Tensor, member: m.Member) -> Tensor:
    return raw.apply("Min", EXP_LIMIT).apply("Exp") - member.shift if member.link == "exp" else raw


def _chosen_labels(probabilities: Tensor, manifest: Manifest) -> Tensor:
    thresholds = np.array(manifest.thresholds, np.float64)
    chosen = probabilities.apply("Greater", thresholds)
    if not manifest.never_empty:
        return chosen
    best = (probabilities / thresholds).apply("ArgMax", axis=1)
    return chosen.apply("Or", best.apply("Equal", np.arange(len(thresholds))))


def _decision(probabilities: Tensor, manifest: Manifest) -> Tensor:
    if manifest.task == "binary":
        positive = probabilities.slice(1, 2, axis=1).apply("Greater", manifest.threshold)
        return positive.cast(INT64).reshape(-1)
    if manifest.class_weights:
        probabilities *= np.array(manifest.class_weights, dtype=np.float64)
    return probabilities.apply("ArgMax", axis=1, keepdims=0)
