"""The limits of docs/limits.md: what is past one is refused by name, and what is below works."""

import json
from pathlib import Path

import pytest

from dbautoml import limits
from dbautoml.manifest import MOST_CHARACTERS
from dbautoml.records import Progress
from dbautoml.workflows import lifecycle

FIT = "SELECT automl_fit('customers', 'churned', $1, $2, $3)"


def test_the_manual_states_each_limit():
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()
    stated = [value for name, value in vars(limits).items() if name.startswith("MAX_")]
    stated = [each for each in stated if each != limits.MAX_BUDGET_SECONDS]
    assert [each for each in (*stated, MOST_CHARACTERS) if f"{each:,}" not in page] == []


def test_arguments_past_a_limit_are_refused_briefly_and_before_training(db):
    for complaint, arguments in {
        "at most a year": ("367 days", "m", "{}"),
        "at most 200 characters": ("1 h", "m" * 201, "{}"),
        "more than 4,000,000 characters": ("1 h", "m", "{}" + " " * 4_000_000),
        "not valid JSON": ("1 h", "m", '{"seed": ' + "[" * 1_000_000),
        '"seed" takes': ("1 h", "m", '{"seed": ' + "[" * 200 + "]" * 200 + "}"),
        "No such column": ("1 h", "m", json.dumps({"exclude": "x" * 1_000_000})),
        '"exclude" twice': ("1 h", "m", '{"exclude": "plan", "exclude": "id"}'),
        "No such option": ("1 h", "m", r'{"\u0000\ud800": 1}'),
    }.items():
        assert len(str(db.refuses(complaint, FIT, *arguments))) < 5_000
    assert not any(isinstance(message, Progress) for message in db.messages)


def test_too_many_columns_are_refused(empty_duck):
    """Postgres itself allows only 1,600."""
    columns = ", ".join(f"x{at} int" for at in range(limits.MAX_COLUMNS + 1))
    empty_duck.run(f"CREATE TABLE t ({columns})")
    empty_duck.refuses("25,001 columns .* limit is 25,000", "SELECT automl_fit('t', 'x0')")


@pytest.mark.parametrize(
    ("label", "complaint"),
    [
        ("'c' || i", "20,000 classes, and the limit is 1,000"),
        ("repeat('x', 1000) || i % 2", "label of 1,001 characters, and the limit is 1,000"),
    ],
)
def test_too_many_classes_or_too_long_a_label_are_refused(empty, label, complaint):
    empty.run(f"CREATE TABLE t AS SELECT i, {label} AS y FROM generate_series(1, 20000) AS s (i)")
    empty.refuses(complaint, "SELECT automl_fit('t', 'y', '1 h')")


def test_too_large_a_blob_is_refused(duck, monkeypatch):
    monkeypatch.setattr(lifecycle, "MAX_BLOB_BYTES", 1_000)
    duck.refuses("more than 1,000", "SELECT automl_import('m', automl_export('churn'))")


def test_many_classes_take_fewer_rows_and_lose_none_of_them(empty_duck):
    empty_duck.run(
        "CREATE TABLE t AS SELECT 1 AS x, 'c' || least(i, 99) AS y FROM range(9000) AS s (i)"
    )
    empty_duck.fit("t", "y", budget="1 h", memory="420 MB")
    total, used = empty_duck.rows("SELECT source_rows, training_rows FROM automl.models")[0]
    assert total == 9_000 and used < 2_000
    assert len(empty_duck.json("SELECT automl_probabilities('t', *) FROM t LIMIT 1")) == 100


def test_cells_of_ten_megabytes_are_read_and_not_kept(empty):
    empty.run("""
        CREATE TABLE t AS SELECT i % 2 AS y,
            CASE WHEN i = 1 THEN repeat('bad word ', 1200000)
                 ELSE 'this one is ' || (ARRAY['good ', 'bad '])[1 + i % 2] || i END AS note,
            CASE WHEN i = 2 THEN repeat('1-', 5000000) ELSE 'k' || i % 3 END AS kind
        FROM (SELECT CAST(n AS integer) AS i FROM generate_series(1, 100) AS s (n)) AS numbers
    """)
    empty.fit("t", "y", budget="1 h", skip=["tune", "stacking", "features"])
    assert empty.value("SELECT count(*) FROM t WHERE automl_predict('t', *) = y") == 100
    assert len(empty.value("SELECT automl_export('t')")) < 200_000
