"""Lineage, and repeating a fit."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

import dbautoml


@contextmanager
def busy_machine():
    with ExitStack() as stack:
        for _ in range(min(os.cpu_count(), 4)):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
            stack.callback(process.kill)
        yield


def predictions(db, model, function="automl_predict_proba"):
    return np.array(db.column(f"SELECT {function}('{model}', c) FROM customers c ORDER BY id"))


def test_lineage_says_who_fitted_what(db):
    columns = "created_by, engine, source_rows, rows_read, fingerprint, libraries, options, recipe"
    (who, engine, rows, read, fingerprint, libraries, options, recipe), other = db.rows(
        f"SELECT {columns} FROM automl.lineage"
    )
    assert (who, engine) == ("postgres" if db.engine == "postgres" else None, db.engine)
    assert (rows, read, fingerprint) == (600, 600, other[4])
    assert dbautoml.__version__ in str(libraries)
    assert "lightgbm" in str(options)
    assert json.loads(recipe)


def test_a_replay_under_load_on_reordered_rows_predicts_the_same(db):
    db.run("CREATE TABLE shuffled AS SELECT 1 AS extra, * FROM customers ORDER BY id * 7919 % 601")
    db.run("DROP TABLE customers; ALTER TABLE shuffled RENAME TO customers")
    with busy_machine():
        assert db.value("SELECT automl_replay('churn')") == "churn@2"
    assert predictions(db, "churn@2") == pytest.approx(predictions(db, "churn@1"), abs=1e-9)
    assert db.column("SELECT active FROM automl.models WHERE name = 'churn'") == [True, False]
    lineage = "SELECT origin, replay_of, fingerprint FROM automl.lineage WHERE name = 'churn'"
    first, second = db.rows(lineage)
    assert second == ("replay", 1, first[2])
    assert any("give the same predictions" in getattr(each, "text", "") for each in db.messages)


def test_changed_rows_are_refused(db):
    db.run("CREATE TABLE backup AS SELECT * FROM customers")
    for change, pattern in {
        "UPDATE customers SET monthly = monthly + 1e-9 WHERE id = 5": "1 of the 600 rows",
        "INSERT INTO customers SELECT * FROM customers LIMIT 1": "had 600 rows and has 601",
        "ALTER TABLE customers ALTER tenure TYPE bigint": '"tenure" was .* and is',
        "ALTER TABLE customers DROP id": 'the column "id" is gone',
        "DROP TABLE customers": "pass that as the source",
    }.items():
        db.run(change)
        db.refuses(pattern, "SELECT automl_replay('spend')")
    db.rows("SELECT automl_import('copy', automl_export('spend'))")
    db.refuses("nothing to replay", "SELECT automl_replay('copy', 'backup')")


def test_a_sampled_source_is_replayed_from_a_copy(duck):
    rows = "SELECT c.* REPLACE (monthly + n AS monthly) FROM customers c, range(9) t(n)"
    duck.run(f"CREATE TABLE big AS {rows}")
    duck.fit("big", "monthly", memory="1 MB")
    read, total = duck.rows("SELECT rows_read, source_rows FROM automl.lineage WHERE name = 'big'")[
        0
    ]
    assert read < total == 5400
    duck.run("CREATE TEMP TABLE backup AS FROM big ORDER BY monthly; DROP TABLE big")
    assert duck.value("SELECT automl_replay('big', 'backup')") == "big@2"
    before, after = (predictions(duck, f"big@{n}", "automl_predict") for n in (1, 2))
    assert after == pytest.approx(before, abs=1e-9)


def test_a_source_that_was_too_slow_to_count_is_replayed(duck, monkeypatch):
    monkeypatch.setattr("dbautoml.workflows.reading._COUNTING", 0)
    duck.run("CREATE TABLE big AS SELECT n % 97 AS x, n % 89 / 2 AS y FROM range(140000) t(n)")
    duck.fit("big", "y", memory="1 MB")
    assert duck.value("SELECT source_rows FROM automl.models WHERE name = 'big'") < 140_000
    assert duck.value("SELECT automl_replay('big')") == "big@2"
