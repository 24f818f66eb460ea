"""What each release wrote still opens, and gives the answers that it gave then."""

import json
import lzma
import subprocess
from contextlib import closing
from pathlib import Path
from typing import get_args

import pytest

import dbautoml
from dbautoml.forecasting import blob as forecast_blob
from dbautoml.forecasting.methods import METHODS, Local, Shared
from dbautoml.scoring import model as m
from dbautoml.scoring.blob import read_blob
from dbautoml.scoring.structure import bodies

RELEASED = Path(__file__).parent / "released"


@pytest.fixture(params=sorted(RELEASED.iterdir()), ids=lambda folder: folder.name)
def release(request):
    return unpacked(request.param)


def unpacked(folder):
    return {path.stem: lzma.decompress(path.read_bytes()) for path in folder.glob("*.xz")}


def leaves(value):
    if isinstance(value, str) and value.startswith("{"):
        value = json.loads(value)
    if isinstance(value, dict):
        value = sorted(value.items())
    if not isinstance(value, list | tuple):
        return [value]
    return [leaf for item in value for leaf in leaves(item)]


def assert_answers(db, recorded):
    for query, rows in recorded.items():
        # An encoder computes in single precision, and processors round that differently.
        tolerance = 1e-3 if "encoder" in query else 1e-6
        expected = [
            pytest.approx(leaf, tolerance, 1e-9) if isinstance(leaf, float) else leaf
            for leaf in leaves(rows)
        ]
        assert leaves(db.rows(query)) == expected, query


def test_its_models_import_and_predict_the_same(release, empty):
    expected = json.loads(release["expected.json"])
    empty.run(expected["tables"])
    for name, recorded in expected["models"].items():
        assert empty.value("SELECT automl_import($1, $2)", name, release[f"{name}.onnx"])
        assert_answers(empty, recorded)


def assert_whole(db, recorded):
    assert_answers(db, recorded)
    explained = db.json("SELECT automl_explain('binary', p) FROM probes p WHERE id = 1")
    assert explained["contributions"]["age"] != 0
    drifted = dict(db.rows("SELECT feature, drifted FROM automl_drift('binary', 'people')"))
    assert drifted["age"] is False
    assert "ROC curve" in db.value("SELECT automl_report('binary')")
    assert db.rows("SELECT * FROM automl_backtest('forecast')")
    assert db.value("SELECT automl_import('binary', automl_export('binary'))") == "binary@3"
    assert db.column("SELECT DISTINCT model_version FROM live") == ["binary@3"]
    assert db.value("SELECT automl_score('binary', 'people', 'scored')") == 160


def test_its_duckdb_file_opens_whole(release, open_duckdb, tmp_path):
    (tmp_path / "shop.duckdb").write_bytes(release["shop.duckdb"])
    with closing(open_duckdb(tmp_path / "shop.duckdb")) as db:
        assert_whole(db, json.loads(release["expected.json"])["duckdb"])
        assert db.value("SELECT automl_replay('binary@1')") == "binary@4"


def test_its_postgres_dump_restores_whole(release, postgres, new_postgres_database):
    db = new_postgres_database()
    restore = [postgres.bin / "pg_restore", "--exit-on-error", "-d", db.location]
    subprocess.run(restore, input=release["shop.pgdump"], check=True)
    db = db.another()
    assert_whole(db, json.loads(release["expected.json"])["postgres"])
    db.run("SET ROLE pg_monitor")
    row = "(SELECT 30 AS age, 1 AS fee, 'plus' AS plan, NULL AS joined, 1 AS amount) AS r"
    assert 0 < db.value(f"SELECT automl_predict_proba('binary', r) FROM {row}") < 1


def test_this_release_has_written_every_part_of_the_format():
    files = unpacked(RELEASED / dbautoml.__version__)
    blobs = [content for name, content in files.items() if name.endswith(".onnx")]
    models = [read_blob(blob) for blob in blobs if not forecast_blob.is_forecast(blob)]
    parts = [part for each in models for part in (*each.features, *each.readers, *bodies(each))]
    assert set(map(type, parts)) == {*get_args(m.Feature), *get_args(m.Reader), *get_args(m.Body)}
    assert {part.values.shape[1] > 1 for part in parts if isinstance(part, m.Trees)} == {0, 1}
    assert len({each.manifest.task for each in models}) == 4
    forecasts = map(forecast_blob.read_blob, filter(forecast_blob.is_forecast, blobs))
    methods = {member.method for each in forecasts for member in each.members}
    assert {type(METHODS[method]) for method in methods} >= {Local, Shared}
    assert {"linear", "lightgbm"} <= methods
