"""The compiled scorer means what the model does, for a row in any company."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from random_models import (
    KINDS,
    TASKS,
    chain,
    echo_model,
    manifest_for,
    model_of,
    random_model,
    random_rows,
)
from reference import reference_values

from dbautoml.errors import DataError, UnknownColumn
from dbautoml.manifest import Column
from dbautoml.scoring import model as m
from dbautoml.scoring.blob import write_blob
from dbautoml.scoring.cache import ScorerCache
from dbautoml.scoring.columns import read_column, read_columns
from dbautoml.scoring.native import warm_up
from dbautoml.scoring.scorer import Scorer
from dbautoml.scoring.stock import run_stock

OWN_KINDS = tuple(kind for kind in KINDS if kind != "subgraph")


def rows_for(seed, count=700):
    return random_rows(np.random.default_rng(seed), count)


def echo(column, feature):
    return Scorer(write_blob(echo_model(column, feature)))


@pytest.mark.parametrize("seed", range(45))
def test_compiled_equals_stock_equals_reference(seed):
    model, rows = random_model(seed), rows_for(seed)
    blob = write_blob(model)
    found, stock = Scorer(blob).score(rows), run_stock(blob, rows)
    np.testing.assert_allclose(found.values, reference_values(model, rows), 1e-9, 1e-12)
    np.testing.assert_allclose(found.values, stock.values, 1e-9, 1e-12)
    np.testing.assert_equal(found.classes, stock.classes)


@pytest.mark.parametrize("seed", range(100, 118))
def test_a_row_scores_exactly_alike_in_any_batch(seed):
    scorer, rows = Scorer(write_blob(random_model(seed, OWN_KINDS))), rows_for(seed)
    whole = scorer.score(rows).values
    for size in (0, 1, 2, 3, 4, 9, 64, 65, 129, 257, 259):
        np.testing.assert_array_equal(scorer.score(rows[7 : 7 + size]).values, whole[7 : 7 + size])
    alone = [scorer.score_row(row).values[0] for row in rows[:40].to_pylist()]
    np.testing.assert_array_equal(alone, whole[:40])


def test_every_container_of_rows_scores_alike():
    scorer, rows = Scorer(write_blob(random_model(3, OWN_KINDS))), rows_for(3)
    expected = scorer.score(rows).values
    table = pa.Table.from_batches([rows[:100], rows[100:]])
    shuffled = rows.rename_columns([n.upper() for n in rows.schema.names]).select(range(7)[::-1])
    for form in (table, rows.to_struct_array(), table.to_struct_array(), shuffled):
        np.testing.assert_array_equal(scorer.score(form).values, expected)
    columns = read_columns(rows, scorer.manifest.columns)
    np.testing.assert_array_equal(scorer.score_columns(columns).values, expected)


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize(
    "kind", ["int8", "int16", "int32", "int64", "float", "double", "bool", "string"]
)
def test_kernels_read_numbers_as_the_encoder_does(kind, single):
    column = Column("x", "number", single_precision=single)
    inexact = [0.1, np.inf, np.nan] if kind in ("float", "double", "string") else []
    array = pa.array([5, None, -7, 0, 100, *inexact] * 20).cast(kind)
    for part in (array[3:], array[3:20]):
        found = echo(column, m.Value(0)).score(pa.record_batch({"x": part})).values[:, 0]
        np.testing.assert_array_equal(found, np.nan_to_num(read_column(part, column), nan=-1))


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()])
def test_levels_that_differ_in_any_one_byte_stay_apart(kind):
    words = ["a" * size for size in range(41)]
    words += [
        word[:at] + odd + word[at + 1 :]
        for word in words
        for at in range(len(word))
        for odd in "b\0"
    ]
    known = tuple(words[::2])
    scorer = echo(Column("x", "category"), m.TextCode(0, known))
    found = scorer.score(pa.record_batch({"x": pa.array(words[::-1], kind)})).values[::-1, 0]
    assert found[::2].tolist() == list(range(len(known)))
    assert set(found[1::2]) == {len(known)}


def test_a_chain_a_thousand_nodes_deep():
    scorer = Scorer(write_blob(model_of(Column("x", "number"), (m.Value(0),), chain(1000))))
    found = scorer.score(pa.record_batch({"x": range(1001)})).values
    assert found[:, 0].tolist() == list(range(1001))


@pytest.mark.parametrize("task", TASKS)
def test_a_model_with_no_columns(task):
    manifest = manifest_for(task, ())
    member = m.Member("baseline", (), 1, np.linspace(0.2, 0.5, manifest.width), "identity", 1)
    model = m.Model(manifest, (), (member,), 1e-9, 0.9, 1, np.zeros(manifest.width))
    scorer, rows = Scorer(write_blob(model)), rows_for(0, 3)
    np.testing.assert_allclose(scorer.score(rows).values, reference_values(model, rows))
    np.testing.assert_array_equal(scorer.score_row({}).values, scorer.score(rows[:1]).values)


def test_a_missing_or_unreadable_column_is_named():
    scorer, rows = Scorer(write_blob(random_model(0, ["trees"]))), rows_for(0, 1)
    text = rows.set_column(0, "x", pa.array(["abc"]))
    for bad, error in ((rows.drop_columns("x"), UnknownColumn), (text, DataError)):
        with pytest.raises(error, match='"x"'):
            scorer.score(bad)
        with pytest.raises(error, match='"x"'):
            scorer.score_row(bad.to_pylist()[0])


def test_threads_share_a_scorer():
    scorer = Scorer(write_blob(random_model(1, OWN_KINDS)))
    batches = [rows_for(seed, 2000) for seed in range(4)] * 8
    with ThreadPoolExecutor(4) as pool:
        found = [each.values for each in pool.map(scorer.score, batches)]
    np.testing.assert_array_equal(found, [scorer.score(batch).values for batch in batches])


@pytest.mark.parametrize("rows", [1, 257, 3000])
def test_a_batch_that_is_shared_out_gets_the_same_answers(rows, monkeypatch):
    monkeypatch.setattr("dbautoml.scoring.scorer._WORTH_SHARING", 0)
    scorer, batch = Scorer(write_blob(random_model(1, KINDS))), rows_for(0, rows)
    shared = scorer.score(batch, threads=4).values
    np.testing.assert_allclose(shared, scorer.score(batch).values, rtol=1e-12)


def test_a_first_row_imports_no_large_library(tmp_path):
    assert warm_up().exists()
    (tmp_path / "blob").write_bytes(write_blob(random_model(0, OWN_KINDS)))
    script = """
import sys
from dbautoml.scoring.scorer import Scorer
scorer = Scorer(open(sys.argv[1], "rb").read())
scorer.score_row({column.name: None for column in scorer.manifest.columns})
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script, tmp_path / "blob"], text=True)
    assert not {"numba", "onnx", "onnxruntime", "pyarrow", "scipy"} & set(loaded.split())


def test_the_cache_drops_the_least_recently_used():
    blob = write_blob(random_model(0, ["trees"]))
    cache = ScorerCache(max_bytes=2 * ScorerCache().put("sizing", blob).nbytes)
    first = cache.put("a", blob)
    cache.put("b", blob)
    assert cache.get("a", lambda: b"never loaded") is first
    cache.get("c", lambda: blob)
    assert [key in cache for key in "abc"] == [True, False, True]
    assert ScorerCache(max_bytes=0).get("too large", lambda: blob).manifest == first.manifest
