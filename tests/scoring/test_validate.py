"""A blob from outside is refused with the reason, or else is safe to score."""

import json

import numpy as np
import onnx
import pytest
from random_models import random_model, random_rows

from dbautoml.errors import AutoMLError, InvalidModel
from dbautoml.scoring.blob import write_blob
from dbautoml.scoring.blob.inspection import inspect
from dbautoml.scoring.scorer import Scorer
from dbautoml.scoring.validate import check_blob

TREES = write_blob(random_model(0, ["trees"]))


def attribute(proto, name):
    return next(a for node in proto.graph.node for a in node.attribute if a.name == name)


def setting(name, value):
    def tamper(proto):
        leafs = attribute(proto, "nodes_trueleafs").ints
        attribute(proto, name).ints[list(leafs).index(0) if "nodes" in name else 0] = value

    return tamper


def in_metadata(position, old, new):
    def tamper(proto):
        entry = proto.metadata_props[position]
        assert old in entry.value
        entry.value = entry.value.replace(old, new, 1)

    return tamper


def external_data(proto):
    proto.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    proto.graph.initializer[0].external_data.add(key="location", value="weights.bin")


def operator(name):
    def tamper(proto):
        next(node for node in proto.graph.node if node.op_type == "Mul").op_type = name

    return tamper


@pytest.mark.parametrize(
    ("tamper", "reason"),
    [
        (external_data, "external data"),
        (operator("RandomUniformLike"), 'operator "RandomUniformLike"'),
        (operator("Add"), "not the one that dbautoml writes"),
        (setting("nodes_truenodeids", 0), "cycle"),
        (setting("nodes_truenodeids", 10**6), "out of range"),
        (setting("nodes_truenodeids", -1), "out of range"),
        (setting("nodes_featureids", 999), "out of range"),
        (setting("leaf_targetids", 7), "out of range"),
        (setting("tree_roots", 10**6), "out of range"),
        (in_metadata(0, '"format_version": 1', '"format_version": 99'), "format 99"),
        (in_metadata(0, '"task": "binary"', '"task": "other"'), "manifest is damaged"),
        (in_metadata(1, '"scale":0.7', '"scale":0.8'), "not the one that dbautoml writes"),
        (in_metadata(1, '"stride":3', '"stride":-3'), "out of range"),
        (lambda proto: proto.ClearField("metadata_props"), "not a dbautoml model"),
    ],
)
def test_a_tampered_blob_is_refused_with_the_reason(tamper, reason):
    proto = onnx.load_model_from_string(TREES)
    tamper(proto)
    with pytest.raises(InvalidModel, match=reason):
        inspect(proto.SerializeToString())


@pytest.mark.parametrize("blob", [b"", b"not onnx", TREES[:1000], TREES[:-1]], ids=len)
def test_a_truncated_or_foreign_file_is_refused(blob):
    for load in (inspect, Scorer):
        with pytest.raises(InvalidModel, match=r"truncated|not an ONNX"):
            load(blob)


@pytest.mark.parametrize("seed", range(12))
def test_our_own_blobs_pass_also_when_saved_again(seed):
    blob = write_blob(random_model(seed))
    inspect(blob)
    assert onnx.load_model_from_string(blob).SerializeToString() == blob


def test_the_child_process_gives_the_verdict():
    model = random_model(0, ["subgraph"])
    assert check_blob(write_blob(model)) == model.manifest
    with pytest.raises(InvalidModel, match="truncated"):
        check_blob(TREES[:1000])


def test_an_import_gives_that_reason_and_stores_nothing(empty):
    for reason, tamper in {
        "external data": external_data,
        'operator "Loop"': operator("Loop"),
        "cycle": setting("nodes_truenodeids", 0),
        "out of range": setting("nodes_featureids", 999),
    }.items():
        proto = onnx.load_model_from_string(TREES)
        tamper(proto)
        empty.refuses(reason, "SELECT automl_import('m', $1)", proto.SerializeToString())
    assert empty.value("SELECT count(*) FROM automl.models") == 0


def scalars(entry):
    items = entry.items() if isinstance(entry, dict) else enumerate(entry)
    for key, value in items:
        yield from scalars(value) if isinstance(value, dict | list) else [(entry, key)]


@pytest.mark.parametrize("seed", range(6))
def test_damage_is_refused_or_harmless_even_unvetted(seed):
    rng = np.random.default_rng(seed)
    blob = write_blob(random_model(seed, ["trees", "symmetric", "network", "neighbours"]))
    rows, refused = random_rows(rng, 70), 0
    for trial in range(60):
        if trial % 2:
            damaged = bytearray(blob)
            damaged[rng.integers(len(blob))] = rng.integers(256)
        else:
            proto = onnx.load_model_from_string(blob)
            places = list(scalars(layout := json.loads(proto.metadata_props[1].value)))
            entry, key = places[rng.integers(len(places))]
            entry[key] = [-1, 0, 1, 5, 2**31, 0.5, None, "/3", [], [1], True][rng.integers(11)]
            proto.metadata_props[1].value = json.dumps(layout)
            damaged = proto.SerializeToString()
        try:
            with np.errstate(all="ignore"):
                assert len(Scorer(bytes(damaged)).score(rows).values) == len(rows)
        except AutoMLError:
            refused += 1
    assert refused
