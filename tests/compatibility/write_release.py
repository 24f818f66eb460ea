"""Writes this release's models and catalogs, with their answers, for every later release to open.

    uv run tests/compatibility/write_release.py

It needs Postgres with PL/Python, and refuses to replace a release's folder.
"""

import json
import lzma
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import dbautoml
from dbautoml.engines.postgres.throwaway import throwaway_server
from dbautoml.scoring.blob import write_blob

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parent / "scoring"), str(HERE.parent / "text")]

from random_models import random_model  # noqa: E402
from tickets import write_encoder  # noqa: E402

TABLES = """
    CREATE TABLE people AS
    SELECT id, nullif(age, 7) AS age, CAST(id * 613 % 2003 / 100.0 AS real) AS fee, plan,
           DATE '2024-01-01' - id * 37 % 900 AS joined, '1,' || 200 + id % 37 || '.50' AS amount,
           'hello ' || (ARRAY['please', 'help', 'my', 'team', 'why'])[1 + id * 7 % 5] || ' '
               || topic || ' ' || (ARRAY['again', 'today', 'order'])[1 + id % 3]
               || ' ' || id AS note,
           age + id * 7919 % 41 + 20 * (id % 3) > 70 AS churned, topic,
           CASE WHEN age + id % 11 < 25 THEN 7 WHEN age + id % 11 < 45 THEN 8 ELSE 10 END AS tier,
           CAST(age * (1 + id % 3) + id * 7919 % 11 AS double precision) AS spend,
           CASE WHEN age > 30 THEN ARRAY[plan, 'old'] ELSE ARRAY[plan] END AS tags
    FROM (
        SELECT CAST(n AS integer) AS id, CAST(n * 31 % 60 AS integer) AS age,
               (ARRAY['basic', 'plus', 'größer'])[1 + n % 3] AS plan,
               (ARRAY['invoice', 'password', 'курьер', 'refund'])[1 + n % 4] AS topic
        FROM generate_series(1, 160) AS s (n)
    ) AS drawn;
    CREATE TABLE probes AS SELECT * FROM people WHERE id <= 12;
    INSERT INTO probes (id, age, plan, note) VALUES (0, NULL, NULL, NULL), (-1, 200, 'new', 'Ω?');
    CREATE VIEW edges AS
    SELECT id, fee / 4 - 3 AS x, age / 16.0 AS "a""b", id % 6 - 1 AS prediction, joined AS "/0",
           (ARRAY['a', 'né', 'new'])[1 + id % 4] AS "Größe (m²)",
           (ARRAY['a', 'b'])[1 + id % 3] AS "select", 0 AS unused
    FROM probes;
    CREATE TABLE history AS
    SELECT shop, DATE '2024-01-01' + n AS day, n * 37 % 11 = shop AS promotion,
           (100 * shop + 2 * n + 20 * (n % 7) + n * 7919 % 13)
               * (1 + CAST(n * 37 % 11 = shop AS int)) AS sold,
           100 * shop + 3 * n + n * 7919 % 29 AS visits, 50 + n * 7919 % 13 + 9 * (n % 5) AS calls
    FROM (SELECT CAST(i AS integer) AS n FROM generate_series(0, 169) AS s (i)) AS days,
         (VALUES (1), (2)) AS shops (shop);
    CREATE TABLE plans AS SELECT shop, day, promotion FROM history;
    CREATE TABLE sales AS SELECT * FROM history WHERE day < DATE '2024-06-01';
    CREATE TABLE newer AS SELECT * FROM history WHERE day < DATE '2024-06-10'
"""
FEATURES = ["age", "fee", "plan", "joined", "amount"]
COLUMNS = [*FEATURES, "note", "churned", "topic", "tier", "spend", "tags"]
TEXT = {"algorithms": ["linear"], "types": {"note": "text"}}
# Each model's target, features and options.
FITS = {
    "binary": ("churned", FEATURES, {"algorithms": ["decision_tree"], "metric": "f1"}),
    "multiclass": ("tier", FEATURES, {"algorithms": ["naive_bayes"]}),
    "regression": ("spend", FEATURES, {"algorithms": ["knn"]}),
    "multilabel": ("tags", FEATURES, {"algorithms": ["linear"]}),
    "ngrams": ("topic", ["note"], TEXT),
    "encoder": ("topic", ["note"], TEXT | {"text": "embed"}),
}
# No fit is sure to use every kind of feature and body, and these stacks do.
STACKS = {
    "stacked_trees": (1, ["trees", "forest"]),
    "stacked_symmetric": (3, ["symmetric", "kernel"]),
    "stacked_networks": (2, ["network", "linear"]),
}
FORECASTS = {
    "forecast": ("sold", {"algorithms": ["hw_additive"], "future": "plans", "totals": True}),
    "forecast_theta": ("visits", {"algorithms": ["theta"]}),
    "forecast_linear": ("calls", {"algorithms": ["linear"], "seasons": []}),
    "forecast_trees": ("calls", {"algorithms": ["lightgbm"], "seasons": []}),
}
CATALOG_QUERIES = [
    "SELECT name, version, active, task, target, metric, score FROM automl.models ORDER BY 1, 2",
    "SELECT name, version, feature, type, used, reason FROM automl.features ORDER BY 1, 2, 3",
    "SELECT name, version, kind, message FROM automl.findings ORDER BY 1, 2, 3, 4",
    "SELECT name, version, previous, reason FROM automl.promotions ORDER BY 1, 2, 4",
    "SELECT id, name, state FROM automl.jobs ORDER BY 1",
    "SELECT setting, value FROM automl.settings ORDER BY 1",
    *(f"SELECT count(*) FROM automl.{view}" for view in ("leaderboard", "trials", "stages")),
    *(
        f"SELECT id, prediction, probability, model_version FROM {name} ORDER BY id"
        for name in ("live", "plain", "scored")
    ),
    "SELECT series, CAST(ts AS text), actual, forecast FROM outlook ORDER BY 1, 2",
]


def fit_arguments(name):
    target, features, options = FITS[name]
    others = [column for column in COLUMNS if column not in (target, *features)]
    quick = {"skip": ["tune", "stacking"], "folds": 2, "exclude": others}
    if "text" in options:
        quick["encoder"] = str(Path("tiny_encoder").resolve())
    return [target, name, json.dumps(quick | options)]


def fit(connection, name):
    connection.execute("SELECT automl_fit('people', $1, '1 h', $2, $3)", fit_arguments(name))


def fit_forecast(connection, name):
    target, options = FORECASTS[name]
    call = "SELECT automl_fit_forecast('sales', $1, 'day', 5, '1 h', $2, $3)"
    connection.execute(call, [target, name, json.dumps({"series": "shop"} | options)])


def queries_for(name):
    if name in FORECASTS:
        future = ", future => 'plans'" * ("future" in FORECASTS[name][1])
        return [
            f"SELECT series, CAST(ts AS text), forecast, low, high FROM automl_forecast({given})"
            for given in (f"'{name}'", f"'{name}', 'newer'{future}")
        ]
    is_number = name in ("regression", "stacked_networks")
    calls = f"automl_predict('{name}', p)"
    if name not in STACKS:
        calls += f", automl_{'predict_interval' if is_number else 'probabilities'}('{name}', p)"
    elif not is_number:
        calls = f"automl_probabilities('{name}', p)"
    return [f"SELECT {calls} FROM {'edges' if name in STACKS else 'probes'} p ORDER BY id"]


def answers(connection, queries):
    """DuckDB's client gives JSON as text, and Postgres's as what it holds."""

    def parsed(value):
        return json.loads(value) if isinstance(value, str) and value.startswith("{") else value

    rows = {query: connection.execute(query).fetchall() for query in queries}
    return {query: [list(map(parsed, row)) for row in found] for query, found in rows.items()}


def make_models(connection):
    connection.execute(TABLES)
    for name in FITS:
        fit(connection, name)
    for name in FORECASTS:
        fit_forecast(connection, name)
    for name, (seed, kinds) in STACKS.items():
        blob = write_blob(random_model(seed, kinds, small=True))
        connection.execute("SELECT automl_import($1, $2)", [name, blob])
    names = [*FITS, *STACKS, *FORECASTS]
    export = "SELECT automl_export($1)"
    blobs = {name: connection.execute(export, [name]).fetchone()[0] for name in names}
    return blobs, {name: answers(connection, queries_for(name)) for name in names}


def fill_catalog(connection, blobs, is_duckdb):
    connection.execute(TABLES)
    fit(connection, "multilabel")
    fit_forecast(connection, "forecast")
    queue = "SELECT automl_fit_async('people', $1, '1 h', $2, $3)"
    (job,) = connection.execute(queue, fit_arguments("binary")).fetchone()
    if is_duckdb:
        connection.execute("SELECT automl_wait($1)", [job]).fetchall()
    else:  # With no worker, the job stays queued.
        fit(connection, "binary")
    for name in ("binary", "encoder"):
        connection.execute("SELECT automl_import($1, $2)", [name, blobs[name]])
    for call in (
        "automl_promote('binary@1')",
        "automl_grant('binary', 'pg_monitor')",
        "automl_set('max_threads', '1')",
        "automl_score('binary', 'probes', 'scored')",
        "automl_create_view('binary', 'probes', 'live')",
        "automl_create_view('binary', 'probes', 'plain', '{\"sql\": true}')",
        "automl_create_view('forecast', 'newer', 'outlook')",
    ):
        connection.execute(f"SELECT {call}").fetchall()
    scoring = [
        query for name in ("multilabel", "encoder", "forecast") for query in queries_for(name)
    ]
    return answers(connection, CATALOG_QUERIES + scoring)


def release_files():
    """Run in an empty folder."""
    Path("tiny_encoder").mkdir()
    write_encoder(Path("tiny_encoder"), size=16, blocks=1)
    with dbautoml.connect() as connection:
        blobs, recorded = make_models(connection)
    expected = {"tables": TABLES, "models": recorded}
    with dbautoml.connect("shop.duckdb") as connection:
        expected["duckdb"] = fill_catalog(connection, blobs, is_duckdb=True)
    with throwaway_server() as server, dbautoml.connect(server.url()) as connection:
        connection.execute("CREATE EXTENSION IF NOT EXISTS automl")
        expected["postgres"] = fill_catalog(connection, blobs, is_duckdb=False)
        dump = subprocess.check_output([server.bin / "pg_dump", "-Fc", "-Z0", server.url()])
    return {
        **{f"{name}.onnx": blob for name, blob in blobs.items()},
        "shop.duckdb": Path("shop.duckdb").read_bytes(),
        "shop.pgdump": dump,
        "expected.json": json.dumps(expected, ensure_ascii=False).encode(),
    }


def main():
    folder = HERE / "released" / dbautoml.__version__
    if folder.exists():
        sys.exit(f"{folder} exists, and what a release wrote is never written again.")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        files = release_files()
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / f"{name}.xz").write_bytes(lzma.compress(content))


if __name__ == "__main__":
    main()
