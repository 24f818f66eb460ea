"""What is particular to Postgres: its type, plans, clients, and dumps."""

import subprocess

import psycopg
import pytest
import sqlalchemy

TOTAL = "SELECT sum(automl_predict_proba('churn', c)::numeric) FROM customers c"


@pytest.fixture
def plain(pg):
    """Runs a query on a connection that is not ours, and gives its first value."""
    with psycopg.connect(pg.location, autocommit=True) as connection:
        yield lambda sql: connection.execute(sql).fetchone()[0]


def test_a_prediction_behaves_as_its_target_would(pg, plain):
    numbers = pg.column("SELECT automl_predict('spend', c) FROM customers c")
    scored = "(SELECT id, automl_predict('spend', c) AS p FROM customers c) s"
    assert max(numbers) > 10 and plain(f"SELECT avg(p) FROM {scored}") == pytest.approx(
        sum(numbers) / 600
    )
    assert float(plain(f"SELECT max(p) FROM {scored}")) == max(numbers)
    assert plain(f"SELECT count(*) FROM {scored} WHERE p > 50") == sum(n > 50 for n in numbers)
    assert plain(f"SELECT p::int FROM {scored} WHERE id = 1") == round(numbers[0])
    leaving = plain("SELECT count(*) FROM customers c WHERE automl_predict('churn', c)")
    assert (
        plain("SELECT count(*) FROM customers c WHERE automl_predict('churn', c.*) = 'true'")
        == leaving
    )
    assert (
        plain("SELECT count(*) FROM customers c WHERE automl_predict('churn', c) = churned") > 480
    )
    update = (
        "UPDATE customers c SET tenure = automl_predict('spend', c), "
        "churned = automl_predict('churn', c)"
    )
    assert plain(f"{update} WHERE id = 1 RETURNING tenure") == round(numbers[0])


def test_predictions_sort_numbers_as_numbers_and_keep_labels_apart(plain):
    values = "unnest('{b,100.25,7,9.5,007,-1e-07,a,7}'::automl.prediction[]) p"
    assert plain(f"SELECT string_agg(DISTINCT p::text, ' ') FROM {values} WHERE p = '7'") == "7"
    ordered = (
        f"SELECT string_agg(p::text, ' ' ORDER BY p) FROM (SELECT p FROM {values} GROUP BY p) s"
    )
    assert plain(ordered) == "-1e-07 007 7 9.5 100.25 a b"


def test_ordinary_text_resolves_as_it_did(plain):
    values = "(VALUES ('9'), ('10')) v (t)"
    for kind in ("text", "varchar", "char(2)", "name"):
        assert plain(f"SELECT max(t::{kind})::text FROM {values}") == "9"
        for other in ("text", "varchar", "char(2)", "name"):
            assert plain(f"SELECT '10'::{kind} < '9'::{other}")
    assert plain("SELECT '10' < '9' AND max('10') < '9'")
    for wrong in ("'1'::text = 1", "avg('1'::text)", "'t'::varchar = true"):
        with pytest.raises(psycopg.errors.UndefinedFunction):
            plain(f"SELECT {wrong}")


def test_scoring_with_jit_forced_on_leaves_the_server_up(pg):
    started = pg.value("SELECT pg_postmaster_start_time()")
    expected = pg.value(TOTAL)
    force = (
        "SET jit = on; SET jit_above_cost = 0; SET jit_inline_above_cost = 0; "
        "SET jit_optimize_above_cost = 0"
    )
    # Each LLVM must survive being the second one loaded.
    for backend in (pg, pg.another()):
        backend.run(force)
        backend.value("SELECT sum(id) FROM customers")
        few = backend.value(f"{TOTAL} WHERE id <= 2")
        assert 0 < few < expected
        backend.value("SELECT automl_score('churn', 'customers', 'scored')")
        backend.run("RESET ALL")
        assert backend.value(TOTAL) == expected
    assert pg.value("SELECT pg_postmaster_start_time()") == started


def test_parallel_workers_score(pg):
    pg.value("SELECT automl_create_view('churn', 'customers', 'live')")
    expected = pg.value(TOTAL)
    pg.run(
        "SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; "
        "SET max_parallel_workers_per_gather = 2;"
        "SET min_parallel_table_scan_size = 0; SET parallel_leader_participation = off"
    )
    for query in (TOTAL, "SELECT sum(probability::numeric) FROM live"):
        assert "Partial Aggregate" in "".join(pg.column(f"EXPLAIN {query}"))
        assert pg.value(query) == expected
    pg.refuses("No such model", TOTAL.replace("churn", "chrun"))


def test_a_key_lookup_through_a_view_uses_the_index(pg):
    pg.run("CREATE INDEX ON customers (id); SET enable_seqscan = off")
    pg.value("SELECT automl_create_view('churn', 'customers', 'live')")
    assert "Index Cond: (id = 7)" in "".join(pg.column("EXPLAIN SELECT * FROM live WHERE id = 7"))


def test_the_client_encoding_changes_nothing(pg):
    pg.run("UPDATE customers SET plan = 'größte €' WHERE plan = 'basic'")
    other = pg.another()
    other.run("SET client_encoding = 'LATIN1'")
    other.value("SELECT automl_score('spend', 'customers', 'scored')")
    assert pg.value("SELECT max(abs(prediction - automl_predict('spend', *))) FROM scored") < 1e-9


def test_the_cache_keeps_within_its_size(pg):
    pg.run("SET automl.cache_size = '1 MB'")
    pg.value("SELECT automl_import('copy', automl_export('churn'))")
    both = (
        "SELECT automl_predict_proba('churn', c), automl_predict_proba('copy', c) FROM customers c"
    )
    assert all(first == second for first, second in pg.rows(f"{both} LIMIT 5"))
    pg.run("SET automl.cache_size = 'lots'")
    pg.refuses("automl.cache_size", "SELECT automl_predict('spend', c) FROM customers c")


def test_scoring_again_keeps_indexes_and_never_makes_a_reader_wait(pg):
    pg.value("SELECT automl_score('churn', 'customers', 'scored')")
    pg.run("CREATE UNIQUE INDEX by_id ON scored (id); DELETE FROM customers WHERE id > 10")
    reader = pg.another()
    reader.run("SET lock_timeout = '1 s'")
    with pg.transaction():
        pg.value("SELECT automl_score('churn', 'customers', 'scored')")
        assert reader.value("SELECT count(*) FROM scored") == 600
    assert reader.rows("SELECT count(*), to_regclass('by_id')::text FROM scored") == [(10, "by_id")]


def test_psql_fits_with_notices_and_reads_a_view(pg, postgres):
    script = """
        SELECT automl_fit('customers', 'plan', '30 s',
                          options => jsonb_build_object('algorithms', 'linear', 'skip', 'tune'));
        SELECT automl_create_view('customers', 'customers', 'live');
        SELECT prediction, model_version FROM live WHERE id = 3;
    """
    command = [postgres.bin / "psql", "-XAt", "-v", "ON_ERROR_STOP=1", pg.location]
    done = subprocess.run(command, input=script, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["customers@1", "live", "basic|customers@1"]
    assert "NOTICE:  [" in done.stderr and "multiclass, 3 classes" in done.stderr


def test_a_stock_sqlalchemy_reflects_a_view_with_plain_types(pg):
    pg.value("SELECT automl_create_view('churn', 'customers', 'live')")
    engine = sqlalchemy.create_engine(pg.location.replace("://", "+psycopg://"))
    kinds = {
        each["name"]: str(each["type"]) for each in sqlalchemy.inspect(engine).get_columns("live")
    }
    engine.dispose()
    assert list(kinds.values())[-3:] == ["BOOLEAN", "DOUBLE PRECISION", "TEXT"]


def test_models_and_views_survive_dump_and_restore(pg, postgres, new_postgres_database, new_role):
    owner, blob = new_role(), pg.value("SELECT automl_export('churn')")
    pg.run(f"GRANT SELECT ON customers TO {owner}; SET ROLE {owner}")
    pg.value("SELECT automl_import('mine', $1)", blob)
    pg.value("SELECT automl_create_view('mine', 'customers', 'live')")
    query = "SELECT probability FROM live ORDER BY id"

    restored = new_postgres_database()
    dump = subprocess.run([postgres.bin / "pg_dump", pg.location], capture_output=True, check=True)
    restore = [postgres.bin / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", restored.location]
    subprocess.run(restore, input=dump.stdout, stdout=subprocess.DEVNULL, check=True)
    restored.run(f"SET ROLE {owner}")
    assert restored.column(query) == pg.column(query)
    assert restored.value("SELECT automl_import('mine', $1)", blob) == "mine@2"
    assert restored.column("SELECT DISTINCT name FROM automl.models") == ["mine"]
