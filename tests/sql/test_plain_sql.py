"""Predictions from SQL alone, for a reader that has no Python."""

import json
import re
import subprocess
import sys

import psycopg
import pytest

PLAIN = "SELECT automl_create_view($1, 'customers', 'plain', '{\"sql\": true}')"
READ = "SELECT id, prediction, probability, model_version FROM plain ORDER BY id"
WITHOUT_US = """
import duckdb, json, sys
rows = duckdb.connect(sys.argv[1], read_only=True).execute(sys.argv[2]).fetchall()
assert "dbautoml" not in sys.modules
print(json.dumps(rows))
"""


def assert_scores_like(db, rows):
    (reference,) = {row[3] for row in rows}
    expected = db.rows(
        "SELECT id, automl_predict($1, *), automl_predict_proba($1, *) FROM customers ORDER BY id",
        reference,
    )
    assert [tuple(row[:2]) for row in rows] == [row[:2] for row in expected]
    assert [row[2] for row in rows] == pytest.approx([row[2] for row in expected], abs=1e-9)


def test_a_duckdb_without_our_package_reads_a_plain_view_and_the_catalog(duck):
    duck.value(PLAIN, "churn")
    duck.run("UPDATE customers SET plan = 'new', tenure = NULL WHERE id < 9")
    duck.close()

    def read(sql):
        command = [sys.executable, "-c", WITHOUT_US, duck.location, sql]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    rows = read(READ)
    assert ["spend"] in read("SELECT name FROM automl.models")
    assert_scores_like(duck.another(), rows)


def test_a_plain_view_on_postgres_outlives_the_extension(pg):
    for _ in range(2):
        pg.value(PLAIN, "churn")
    assert pg.value("SELECT count(*) FROM pg_proc WHERE proname LIKE 'automl_sql_%'") == 1
    assert "Function Scan" not in "".join(pg.column("EXPLAIN SELECT count(*) FROM plain"))
    rows = pg.rows(READ)
    assert_scores_like(pg, rows)
    pg.run("DROP EXTENSION automl; SET jit_above_cost = 0")
    assert pg.rows(READ) == rows


def test_duckdb_writes_sql_for_a_postgres_that_never_had_python(duck, new_postgres_database):
    plain = new_postgres_database()
    rows = duck.rows("SELECT * FROM customers ORDER BY id")
    plain.run(
        "CREATE TABLE customers (id int, tenure int, monthly float8, "
        "plan text, signed_up date, churned bool)"
    )
    plain.connection.executemany("INSERT INTO customers VALUES (?, ?, ?, ?, ?, ?)", rows)
    script = duck.value("SELECT automl_to_sql('spend', 'customers', 'postgres')")
    with psycopg.connect(plain.location) as connection:
        result = connection.execute(f"{script} ORDER BY id")
        result.nextset()
        numbers = [row[-2] for row in result]
    expected = duck.column("SELECT automl_predict('spend', *) FROM customers ORDER BY id")
    assert numbers == pytest.approx(expected, rel=1e-9)


def test_the_text_scores_the_models_own_source_by_default(db):
    *setup, query = db.value("SELECT automl_to_sql('spend')").split(";\n\n")
    for statement in setup:
        db.run(statement)
    gap = "max(abs(prediction - automl_predict('spend', *)))"
    assert db.value(f"SELECT {gap} FROM ({query}) scored") < 1e-9


def test_a_model_that_sql_cannot_hold_is_distilled_under_a_reference_of_its_own(db):
    db.fit("customers", "churned", "near", algorithms=["knn"])
    db.value(PLAIN, "near")
    db.value(PLAIN, "near@1")
    versions = "SELECT version, active, origin, parent FROM automl.models WHERE name = 'near'"
    assert db.rows(versions) == [(1, True, "fit", None), (2, False, "distil", 1)]
    assert any(getattr(each, "warning", False) and "near@2" in each.text for each in db.messages)
    rows = db.rows(READ)
    assert rows[0][3] == "near@2"
    assert_scores_like(db, rows)
    agrees = "SELECT count(*) FROM plain WHERE prediction = automl_predict('near', *)"
    assert db.value(agrees) > 540


def test_a_plain_view_shows_its_model_to_no_other_role(pg, new_role):
    reader = new_role("reader")
    pg.run("UPDATE customers SET plan = 'top secret' WHERE plan = 'basic'")
    pg.run("ALTER TABLE customers ALTER churned TYPE text USING 'hush ' || churned")
    pg.fit("customers", "churned", "own", algorithms=["linear", "lightgbm"])
    pg.run(f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {reader}")
    pg.value(PLAIN, "own")
    rows = pg.rows(READ)
    assert_scores_like(pg, rows)

    pg.run(f"SET ROLE {reader}")
    assert pg.rows(READ) == rows
    ((name, text),) = pg.rows("SELECT proname, prosrc FROM pg_proc WHERE proname ~ '^automl_sql_'")
    text += pg.value("SELECT pg_get_viewdef('plain')")
    text += "".join(pg.column("EXPLAIN VERBOSE SELECT * FROM plain"))
    assert not re.search(r"secret|hush|\d\.\d{3}", text)
    pg.refuses("permission denied", f"SELECT * FROM {name}")
