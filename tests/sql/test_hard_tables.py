"""Tables of the shapes that break a fit, or that flatter it."""

import json
from datetime import datetime

import pytest

LEAN = ["tune", "stacking", "features"]


def numbers(count):
    return f"(SELECT CAST(n AS integer) AS i FROM generate_series(1, {count}) AS s (n)) AS numbers"


def coin(key):
    """A boolean that no model can work out from the key."""
    return f"substr(md5(CAST({key} AS text)), 1, 1) < '8'"


def findings(db):
    return dict(db.rows("SELECT kind, message FROM automl.findings"))


def test_rare_classes_dates_as_text_a_row_number_and_hostile_names(empty):
    empty.run(f"""
        CREATE TABLE t AS SELECT
            i + 500 AS line, i % 2 * 3 + i % 5 AS "<script>", '2024-03-' || 10 + i % 17 AS iso,
            1 + i % 11 || '/' || 1 + i % 7 || '/2024' AS either,
            13 + i % 11 || '/' || 1 + i % 7 || '/2024' AS day_first,
            CASE WHEN i <= 3 THEN 'rare' WHEN i % 2 = 0 THEN '=1+1' ELSE '<script>' END AS y
        FROM {numbers(403)}
    """)
    empty.fit("t", "y", budget="1 h", skip=LEAN)
    kinds = dict(empty.rows("SELECT feature, type FROM automl.features"))
    assert [kinds[name] for name in ("iso", "either", "day_first")] == ["date"] * 3
    assert empty.value("SELECT reason FROM automl.features WHERE feature = 'line'")
    assert kinds["line"] == "identifier"
    doubted = "SELECT feature FROM automl.findings WHERE kind = 'ambiguous_date'"
    assert empty.column(doubted) == ["either"]
    assert "'rare' (3)" in findings(empty)["rare_class"]
    assert empty.value("SELECT min(automl_predict_proba('t', *, 'rare')) FROM t") > 0
    page = empty.value("SELECT automl_report('t')")
    assert "<script" not in page and "&lt;script&gt;" in page and "=1+1" in page


def test_355_classes(empty):
    empty.run(f"""
        CREATE TABLE t AS
        SELECT i % 355 % 19 + i % 7 / 100.0 AS x, i % 355 % 23 + i % 11 / 100.0 AS z,
               CAST(i % 355 AS text) AS y
        FROM {numbers(1420)}
    """)
    empty.fit("t", "y", budget="1 h", algorithms=["knn"], skip=LEAN, memory="2 GB")
    assert empty.value("SELECT score < baseline / 2 FROM automl.models")
    assert len(empty.json("SELECT automl_probabilities('t', *) FROM t LIMIT 1")) == 355
    assert '{"task": "regression"}' in findings(empty)["numbers_as_classes"]


def widen(db, columns):
    values = ", ".join(
        f"CAST(i * {at} % 101 % 90 AS smallint) AS x{at}" for at in range(1, columns)
    )
    db.run(f"CREATE TABLE t AS SELECT {values}, i % 90 > 45 AS y FROM {numbers(100)}")


def test_as_many_columns_as_postgres_allows(empty_pg):
    widen(empty_pg, 1_600)
    empty_pg.fit("t", "y", budget="1 h", skip=LEAN)
    assert empty_pg.value("SELECT count(*) FROM automl.features") == 1_599
    assert empty_pg.value("SELECT count(automl_predict('t', *)) FROM t") == 100


def test_5000_columns_are_all_read_if_there_is_time(empty_duck):
    widen(empty_duck, 5_001)
    empty_duck.fit("t", "y", budget="1 h")
    assert empty_duck.value("SELECT score FROM automl.models") > 0.95
    unread = "SELECT count(*) FROM automl.features WHERE reason LIKE '%lack of time'"
    assert empty_duck.value(unread) == 0

    empty_duck.fit("t", "y", "hurried", "5 s")
    assert empty_duck.value(unread) == 3_400
    assert "17 s" in findings(empty_duck)["unread_columns"]
    assert empty_duck.value("SELECT count(automl_predict('hurried', *)) FROM t") == 100


def test_integers_that_are_codes_are_learned_as_categories(empty):
    empty.run(f"""
        CREATE TABLE t AS SELECT i % 200 AS shop, i * 7919 % 103 AS noise, {coin("i % 200")} AS y
        FROM {numbers(3000)}
    """)
    empty.fit("t", "y", budget="1 h")
    assert empty.value("SELECT score FROM automl.models") > 0.97


def test_neither_copies_nor_a_customers_many_rows_flatter_the_score(empty):
    empty.run(f"""
        CREATE TABLE t AS SELECT i % 150 AS customer, i % 150 * 7919 % 1009 AS a,
                                 i % 150 * 613 % 499 AS b, {coin("i % 150")} AS y
        FROM {numbers(750)};
        CREATE TABLE visits AS SELECT *, row_number() OVER () % 997 / 1000.0 + a AS c FROM t
    """)
    options = {"budget": "1 h", "algorithms": ["knn"], "skip": LEAN}
    empty.fit("t", "y", exclude=["customer"], **options)
    assert "600 rows are copies" in findings(empty)["duplicates"]
    empty.fit("visits", "y", group="customer", **options)
    assert max(empty.column("SELECT score FROM automl.models")) < 0.65


def test_an_interval_is_predicted_as_seconds_and_long_integers_stay_apart(empty):
    empty.run(f"""
        CREATE TABLE t AS SELECT 9007199254740992000 + i % 3 AS code, i % 3 * INTERVAL '1 hour' AS y
        FROM {numbers(90)}
    """)
    empty.fit("t", "y", budget="1 h", skip=LEAN)
    predicted = empty.column("SELECT DISTINCT automl_predict('t', *) FROM t ORDER BY 1")
    assert predicted == pytest.approx([0, 3600, 7200], abs=200)
    assert empty.value("SELECT value FROM automl_evaluate('t', 't') WHERE metric = 'rmse'") < 200

    empty.fit("t", "code", "codes", "1 h", skip=LEAN)
    assert empty.value("SELECT count(*) FROM t WHERE automl_predict('codes', *) = code") == 90
    assert (
        empty.value("SELECT value FROM automl_evaluate('codes', 't') WHERE metric = 'accuracy'")
        == 1
    )


def test_a_plain_view_reads_each_type_of_time_as_the_model_does(db):
    moment = "CAST(signed_up AS timestamp)"
    moment = f"CAST({moment} AS timestamp_ns)" if db.engine == "duckdb" else moment
    db.run(f"""
        CREATE TABLE t AS SELECT id, churned, plan, {moment} AS signed_up,
               CAST('00:00:' || 10 + tenure % 50 || '+02' AS timetz) AS tenure
        FROM customers
    """)
    db.value("SELECT automl_create_view('spend', 't', 'plain', '{\"sql\": true}')")
    live = db.column("SELECT automl_predict('spend', *) FROM t ORDER BY id")
    assert db.column("SELECT prediction FROM plain ORDER BY id") == pytest.approx(live)


def test_a_union_or_a_variant_in_the_row_is_passed_over(duck):
    risks = "SELECT automl_predict_proba('churn', c), automl_explain('churn', c) FROM {} c LIMIT 9"
    more = "(SELECT *, union_value(n := id) AS u, CAST(id AS variant) AS v FROM customers)"
    assert duck.rows(risks.format(more)) == duck.rows(risks.format("customers"))
    instead = "(SELECT * REPLACE (union_value(n := id) AS tenure) FROM customers)"
    duck.refuses('"tenure"', risks.format(instead))


def test_month_ends_given_twice_and_out_of_order_go_on_as_month_ends(empty):
    empty.run(f"""
        CREATE TABLE t AS
        SELECT CAST(DATE '2021-01-01' + (1 + i % 36) * INTERVAL '1 month' AS date) - 1 AS day,
               10 + i % 36 AS sales
        FROM {numbers(72)} ORDER BY md5(CAST(i AS text))
    """)
    options = json.dumps({"algorithms": ["drift"]})
    empty.value("SELECT automl_fit_forecast('t', 'sales', 'day', 3, '1 h', NULL, $1)", options)
    days = [datetime(2024, 1, 31), datetime(2024, 2, 29), datetime(2024, 3, 31)]
    rows = empty.rows("SELECT ts, forecast FROM automl_forecast('t')")
    assert rows == list(zip(days, map(pytest.approx, (92, 94, 96)), strict=True))


def test_nanoseconds_are_not_taken_for_missing_times(empty_duck):
    empty_duck.run(f"CREATE TABLE t AS SELECT 1.7e18 + 1e9 * i AS ns, i FROM {numbers(9)}")
    empty_duck.refuses('"ns" is too large', "SELECT automl_fit_forecast('t', 'i', 'ns', 3)")
