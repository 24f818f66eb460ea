"""Forecasting in SQL, on both engines."""

import json
import re
from datetime import date, datetime

import pytest

from dbautoml.engines.doctor import checks
from dbautoml.quoting import literal

QUICK = {"algorithms": ["theta", "hw_additive"]}
# Two shops with a weekly pattern, whose promotions double the day's sales.
TABLES = """
    CREATE TABLE everything AS
    SELECT shop, DATE '2024-01-01' + n AS day, n * 37 % 11 = shop AS promotion,
           CAST((100 * shop + 20 * (n % 7) + n * 7919 % 13) * (1 + CAST(n * 37 % 11 = shop AS int))
                AS numeric(9, 2)) AS sales
    FROM (SELECT CAST(i AS integer) AS n FROM generate_series(0, 219) AS s (i)) AS days,
         (VALUES (1), (2)) AS shops (shop);
    CREATE TABLE sales AS SELECT * FROM everything WHERE day < DATE '2024-07-01';
    CREATE TABLE plans AS SELECT shop, day, promotion FROM everything
"""
NEWER = "INSERT INTO sales SELECT * FROM everything WHERE day BETWEEN '2024-07-01' AND '2024-07-10'"
DIGIT = "substr(md5(CAST(i AS text)), 1, 1)"
ERROR = """
    SELECT max(abs(forecast / sales - 1)) FROM {} f
    JOIN everything e ON f.ts = e.day AND f.series = CAST(e.shop AS text)
"""


def fit(db, source, target, time, horizon, name=None, **options):
    sql = "SELECT automl_fit_forecast($1, $2, $3, $4, '10 min', $5, $6)"
    return db.value(sql, source, target, time, horizon, name, json.dumps(QUICK | options))


def findings(db, name):
    return dict(db.rows("SELECT kind, message FROM automl.findings WHERE name = $1", name))


@pytest.fixture
def shops(db):
    db.run(TABLES)
    assert fit(db, "sales", "sales", "day", 7, series="shop", future="plans") == "sales@1"
    return db


def test_a_model_from_its_fit_to_its_drop(shops):
    db = shops
    rows = db.rows("SELECT * FROM automl_forecast('sales')")
    assert [row[:2] for row in rows] == [
        (s, datetime(2024, 7, d)) for s in "12" for d in range(1, 8)
    ]
    assert all(low < forecast < high for _, _, forecast, low, high in rows)
    assert db.value(ERROR.format("automl_forecast('sales')")) < 0.15
    wider = db.rows("SELECT low, high FROM automl_forecast('sales', level => 0.99)")
    assert all(low < row[3] and row[4] < high for (low, high), row in zip(wider, rows, strict=True))

    model = "SELECT task, metric, score < baseline / 4 FROM automl.models WHERE name = 'sales'"
    assert db.rows(model) == [("forecast", "mase", True)]
    assert db.column("SELECT used FROM automl.features WHERE feature = 'promotion'") == [True]
    assert "naive" in db.column("SELECT model FROM automl.leaderboard WHERE name = 'sales'")
    assert db.value("SELECT count(*) FROM automl.trials WHERE name = 'sales'") >= 3
    assert db.value(ERROR.format("automl_backtest('sales')")) < 0.15

    db.run("SELECT automl_create_view('sales', 'sales', 'outlook')")
    last = "SELECT max(ts) FILTER (WHERE actual > 0), max(ts) FROM outlook WHERE shop = 2"
    assert db.rows(last) == [(datetime(2024, 6, 30), datetime(2024, 7, 7))]
    db.run(NEWER)
    assert db.rows(last) == [(datetime(2024, 7, 10), datetime(2024, 7, 17))]
    assert db.value(ERROR.format("outlook")) < 0.15
    newer = db.rows("SELECT * FROM automl_forecast('sales', 'sales')")
    assert newer == db.rows("SELECT series, ts, forecast, low, high FROM outlook WHERE low > 0")
    assert db.rows("SELECT * FROM automl_forecast('sales')") == rows

    db.run("CREATE TABLE quiet AS SELECT shop, day, false AS promotion FROM plans")
    total = "SELECT sum(forecast) FROM automl_forecast('sales', future => 'quiet')"
    assert db.value(total) < 0.95 * sum(row[2] for row in rows)

    assert db.value("SELECT automl_import('copy', automl_export('sales'))") == "copy@1"
    assert db.rows("SELECT * FROM automl_forecast('copy', 'sales')") == newer
    assert "has not been tested" in db.value("SELECT automl_report('copy')")
    assert "Clearly better than the naive" in db.value("SELECT automl_report('sales')")

    assert db.value("SELECT automl_retrain('sales')") == "sales@2"
    assert re.search("new values: mase .* against .* now active", findings(db, "sales")["retrain"])
    assert db.column("SELECT DISTINCT model_version FROM outlook") == ["sales@2"]
    assert db.value("SELECT min(ts) FROM automl_forecast('sales')") == datetime(2024, 7, 11)
    db.refuses("outlook depends", "SELECT automl_drop('sales')")
    db.run("DROP VIEW outlook")
    db.run("SELECT automl_drop('sales')")


def test_mistakes_are_named(shops):
    db = shops
    for call in (
        "automl_predict('sales', s) FROM sales s",
        "automl_explain('sales', s) FROM sales s",
        "automl_score('sales', 'sales', 'scores')",
        "automl_to_sql('sales')",
        "* FROM automl_evaluate('sales', 'sales')",
        "* FROM automl_importance('sales')",
        "* FROM automl_drift('sales', 'sales')",
    ):
        db.refuses("automl_forecast", f"SELECT {call}")
    for function in ("automl_forecast", "automl_timeline", "automl_backtest"):
        db.refuses("does not forecast", f"SELECT * FROM {function}('churn')")
    db.refuses("is a forecast", "SELECT automl_replay('sales')")
    assert "3 active" in checks.models_load(db.rows, lambda model: None)
    db.refuses("is a forecast", "SELECT automl_fit('sales', 'sales')")
    db.refuses("above 0", "SELECT * FROM automl_forecast('sales', level => 80)")
    db.refuses("promotion|sales", "SELECT * FROM automl_forecast('sales', 'customers')")

    db.run("CREATE VIEW spring AS SELECT * FROM sales WHERE day < DATE '2024-04-01'")
    early = "ends with 2024-03-31, and the model was fitted up to 2024-06-30"
    db.refuses(early, "SELECT * FROM automl_forecast('sales', 'spring')")
    db.refuses('no value of "promotion"', "SELECT * FROM automl_forecast('sales', 'everything')")

    db.run("CREATE TABLE nothing AS SELECT * FROM sales WHERE false")
    call = "SELECT automl_fit_forecast($1, $2, $3, $4, '1 min', 'other', $5)"
    for message, arguments in {
        "has no rows": ("nothing", "sales", "day", 7, "{}"),
        'Did you mean "day"': ("sales", "sales", "dy", 7, "{}"),
        "horizon must be": ("sales", "sales", "day", 0, "{}"),
        "has no date": ("sales", "sales", "promotion", 7, "{}"),
        'Did you mean "series"': ("sales", "sales", "day", 7, '{"serie": "shop"}'),
        "a period such as": ("sales", "sales", "day", 7, '{"frequency": "fortnight"}'),
        'Did you mean "theta"': ("sales", "sales", "day", 7, '{"algorithms": "teta"}'),
        "No such table": ("sales", "sales", "day", 7, '{"future": "plans; DROP TABLE plans"}'),
    }.items():
        db.refuses(message, call, *arguments)


def test_raw_orders_with_a_tiny_shop_an_empty_month_and_a_half_month(db):
    odd = "<script>'x' / \"y\""
    db.run(f"""
        CREATE TABLE orders AS
        SELECT 'big' AS "Shop name", 2.5 AS amount,
               TIMESTAMP '2021-01-01' + (i * 240 + i * 7919 % 200) * INTERVAL '1 minute' AS moment
        FROM generate_series(0, 7455) AS s (i);
        INSERT INTO orders VALUES ({literal(odd)}, 3, '2024-04-03 10:00'),
                                  ({literal(odd)}, 4, '2024-04-20');
        DELETE FROM orders WHERE moment >= '2022-03-01' AND moment < '2022-04-01';
        DELETE FROM orders WHERE moment >= '2024-05-16';
        UPDATE orders SET amount = NULL WHERE moment >= '2022-08-01' AND moment < '2022-09-01'
    """)
    fit(db, "orders", "amount", "moment", 3, series="shop NAME", frequency="month")
    rows = db.rows("SELECT series, ts, forecast, low, high FROM automl_forecast('orders')")
    assert [row[:2] for row in rows] == [
        (s, datetime(2024, m, 1)) for s in (odd, "big") for m in (5, 6, 7)
    ]
    assert [row[2] for row in rows] == [7] * 3 + [pytest.approx(450, rel=0.1)] * 3
    assert all(low < forecast < high for _, _, forecast, low, high in rows)
    actual = dict(db.rows("SELECT ts, actual FROM automl_timeline('orders') WHERE series = 'big'"))
    assert (actual[datetime(2022, 3, 1)], actual[datetime(2022, 8, 1)]) == (0, None)
    assert "2024-05-01" in findings(db, "orders")["part_period"]
    assert "<script" not in db.value("SELECT automl_report('orders')")


@pytest.mark.parametrize(
    ("value", "served"),
    [
        (f"sum(CASE WHEN {DIGIT} < '8' THEN 1 ELSE -1 END) OVER (ORDER BY i)", "last value"),
        ("42", "last value"),
        (f"CASE WHEN {DIGIT} = 'a' THEN 5 ELSE 0 END", "zero"),
    ],
    ids=["random walk", "constant", "mostly zeros"],
)  # fmt: skip
def test_where_nothing_beats_naive_it_says_so(db, value, served):
    db.run(f"""
        CREATE TABLE t AS SELECT DATE '2023-01-02' + CAST(i AS integer) AS day, {value} AS y
        FROM generate_series(0, 410) AS s (i) WHERE i % 7 < 5
    """)
    fit(db, "t", "y", "day", 6, algorithms=["mean", "drift", "theta", "tsb"])
    last = db.value("SELECT y FROM t ORDER BY day DESC LIMIT 1")
    days = (19, 20, 21, 22, 23, 26)  # business days
    expected = [("y", datetime(2024, 2, day), last) for day in days]
    assert db.rows("SELECT series, ts, forecast FROM automl_forecast('t')") == expected
    assert re.search(f"{served}.*nothing beat it", findings(db, "t")["naive"])
    assert any(getattr(m, "warning", False) and "naive" in m.text for m in db.messages)


def test_totals_and_times_with_a_zone(db):
    db.run("""
        SET TimeZone = 'Europe/Berlin';
        CREATE TABLE load AS
        SELECT CAST(DATE '2023-10-01' + CAST(i AS integer) AS timestamptz) AS moment, region, meter,
               10.0 * meter + i % 7 + i * meter * 7919 % 5 AS used
        FROM generate_series(0, 179) AS s (i),
             (VALUES ('n', 1), ('n', 2), (NULL, 3)) AS m (region, meter)
        ORDER BY md5(CAST(i AS text))
    """)
    fit(db, "load", "used", "moment", 5, series=["region", "meter"], totals=True)
    db.run("SELECT automl_create_view('load', 'load', 'outlook')")
    db.run("SET TimeZone = 'Asia/Tokyo'")
    ahead = db.rows("""
        SELECT CAST(ts AS date), min(CAST(ts AS time)), sum(forecast) FILTER (WHERE NOT is_total),
               sum(forecast) FILTER (WHERE series = '* / *'), count(meter), count(region)
        FROM outlook WHERE forecast IS NOT NULL GROUP BY 1 ORDER BY 1
    """)
    assert [row[0] for row in ahead[::4]] == [date(2024, 3, 29), date(2024, 4, 2)]
    for _, time, parts, total, *counts in ahead:
        assert (time.hour, parts, counts) == (0, pytest.approx(total), [3, 3])


def test_a_job_fits_and_a_cursor_forecasts(duck):
    duck.run(TABLES)
    call = "SELECT automl_fit_forecast_async('sales', 'sales', 'day', 7, '10 min', NULL, $1)"
    job = duck.value(call, json.dumps(QUICK | {"series": "shop"}))
    assert duck.value("SELECT automl_wait($1)", job) == "sales@1"
    for source in ("", ", 'sales'"):
        query = f"SELECT * FROM automl_forecast('sales'{source})"
        assert duck.connection.raw.execute(query).fetchall() == duck.rows(query) != []


def test_rights(pg, new_role):
    pg.run(TABLES)
    fit(pg, "sales", "sales", "day", 7, series="shop")
    reader, grantee = new_role(), new_role()
    pg.run("SELECT automl_create_view('sales', 'sales', 'outlook')")
    pg.run(f"GRANT SELECT ON outlook TO {reader}; SELECT automl_grant('sales', '{grantee}')")
    whole = pg.rows("SELECT * FROM outlook")

    pg.run(f"SET ROLE {reader}")
    assert pg.rows("SELECT * FROM outlook") == whole
    pg.refuses("ermission denied", "SELECT * FROM automl_forecast('sales')")

    pg.run(f"SET ROLE {grantee}")
    assert len(pg.rows("SELECT * FROM automl_forecast('sales')")) == 14
    for query in (
        "automl_timeline('sales')",
        "automl_backtest('sales')",
        "automl_forecast('sales', 'sales')",
    ):
        pg.refuses("ermission denied", f"SELECT * FROM {query}")
    pg.run("CREATE TABLE mine AS SELECT 1 AS shop, DATE '2024-07-01' AS day, 5 AS sales")
    assert pg.column("SELECT actual FROM automl_timeline('sales', 'mine') WHERE actual > 0") == [5]
    for function in ("automl_forecast", "automl_timeline"):
        from_mine = f"SELECT DISTINCT forecast FROM {function}('sales', 'mine') WHERE forecast > 0"
        assert pg.column(from_mine) == [5]
