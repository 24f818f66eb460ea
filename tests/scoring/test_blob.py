"""The blob is a plain ONNX graph that means what the model does."""

from dataclasses import replace

import numpy as np
import onnx
import pyarrow as pa
import pytest
from random_models import TASKS, manifest_for, random_model, random_rows
from reference import reference_values

from dbautoml.manifest import Column
from dbautoml.scoring import model as m
from dbautoml.scoring.blob import read_blob, read_manifest, write_blob
from dbautoml.scoring.calendar import Part, date_part
from dbautoml.scoring.predictions import decide
from dbautoml.scoring.stock import StockScorer, run_stock


@pytest.mark.parametrize("seed", range(24))
def test_onnxruntime_and_the_model_read_back_agree_with_the_model(seed):
    model, rows = random_model(seed), random_rows(np.random.default_rng(seed), 300)
    blob = write_blob(model)
    onnx.checker.check_model(blob, full_check=True)
    expected = decide(reference_values(model, rows), model.manifest)
    stock = StockScorer(blob)
    found = stock.score(rows)
    np.testing.assert_allclose(found.values, expected.values, rtol=1e-9, atol=1e-12)
    np.testing.assert_equal(found.classes, expected.classes)
    assert len(stock.score(rows[:0]).values) == 0

    read = read_blob(blob)
    np.testing.assert_allclose(reference_values(read, rows), expected.values, 1e-9, 1e-12)
    assert read_manifest(blob) == model.manifest
    assert write_blob(read) == blob


def test_chunks_cover_many_rows():
    model, rows = random_model(1, ["kernel"]), random_rows(np.random.default_rng(0), 9000)
    found = run_stock(write_blob(model), rows).values
    np.testing.assert_allclose(found, reference_values(model, rows), rtol=1e-9)


def test_inputs_are_named_after_the_columns_and_outputs_step_aside():
    model = random_model(0)
    graph = onnx.load_model_from_string(write_blob(model)).graph
    assert [each.name for each in graph.input] == [c.name for c in model.manifest.columns]
    assert [each.name for each in graph.output] == ["automl_prediction", "probabilities"]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("columns", [(), (Column("", "category"),)])
def test_a_baseline_gives_a_row_for_each_row(task, columns):
    manifest = manifest_for(task, columns)
    offset = np.linspace(0.2, 0.5, manifest.width)
    member = m.Member("baseline", (), 1, offset, "identity", 1)
    model = m.Model(manifest, (), (member,), 1e-9, 0.9, 1, np.zeros(manifest.width))
    rows = pa.table({"": ["a", "b", "c"]})
    np.testing.assert_allclose(
        run_stock(write_blob(model), rows).values, reference_values(model, rows)
    )


def test_unused_features_are_left_out():
    model = random_model(0)
    padded = replace(model, features=(*model.features, m.Value(6)))
    assert write_blob(padded) == write_blob(model)


def test_date_parts_follow_the_calendar():
    days = np.arange("1599-01-01", "2401-01-01", dtype="datetime64[D]")
    seconds = days.astype(np.int64) * 86_400.0 + 61.5
    expected = {
        "month": days.astype("datetime64[M]").astype(int) % 12 + 1,
        "day": (days - days.astype("datetime64[M]")).astype(int) + 1,
        "day_of_year": (days - days.astype("datetime64[Y]")).astype(int) + 1,
        "weekday": (days - np.datetime64("2024-01-01")).astype(int) % 7,
        "second_of_day": 61.5,
    }
    for part, values in expected.items():
        assert (date_part(seconds, Part[part], np.floor) == values).all(), part
