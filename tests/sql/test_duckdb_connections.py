"""What is particular to DuckDB: connections that are not ours, files, frames and laziness."""

import gc
import json
import subprocess
import sys

import duckdb
import pyarrow as pa
import pytest

import dbautoml
from dbautoml.scoring.scorer import Scorer

QUICK = json.dumps({"algorithms": ["linear"], "skip": ["tune"], "folds": 2})
RISKS = "SELECT automl_predict_proba('churn', c) FROM customers c"


@pytest.fixture
def foreign(duck):
    duck.close()
    with duckdb.connect(duck.location) as connection:
        dbautoml.register(connection)
        yield connection


def test_a_registered_connection_fits_on_the_rows_that_it_sees(foreign):
    foreign.execute("CREATE TEMP TABLE customers AS FROM customers LIMIT 200")
    foreign.execute("BEGIN; DELETE FROM customers WHERE id > 150")
    fit = "SELECT automl_fit('customers', 'churned', '30 s', options := ?)"
    assert foreign.execute(fit, [QUICK]).fetchall() == [("customers@1",)]
    predicted = "SELECT count(automl_predict('customers', c)) FROM customers c"
    assert foreign.execute(predicted).fetchall() == [(150,)]
    foreign.execute("ROLLBACK")
    saved = "SELECT source, source_rows FROM automl.models WHERE name = 'customers'"
    assert foreign.execute(saved).fetchall() == [("temp.main.customers", 150)]


def test_a_registered_connection_scores_into_its_own_schema(foreign):
    foreign.execute("CREATE SCHEMA s; USE s; CREATE TABLE customers AS FROM main.customers LIMIT 5")
    foreign.execute("ALTER TABLE customers ADD tags ENUM('a', 'b')[] DEFAULT ['a']")
    assert foreign.execute("SELECT automl_score('churn', 'customers', 't')").fetchall() == [(5,)]
    foreign.execute("SELECT automl_create_view('churn', 'customers', 'v')").fetchall()
    assert foreign.sql("FROM s.t").fetchall() == foreign.sql("FROM s.v").fetchall()
    assert foreign.sql("FROM s.t").types == foreign.sql("FROM s.v").types
    foreign.execute("DELETE FROM customers")
    assert foreign.execute("SELECT automl_score('churn', 'customers', 't')").fetchall() == [(0,)]
    with pytest.raises(duckdb.Error, match="has no rows"):
        foreign.execute("SELECT automl_fit('customers', 'churned')").fetchall()


def test_functions_outlive_the_connection_that_first_registered_them(duck):
    expected = duck.column(RISKS)
    cursor, other = duck.connection.cursor(), duck.another()
    assert cursor.execute(RISKS).fetchall() == duck.rows(RISKS)
    duck.connection.close()
    del cursor
    gc.collect()
    assert other.column(RISKS) == expected


def test_files_and_frames_are_sources(duck, tmp_path):
    parquet, csv = tmp_path / "past sales.parquet", tmp_path / "it's new.csv"
    duck.connection.sql("FROM customers").write_parquet(str(parquet))
    duck.connection.sql("FROM customers LIMIT 9").write_csv(str(csv))
    assert duck.fit(str(parquet), "churned") == "past sales@1"
    duck.connection.register("frame", duck.connection.sql("FROM customers").to_arrow_table()[:7])
    score = "SELECT automl_score('past sales', $1, 'scored')"
    assert [duck.value(score, source) for source in (str(csv), "frame")] == [9, 7]
    duck.refuses("No such file", score, str(tmp_path / "none.csv"))
    quoted = str(csv).replace("'", "''")
    assert len(duck.rows(f"SELECT automl_predict('past sales', *) FROM '{quoted}'")) == 9


def test_the_callers_variables_are_tables_and_ours_are_not(duck):
    query = duck.connection.sql("FROM customers LIMIT 3").to_arrow_table()
    assert duck.connection.execute(
        "SELECT count(automl_predict('churn', *)) FROM query"
    ).fetchall() == [(len(query),)]
    with pytest.raises(duckdb.InvalidInputException, match="No such table"):
        duck.connection.execute("SELECT automl_score('churn', 'arguments', 't')")


@pytest.mark.parametrize("tail", ["", "FROM range(1)"])
def test_a_lazy_relation_makes_its_call_exactly_once(duck, tail):
    relation = duck.connection.sql(f"SELECT automl_import('copy', automl_export('spend')) {tail}")
    count = "SELECT count(*) FROM automl.models WHERE name = 'copy'"
    assert duck.value(count) == 1
    assert "copy@1" in str(relation) and relation.fetchall() == [("copy@1",)]
    assert duck.value(count) == 1


@pytest.mark.parametrize("ending", ["", "; SELECT 1"])
def test_calls_that_write_are_all_made_though_nobody_reads_their_rows(duck, ending):
    call = "SELECT automl_promote(name || '@1') FROM automl.models WHERE name ="
    duck.connection.execute(f"{call} 'churn' UNION ALL {call} 'spend'{ending}")
    promoted = "SELECT name FROM automl.promotions WHERE reason = 'promote'"
    assert duck.connection.sql(promoted).fetchall() == [("churn",), ("spend",)]
    duck.connection.execute("SELECT automl_promote('churn@1')").fetchone()
    duck.connection.register("one", pa.table({"x": [1]}))
    assert duck.connection.sql("FROM one", alias="o").select("o.x").fetchall() == [(1,)]


def test_rows_keep_their_order_across_threads(duck):
    duck.run(
        "CREATE TABLE many AS SELECT range AS n, c.* "
        "FROM range(300000), customers c WHERE id = 1 ORDER BY n"
    )
    table = duck.connection.sql("SELECT n, automl_predict('spend', *) FROM many").to_arrow_table()
    assert table["n"].equals(pa.chunked_array([range(300_000)]))


def test_a_view_runs_the_model_once_for_each_row(duck, monkeypatch):
    duck.run(
        "CREATE TABLE many AS SELECT c.* REPLACE (tenure + range AS tenure) "
        "FROM customers c, range(500)"
    )
    duck.value("SELECT automl_create_view('churn', 'many', 'live')")
    scored, score = [], Scorer.score
    monkeypatch.setattr(
        Scorer,
        "score",
        lambda self, rows, *rest: scored.append(len(rows)) or score(self, rows, *rest),
    )
    duck.rows("SELECT max(prediction), max(probability) FROM live")
    assert sum(scored) == 300_000


def test_a_file_named_like_the_catalog_works(duck, tmp_path):
    blob = duck.value("SELECT automl_export('churn')")
    customers = duck.connection.sql("FROM customers").to_arrow_table()
    with dbautoml.connect(tmp_path / "automl.duckdb") as connection:
        connection.register("given", customers)
        connection.execute("CREATE TABLE customers AS FROM given")
        connection.execute("SELECT automl_import('churn', ?)", [blob])
        connection.execute("SELECT automl_create_view('churn', 'customers', 'live')")
        assert connection.cursor().execute("SELECT name FROM automl.models").fetchall() == [
            ("churn",)
        ]
    with duckdb.connect(tmp_path / "automl.duckdb") as connection:
        dbautoml.register(connection)
        assert connection.execute("SELECT probability FROM live").fetchall() == duck.rows(RISKS)


def test_a_read_only_file_scores_and_refuses_a_fit_at_once(duck, tmp_path):
    expected = duck.rows(RISKS)
    duck.close()
    with dbautoml.connect(duck.location, read_only=True) as connection:
        assert connection.execute(RISKS).fetchall() == expected
        with pytest.raises(duckdb.Error, match="read-only"):
            connection.execute("SELECT automl_fit('customers', 'churned', '1 h')")
    duckdb.connect(tmp_path / "bare.duckdb").close()
    with (
        dbautoml.connect(tmp_path / "bare.duckdb", read_only=True) as connection,
        pytest.raises(duckdb.Error, match="No such model"),
    ):
        connection.execute("SELECT automl_export('churn')")


def test_models_survive_export_and_import_of_the_database(duck, tmp_path):
    duck.value("SELECT automl_create_view('churn', 'customers', 'live')")
    duck.run(f"EXPORT DATABASE '{tmp_path / 'dump'}'")
    with dbautoml.connect() as connection:
        connection.execute(f"IMPORT DATABASE '{tmp_path / 'dump'}'")
        assert connection.execute("FROM live").fetchall() == duck.rows("FROM live")


def test_a_newer_catalog_is_refused(duck):
    duck.run("INSERT INTO automl.migrations VALUES (9999)")
    with pytest.raises(dbautoml.AutoMLError, match="newer dbautoml"):
        duck.reopened()


def test_a_star_on_a_lateral_subquery_leaves_the_transaction_open(duck):
    with duck.transaction():
        lateral = "FROM customers k, LATERAL (SELECT k.*) s WHERE k.id = 1"
        assert (
            duck.rows(f"SELECT automl_predict_proba('churn', s.*) {lateral}")
            == duck.rows(RISKS)[:1]
        )


@pytest.mark.parametrize("ending", ["close", "forget"])
@pytest.mark.parametrize("ours", [True, False])
def test_the_file_is_free_once_its_connection_has_gone(duck, ours, ending):
    duck.close()

    def use():
        connection = (dbautoml if ours else duckdb).connect(duck.location)
        if not ours:
            dbautoml.register(connection)
        connection.execute(RISKS).fetchall()
        connection.execute(
            "SELECT automl_score('churn', 'customers', 't') FROM range(1)"
        ).fetchall()
        return connection

    kept = use()
    if ending == "close":
        kept.close()
    else:
        del kept
    opening = "import duckdb, sys; duckdb.connect(sys.argv[1]).execute('FROM t')"
    subprocess.run([sys.executable, "-c", opening, duck.location], check=True)


def test_outputs_may_go_to_another_database_or_be_temporary(duck):
    duck.run("ATTACH ':memory:' AS other; CREATE TABLE other.customers AS FROM customers LIMIT 3")
    duck.value("SELECT automl_create_view('churn', 'customers', 'other.live')")
    assert duck.value("SELECT count(prediction) FROM other.live") == 600
    duck.value(
        "SELECT automl_score('churn', 'other.customers', 'temp.scored', {'probabilities': true})"
    )
    assert duck.value("SELECT count(probabilities) FROM temp.scored") == 3


def test_a_model_that_varies_by_row_is_refused_by_name(duck):
    duck.refuses("must be a constant", "SELECT automl_predict(plan, *) FROM customers")
    with pytest.raises(duckdb.BinderException, match="from_json"):
        duck.run("SELECT automl_predict('churn', *), from_json('1', plan) FROM customers")
