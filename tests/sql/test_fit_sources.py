"""Names, types and labels of every kind, and the rows that the caller's own SELECT sees."""

import datetime

import pytest

from dbautoml.messages import Notice
from dbautoml.records import Progress

SERIES = "(SELECT CAST(n AS integer) AS i FROM generate_series(1, {}) AS s (n)) AS series"
ODD_TYPES = {
    "duckdb": "CAST(i % 9 AS hugeint) AS huge, {'a': i} AS nested, CAST(i % 2 AS bit) AS bits",
    "postgres": (
        "CAST(i % 50 * 12.5 AS money) AS cash, point(i, i) AS nested, int4range(i, i + 1) AS span, "
        "CAST('10.0.0.' || i % 3 AS inet) AS host, CAST(i % 11 AS small) AS own_domain, "
        "CASE i % 50 WHEN 0 THEN 1e400 WHEN 1 THEN 'NaN' ELSE i % 7 END AS vast"
    ),
}


def test_every_type_and_name_is_used_or_left_out_with_a_reason(db):
    db.run("CREATE SCHEMA \"Q1\"; CREATE TYPE mood AS ENUM ('sad', 'glad')")
    if db.engine == "postgres":
        db.run("CREATE DOMAIN small AS integer")
    db.run(f"""
        CREATE TABLE "Q1"."my table" AS SELECT
            i AS customer_id, CAST(md5(CAST(i AS text)) AS uuid) AS token,
            CAST(i * 7 % 13 AS numeric(6, 2)) AS "Größe (m²)", i * 5 % 17 AS "select",
            CAST('k' || i % 4 AS char(5)) AS "a""b", CAST(i % 19 / 10.0 AS real) AS prediction,
            9007199254740993 + i % 5 AS "my table", i % 2 = 0 AS "$1 %s ?",
            CASE i % 40 WHEN 0 THEN DATE 'infinity' ELSE DATE '2020-01-01' + i * 11 % 97 END AS day,
            TIMESTAMPTZ '2020-03-01 12:00:00.25+02' + i * 13 % 101 * INTERVAL '7 hours' AS moment,
            i % 23 * INTERVAL '1 month 2 days 3 seconds' AS lasted,
            TIME '08:00:00' + i % 29 * INTERVAL '7 minutes' AS clock,
            CAST('{{"a": 1}}' AS json) AS doc, ARRAY[i] AS list, CAST('ab' AS bytea) AS bytes,
            CAST(CASE i % 30 WHEN 0 THEN 'NaN' WHEN 1 THEN 'Infinity'
                 ELSE CAST(i % 31 / 3.0 AS text) END AS double precision) AS unruly,
            CASE WHEN i % 25 = 0 THEN ' ' ELSE '1,' || 200 + i % 37 || '.50' END AS amount,
            {ODD_TYPES[db.engine]},
            CASE WHEN i % 100 > 0 THEN CAST(
                CASE WHEN i * 7 % 13 + i * 5 % 17 + i % 23 + 9 * (i % 4) > 38
                THEN 'glad' ELSE 'sad' END AS mood) END AS "The label"
        FROM {SERIES.format(400)}
    """)
    if db.engine == "postgres":
        db.run(
            "SET DateStyle = 'German'; SET extra_float_digits = -5; SET IntervalStyle = iso_8601"
        )
    db.run("SET TimeZone = 'America/St_Johns'")
    assert db.fit('"Q1"."my table"', "the label", skip=["tune", "features"]) == "my table@1"

    features = db.rows(
        "SELECT feature, type, used, reason FROM automl.features WHERE name = 'my table'"
    )
    left_out = {name for name, _, used, reason in features if not used and reason}
    assert left_out >= {"customer_id", "token", "doc", "list", "bytes", "nested"}
    kinds = {name: kind for name, kind, used, _ in features if used}
    assert set(kinds) >= {"Größe (m²)", "select", 'a"b', "prediction", "day", "moment", "lasted"}
    assert kinds["amount"] == kinds["clock"] == kinds["unruly"] == "number"
    findings = db.column("SELECT message FROM automl.findings WHERE name = 'my table'")
    assert any("4 " in message and "NULL" in message for message in findings)

    db.value("SELECT automl_score('my table', $1, 'scored')", '"Q1"."my table"')
    db.value("SELECT automl_create_view('my table', $1, 'live')", '"Q1"."my table"')
    right = (
        'SELECT count(*) FROM "Q1"."my table" WHERE automl_predict(\'my table\', *) = "The label"'
    )
    assert db.value(right) > 340
    scored = "SELECT automl_prediction, probability FROM {} ORDER BY customer_id"
    for reader in (db, db.another()):
        if db.engine == "postgres":
            reader.run("SET extra_float_digits = 1")
        labels, risks = zip(*reader.rows(scored.format("scored")), strict=True)
        live_labels, live_risks = zip(*reader.rows(scored.format("live")), strict=True)
        assert set(labels) == {"sad", "glad"}
        assert (live_labels, live_risks) == (labels, pytest.approx(risks, abs=1e-9))


@pytest.mark.parametrize(
    "labels",
    [
        {"'true'": "true", "'false'": "false"},
        {"'007'": "007", "'7'": "7", "'it''s \"%\\\"'": 'it\'s "%\\"'},
        {"10": 10, "9": 9, "-1": -1},
        {
            "DATE '2020-01-02'": datetime.date(2020, 1, 2),
            "DATE '2021-03-04'": datetime.date(2021, 3, 4),
        },
    ],
    ids=["words", "digits", "integers", "dates"],
)
def test_labels_come_back_as_they_went_in(db, labels):
    cases = " ".join(f"WHEN {at} THEN {sql}" for at, sql in enumerate(labels))
    kind = f"i % {len(labels)}"
    db.run(
        f"CREATE TABLE t AS SELECT 'k' || {kind} AS x, i % 7 AS z, CASE {kind} {cases} END AS y "
        f"FROM {SERIES.format(300)}"
    )
    db.fit("t", "y")
    db.value("SELECT automl_score('t', 't', 'scored', '{\"probabilities\": true}')")
    for query in ("SELECT y, automl_predict('t', *) FROM t", "SELECT y, prediction FROM scored"):
        assert {repr(row) for row in db.rows(query)} == {repr((v, v)) for v in labels.values()}
    assert set(db.json("SELECT probabilities FROM scored LIMIT 1")) == set(
        map(str, labels.values())
    )


def test_a_fit_sees_temporary_and_uncommitted_rows_and_joins_the_transaction(db):
    db.run("CREATE TEMP TABLE customers AS SELECT * FROM customers WHERE id <= 200")
    with db.transaction("ROLLBACK"):
        db.run("DELETE FROM customers WHERE id > 150")
        assert db.fit("customers", "churned", "fresh") == "fresh@1"
        assert db.value("SELECT source_rows FROM automl.models WHERE name = 'fresh'") == 150
        assert db.value("SELECT count(automl_predict('fresh', *)) FROM customers") == 150
        assert db.value("SELECT automl_score('fresh', 'customers', 'scored')") == 150
        db.another().refuses("No such model", "SELECT automl_export('fresh')")
    db.refuses("No such model", "SELECT automl_predict('fresh', *) FROM customers")
    assert db.value("SELECT count(*) FROM automl.features WHERE name = 'fresh'") == 0


@pytest.mark.parametrize("kind", ["TABLE", "VIEW"])
def test_a_large_source_is_sampled_from_end_to_end(db, kind):
    db.run(
        f"CREATE {kind} big AS SELECT i % 7 AS x, "
        f"CASE WHEN i > 90000 THEN 'late' ELSE 'early' END AS y FROM {SERIES.format(120_000)}"
    )
    db.fit("big", "y", memory="410 MB")
    total, used = db.rows(
        "SELECT source_rows, training_rows FROM automl.models WHERE name = 'big'"
    )[0]
    assert total == 120_000 and 1000 < used < 30_000
    assert db.value(
        "SELECT avg(automl_predict_proba('big', *)) FROM (SELECT * FROM big LIMIT 70) s"
    ) == pytest.approx(0.25, abs=0.03)


def test_a_fit_reports_its_progress_its_score_and_a_leak(db):
    db.run(
        "CREATE TABLE t AS SELECT *, CASE WHEN churned THEN signed_up END AS cancelled_at "
        "FROM customers"
    )
    db.fit("t", "churned")
    assert any(isinstance(message, Progress) for message in db.messages)
    notices = [message for message in db.messages if isinstance(message, Notice)]
    assert any("binary" in notice.text for notice in notices)
    assert any("auc" in notice.text and "baseline" in notice.text for notice in notices)
    assert any(notice.warning and "cancelled_at" in notice.text for notice in notices)


@pytest.mark.parametrize(
    ("select", "classes"),
    [
        (f"SELECT i AS x, i % 2 AS y FROM {SERIES.format(5)}", 2),
        (
            (
                "SELECT 1 AS x, CASE WHEN i > 1 THEN 'c' || i % 2 ELSE 'rare' END AS y "
                f"FROM {SERIES.format(200)}"
            ),
            3,
        ),
    ],
    ids=["five rows", "no usable feature and a class of one row"],
)
def test_a_table_with_little_to_learn_still_gets_a_model(db, select, classes):
    db.run(f"CREATE TABLE t AS {select}")
    db.fit("t", "y")
    probabilities = db.json("SELECT automl_probabilities('t', *) FROM t LIMIT 1")
    assert len(probabilities) == classes and min(probabilities.values()) > 0
    rows = db.value("SELECT automl_score('t', 't', 'scored')")
    db.value("SELECT automl_create_view('t', 't', 'plain', '{\"sql\": true}')")
    assert db.value("SELECT count(prediction) FROM plain") == rows > 0
