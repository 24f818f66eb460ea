"""On any schema and with any algorithm, a model gives a row one answer, however it is asked."""

import json
import random

import numpy as np
import pytest

from dbautoml.quoting import identifier, literal
from dbautoml.scoring.stock import run_stock
from dbautoml.training import algorithms

ROWS = 160
NAMES = ["a b", "select", 'q"t', "Größe", "prediction", "T", "%s", "$1", "x.y", "名前", "it's", "?"]
# Each SQL type, with the text of its value for a whole number from 0 to 39.
TYPES = [
    ("boolean", lambda n: str(n > 17)),
    ("smallint", lambda n: str(n - 20)),
    ("bigint", lambda n: str(1_700_000_000_000 + 1000 * n)),
    ("real", lambda n: str(n / 10)),
    ("double precision", lambda n: {0: "NaN", 39: "Infinity"}.get(n, repr(1.7**n / 3))),
    ("numeric(12, 3)", lambda n: f"{n * 1.001:.3f}"),
    ("date", lambda n: f"{1965 + n}-0{1 + n % 9}-28"),
    ("timestamp", lambda n: f"2024-02-29 {n // 2:02}:{n:02}:00.25"),
    ("timestamptz", lambda n: f"2024-03-31 {n // 2:02}:30:00+05:45"),
    ("time", lambda n: f"{n // 2:02}:{n:02}:01"),
    ("interval", lambda n: f"{n} days {n % 5} hours"),
    ("uuid", lambda n: f"{n // 8:08}-aaaa-bbbb-cccc-000000000000"),
    ("text", lambda n: ["", " a", "É", "a\\b", "it's", "None", "🙂", "b "][n // 5]),
    ("text", lambda n: f"level {n}"),
    ("text", lambda n: f"${n + 1},200.50" if n else "n/a"),
    ("text", lambda n: f"{13 + n % 15}/{1 + n // 4}/2021"),
    ("json", lambda n: json.dumps({"n": n})),
]


def random_table(seed, task):
    """As SQL that both engines read. The target follows the first three columns."""
    generator = random.Random(seed)
    kinds = [("integer", str), *generator.sample(TYPES, generator.randint(3, 9))]
    names, rows = generator.sample(NAMES, len(kinds)), []
    for number in range(ROWS):
        drawn = [generator.randrange(40) for _ in kinds]
        cells = [
            "NULL" if number == 0 or generator.random() < 0.08 else literal(spell(n))
            for n, (_, spell) in zip(drawn, kinds, strict=True)
        ]
        level = 3 * drawn[0] + drawn[1] + drawn[2]
        target = {"binary": level > 100, "multiclass": f"'c{level // 70}'", "regression": level}
        rows.append(f"({number}, {target[task]}, {', '.join(cells)})")
    columns = ", ".join(
        f"{identifier(n)} {kind}" for n, (kind, _) in zip(names, kinds, strict=True)
    )
    kind = {"binary": "boolean", "multiclass": "text", "regression": "double precision"}[task]
    return f"CREATE TABLE t (id int, y {kind}, {columns}); INSERT INTO t VALUES {', '.join(rows)}"


@pytest.mark.parametrize(("seed", "algorithm"), list(enumerate(algorithms.names())))
def test_every_path_gives_the_same_answer(open_duckdb, empty_pg, tmp_path, seed, algorithm):
    task = ("binary", "regression", "multiclass")[seed % 3]
    task = task if algorithms.suits(algorithm, task) else "multiclass"
    duck = open_duckdb(tmp_path / "random.duckdb")
    for db in (duck, empty_pg):
        db.run(random_table(seed, task))
    home, away = (duck, empty_pg) if seed % 2 else (empty_pg, duck)
    lean = ["tune", "stacking", "features"]
    home.fit("t", "y", budget="1 h", algorithms=[algorithm], skip=lean)
    served = "SELECT algorithm FROM automl.leaderboard WHERE weight > 0"
    assert algorithm in home.column(served)
    blob = home.value("SELECT automl_export('t')")
    away.value("SELECT automl_import('t', $1)", blob)

    stock = run_stock(blob, duck.connection.sql("FROM t ORDER BY id").to_arrow_table()).values
    expected = stock[:, 1] if task == "binary" else stock.max(axis=1)
    assert np.ptp(expected) > 0
    is_number = task == "regression"
    column, call = ("prediction", "predict") if is_number else ("probability", "probability")
    query = f"SELECT automl_{call}('t', *) FROM t"
    for db in (duck, empty_pg):
        db.run("SET TimeZone = 'Pacific/Chatham'")
        db.value("SELECT automl_score('t', 't', 'scored')")
        scored = db.run("SELECT * FROM scored ORDER BY id")
        names = [each[0] for each in scored.description]
        at = names.index(f"automl_{column}" if f"automl_{column}" in names else column)
        np.testing.assert_allclose([row[at] for row in scored.fetchall()], expected, 1e-6, 1e-9)
        np.testing.assert_allclose(db.column(f"{query} ORDER BY id"), expected, 1e-6, 1e-9)
        fresh = db.reopened()
        for row in (0, 7):
            assert fresh.value(f"{query} WHERE id = {row}") == pytest.approx(expected[row])
        db.close()
