"""`*` as a row, through our clients."""

import pytest

CALL = "automl_predict_proba('churn', *)"


@pytest.fixture
def expected(db):
    return db.column("SELECT automl_predict_proba('churn', c) FROM customers c ORDER BY id")


def test_star_means_the_row_wherever_it_stands(db, expected):
    db.run('CREATE SCHEMA "Q1"; CREATE TABLE "Q1"."my table" AS SELECT * FROM customers')
    db.run('CREATE TABLE churn AS SELECT *, 1 AS "Churn", 2 AS c FROM customers')
    for query in (
        f"SELECT {CALL} FROM customers ORDER BY id",
        (
            f"select /* FROM x, y */ {CALL.upper().replace('CHURN', 'churn')} "
            "from customers as k order by id;"
        ),
        f'SELECT {CALL} FROM "Q1"."my table" ORDER BY id',
        f"SELECT {CALL} FROM churn ORDER BY id",
        f"SELECT {CALL} FROM churn c ORDER BY id",
        "SELECT automl_predict_proba('churn', c) FROM churn c ORDER BY id",
        f"SELECT {CALL} FROM (SELECT * FROM customers) ORDER BY id",
        f"SELECT p FROM (SELECT id, {CALL} AS p FROM churn) s ORDER BY id",
        f"SELECT (SELECT {CALL}) FROM customers ORDER BY id",
        f"WITH a AS (SELECT * FROM churn), c AS (SELECT * FROM a) SELECT {CALL} FROM c ORDER BY id",
        f"SELECT {CALL} FROM churn WHERE plan IS DISTINCT FROM 'x' AND NOT {CALL} > 2 ORDER BY id",
        f"SELECT max({CALL}) FROM churn GROUP BY id, extract(year FROM signed_up) ORDER BY id",
        (
            "SELECT automl_predict_proba('churn', b.*) "
            "FROM customers a JOIN churn b USING (id) ORDER BY id"
        ),
        "SELECT automl_predict_proba(\"row\" => *, model => 'churn') FROM customers ORDER BY id",
    ):
        assert db.column(query) == expected, query


def test_star_in_updates_deletes_and_unions(db, expected):
    db.run(f"CREATE TABLE churn AS SELECT *, 1 AS churn, {CALL} * 0 AS risk FROM customers")
    db.run(f"UPDATE churn SET risk = {CALL}")
    assert db.column("SELECT risk FROM churn ORDER BY id") == expected
    db.run(f"DELETE FROM churn WHERE {CALL} > 0.5")
    both = db.column(f"SELECT {CALL} FROM churn UNION ALL SELECT {CALL} FROM customers")
    assert sorted(both) == sorted(expected + [risk for risk in expected if risk <= 0.5])


def test_star_with_parameters(db):
    for sql in (
        "SELECT automl_predict(?, *) FROM (SELECT * FROM customers WHERE id % 1000 = ?) s",
        "SELECT automl_predict($1, *) FROM customers WHERE id = $2 AND 'a?$3%' <> ''",
    ):
        result = db.run(sql, "churn", 2)
        assert result.description[0][0] == "automl_predict"
        assert result.fetchall() == [(True,)]


def test_an_unclear_star_is_an_error(db):
    db.refuses("ambiguous", f"SELECT {CALL} FROM customers a JOIN customers b USING (id)")
    db.refuses("ambiguous", f"SELECT {CALL} FROM customers a, customers b")
    db.refuses("no FROM", f"SELECT {CALL}")


def test_text_that_only_looks_like_a_call_is_left_alone(db):
    assert db.value(f"SELECT $${CALL}$$ -- {CALL}") == CALL
