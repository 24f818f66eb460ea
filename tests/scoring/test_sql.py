"""A model written as plain SQL gives the compiled scorer's answers, on both engines."""

from dataclasses import replace

import duckdb
import numpy as np
import psycopg
import pytest
from random_models import chain, echo_model, model_of, random_model, random_rows

from dbautoml.errors import InvalidArgument
from dbautoml.manifest import NULL_TEXT, Column
from dbautoml.quoting import identifier, literal
from dbautoml.scoring import model as m
from dbautoml.scoring.blob import write_blob
from dbautoml.scoring.scorer import Scorer
from dbautoml.scoring.sql import SqlColumn, obstacle, to_sql

FAMILIES = {
    "float8": "float",
    "float4": "float",
    "int8": "integer",
    "decimal(20, 3)": "decimal",
    "boolean": "boolean",
    "text": "text",
    "date": "moment",
    "timestamp": "moment",
    "timestamptz": "moment",
    "interval": "duration",
    "time": "duration",
}
RANDOM_TYPES = ("float8", "float8", "int8", "timestamp", "text", "text", "float8")


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.execute = dialect, lambda sql: connection.execute(sql)
        self.execute("SET TimeZone = 'Asia/Kolkata'")

    def load(self, types, rows):
        columns = ", ".join(f"{identifier(name)} {kind}" for name, kind in types.items())
        cells = ([literal(str(v)) if v is not None else "NULL" for v in row] for row in rows)
        values = ", ".join(f"({n}, {', '.join(row)})" for n, row in enumerate(cells))
        self.execute(f"CREATE TEMP TABLE t (n int, {columns}); INSERT INTO t VALUES {values}")
        self.types = types

    def score(self, model):
        """Each row's prediction, probability and probabilities."""
        table = "r." if self.dialect == "postgres" else ""
        columns = {n: SqlColumn(table + identifier(n), FAMILIES[t]) for n, t in self.types.items()}
        sql = to_sql(model, self.dialect, columns, max_terms=10**6)
        numbers = ", ".join([sql.probability or sql.prediction, *sql.probabilities])
        results = f"CAST({sql.prediction} AS text), ARRAY[{numbers}]"
        if self.dialect == "duckdb":
            return self.execute(f"SELECT {results} FROM {sql.subquery('t')} ORDER BY n").fetchall()
        body = literal(sql.block(f"SELECT {results} INTO label, numbers;"))
        self.execute(
            "CREATE FUNCTION pg_temp.f(r t, OUT label text, OUT numbers float8[]) "
            f"LANGUAGE plpgsql AS {body}"
        )
        return self.execute("SELECT f.* FROM t, pg_temp.f(t) f ORDER BY n").fetchall()


@pytest.fixture(params=["duckdb", "postgres"])
def database(request):
    if request.param == "duckdb":
        connection = duckdb.connect()
    else:
        connection = psycopg.connect(request.getfixturevalue("postgres_url"), autocommit=True)
    with connection:
        yield Database(request.param, connection)


def read_in_sql(database, kind, texts, column, feature):
    database.load({"x": kind}, [[text] for text in texts])
    return [numbers[0] for _, numbers in database.score(echo_model(column, feature))]


@pytest.mark.parametrize(
    ("seed", "kinds"),
    [(seed, ["trees", "symmetric", "linear", "network"]) for seed in range(9)]
    + [(9, ["forest"]), (10, ["forest"]), (11, ["kernel"]), (12, ["kernel"])],
)
def test_sql_equals_the_compiled_scorer(database, seed, kinds):
    model, rows = (
        random_model(seed, kinds, small=True),
        random_rows(np.random.default_rng(seed), 80),
    )
    types = dict(zip(rows.schema.names, RANDOM_TYPES, strict=True))
    database.load(types, [row.values() for row in rows.to_pylist()])
    labels, numbers = zip(*database.score(model), strict=True)
    expected, numbers = Scorer(write_blob(model)).score(rows), np.array(numbers)
    if expected.classes is None:
        np.testing.assert_allclose(numbers, expected.values, 1e-9)
        return
    np.testing.assert_allclose(numbers[:, 1:], expected.values, 1e-9, 1e-12)
    assert list(labels) == [model.manifest.classes[each] for each in expected.classes]
    shown = 1 if model.manifest.task == "binary" else expected.classes
    np.testing.assert_allclose(numbers[:, 0], expected.values[np.arange(80), shown], 1e-9)


NUMBER, DATE = Column("x", "number"), Column("x", "date")
NUMBER_TEXTS = [" 1,234.50", "-$12", "12 %", "+.5E3", "7.", "", "N/A", "Ask", "TRUE", "1\u202f000"]
DATE_TEXTS = ["2020-02-29", "1969-12-31T23:59:59.25-05:30", "2020-01-01 10:00Z", "infinity"]


@pytest.mark.parametrize(
    ("kind", "column", "texts"),
    [
        ("float8", NUMBER, ["0.1", "NaN", "Infinity", "-Infinity"]),
        ("float8", replace(NUMBER, single_precision=True), ["0.1", "1e300", "1e-60", "NaN"]),
        ("float4", replace(NUMBER, single_precision=True), ["0.1"]),
        ("decimal(20, 3)", NUMBER, ["0.300", "12345678901234567.891"]),
        ("boolean", NUMBER, ["true", "false"]),
        ("interval", NUMBER, ["1 year 2 months 3 days 04:00:00.5"]),
        ("time", NUMBER, ["01:02:03.5"]),
        ("text", replace(NUMBER, missing_words=("ask",)), NUMBER_TEXTS),
        ("text", replace(NUMBER, decimal_comma=True), ["1.234,5 €"]),
        ("date", DATE, ["2020-02-29", "infinity"]),
        ("timestamp", DATE, ["2020-02-29 01:02:03.123456", "-infinity"]),
        ("timestamptz", DATE, ["2020-02-29 01:02:03+02"]),
        ("text", DATE, DATE_TEXTS),
        ("text", replace(DATE, date_format="%d/%m/%Y"), ["1/2/2020", *DATE_TEXTS]),
        ("text", replace(DATE, date_format="%B %d, %y %I:%M %p"), ["May 2, 70 12:01 AM"]),
        ("int8", replace(DATE, date_format="%Y%m%d"), ["20200229"]),
    ],
)
def test_values_read_alike(database, kind, column, texts):
    scorer, texts = Scorer(write_blob(echo_model(column, m.Value(0)))), [*texts, None]
    expected = [scorer.score_row({"x": text}).values[0, 0] for text in texts]
    assert read_in_sql(database, kind, texts, column, m.Value(0)) == expected


LEVELS = ("7", "0.5", "true", "a'; --\\{0}", "007", "70", NULL_TEXT)


@pytest.mark.parametrize(
    ("kind", "texts", "codes"),
    [
        ("text", ["7  ", "a'; --\\{0}", "007", "TRUE"], [0, 3, 4, 7]),
        ("int8", ["7", "70", "8"], [0, 5, 7]),
        ("decimal(20, 3)", ["7", "0.5", "70", "0"], [0, 1, 5, 7]),
        ("float8", ["7", "0.5", "8", "NaN"], [0, 1, 7, 6]),
        ("boolean", ["true", "false"], [2, 7]),
    ],
)
def test_categories_read_alike(database, kind, texts, codes):
    column, feature = Column("x", "category"), m.TextCode(0, LEVELS)
    assert read_in_sql(database, kind, [*texts, None], column, feature) == [*codes, 6]


@pytest.mark.parametrize("column", [NUMBER, DATE])
def test_unreadable_text_is_an_error_that_names_the_column(database, column):
    with pytest.raises((duckdb.Error, psycopg.Error), match='column "x" holds abc'):
        read_in_sql(database, "text", ["abc"], column, m.Value(0))


def test_the_deepest_tree_allowed_runs(database):
    database.load({"x": "float8"}, [[0], [57], [500]])
    scored = database.score(model_of(NUMBER, (m.Value(0),), chain(100)))
    assert [numbers for _, numbers in scored] == [[0], [57], [100]]


def test_obstacles_are_named():
    assert obstacle(random_model(0, ["trees"])) is None
    assert "terms" in obstacle(random_model(0, ["trees"]), max_terms=100)
    assert "100 levels" in obstacle(model_of(NUMBER, (m.Value(0),), chain(101)))
    with pytest.raises(InvalidArgument, match="of a kind"):
        to_sql(random_model(0, ["neighbours"]), "duckdb", {})
