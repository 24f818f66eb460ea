"""SQL whose constants are kept apart gives the compiled scorer's answers, and shows none."""

import re

import numpy as np
import psycopg
import pytest
from random_models import chain, echo_model, model_of, random_model, random_rows

from dbautoml.manifest import NULL_TEXT, Column
from dbautoml.quoting import identifier, literal
from dbautoml.scoring import model as m
from dbautoml.scoring.blob import write_blob
from dbautoml.scoring.scorer import Scorer
from dbautoml.scoring.sql import SqlColumn, discreet

FAMILIES = {"float8": "float", "int8": "integer", "timestamp": "moment", "text": "text"}
RANDOM_TYPES = ("float8", "float8", "int8", "timestamp", "text", "text", "float8")


def score(url, model, types, rows):
    """The function's text, and each row's prediction and probabilities."""
    columns = {n: SqlColumn(f"r.{identifier(n)}", FAMILIES[kind]) for n, kind in types.items()}
    sql, constants = discreet.to_sql(model, columns)
    numbers = ", ".join(sql.probabilities or [sql.prediction])
    body = sql.block(f"label := {sql.prediction}; numbers := ARRAY[{numbers}];")
    declared = ", ".join(f"{identifier(name)} {kind}" for name, kind in types.items())
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(
            f"CREATE TEMP TABLE t ({declared}); CREATE TEMP TABLE c AS {constants};"
            f"CREATE FUNCTION pg_temp.f(r t, {discreet.CONSTANTS} c, OUT label text, "
            f"OUT numbers float8[]) LANGUAGE plpgsql AS {literal(body)}"
        )
        with connection.cursor().copy("COPY t FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        call = f"pg_temp.f(t, (SELECT ROW({discreet.UNPACKED})::c FROM c))"
        return body, connection.execute(f"SELECT f.* FROM t, {call} f").fetchall()


@pytest.mark.parametrize(
    ("seed", "kinds"),
    [(seed, ["trees", "symmetric", "linear", "network"]) for seed in range(6)]
    + [(9, ["forest"]), (10, ["forest"]), (11, ["kernel"])],
)
def test_it_equals_the_compiled_scorer(postgres_url, seed, kinds):
    model = random_model(seed, kinds, small=True)
    rows = random_rows(np.random.default_rng(seed), 80)
    types = dict(zip(rows.schema.names, RANDOM_TYPES, strict=True))
    text, scored = score(postgres_url, model, types, [[*row.values()] for row in rows.to_pylist()])
    labels, numbers = zip(*scored, strict=True)
    expected = Scorer(write_blob(model)).score(rows)
    np.testing.assert_allclose(numbers, expected.values, 1e-9, 1e-12)
    if expected.classes is not None:
        assert list(labels) == [model.manifest.classes[each] for each in expected.classes]
    assert not re.search(r"\.\d\d|\.[1-9]", text.replace(repr(2.0**63), ""))


def test_the_categories_of_a_float_are_not_shown(postgres_url):
    model = echo_model(Column("x", "category"), m.TextCode(0, ("70", "0.125", NULL_TEXT)))
    rows = [[70.0], [0.125], [7.0], [float("nan")], [None]]
    text, scored = score(postgres_url, model, {"x": "float8"}, rows)
    assert [numbers[0] for _, numbers in scored] == [0, 1, 3, 2, 2]
    assert "125" not in text


def test_a_value_at_a_threshold_is_not_above_it(postgres_url):
    trees = chain(5)
    model = model_of(Column("x", "number"), (m.Value(0),), trees)
    edges = np.asarray(trees.threshold, float)
    values = [*edges.tolist(), *np.nextafter(edges, np.inf).tolist(), -0.0, None]
    scorer = Scorer(write_blob(model))
    _, scored = score(postgres_url, model, {"x": "float8"}, [[value] for value in values])
    assert [numbers for _, numbers in scored] == [
        scorer.score_row({"x": value}).values[0].tolist() for value in values
    ]
