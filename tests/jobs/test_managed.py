"""Postgres with no PL/Python and no superuser, as cloud services offer it."""

import re
from pathlib import Path

import pytest

from dbautoml.engines.postgres import managed
from dbautoml.engines.postgres.worker import Worker
from dbautoml.engines.statements.tokens import statements
from dbautoml.errors import InUse, SetupError

DENIED = "(?i)permission denied"
MANUAL = Path(__file__).parents[2] / "docs" / "managed.md"


@pytest.fixture
def cloud(pg, new_postgres_database, new_login):
    """A connection as the ordinary role that owns a database and has installed dbautoml in it."""
    database = new_postgres_database()
    database.owner, database.url = new_login(database, "owner")
    name = database.value("SELECT current_database()")
    database.run(f"ALTER DATABASE {name} OWNER TO {database.owner}")
    database.run("GRANT CREATE ON SCHEMA public TO PUBLIC")
    managed.install(database.url, lambda line: None)
    database.run(f"SET SESSION AUTHORIZATION {database.owner}")
    database.run(
        "CREATE TABLE customers (id int, tenure int, monthly float8, "
        "plan text, signed_up date, churned bool)"
    )
    rows = pg.rows("SELECT * FROM customers")
    database.connection.executemany("INSERT INTO customers VALUES (?, ?, ?, ?, ?, ?)", rows)
    return database


@pytest.fixture
def with_model(cloud, pg):
    """It has the model `churn`, from a database with the extension."""
    cloud.value(
        "SELECT automl_import_async('churn', $1)", pg.value("SELECT automl_export('churn')")
    )
    Worker(cloud.url).serve(once=True)
    return cloud


def run(db, call):
    return db.value("SELECT automl_wait($1)", db.value(f"SELECT {call}"))


def test_the_manual_runs(cloud, start_worker):
    start_worker(cloud.url)
    quick = """'10 min', 'churn', '{"algorithms": "linear", "skip": "tune", "folds": 2}'"""
    for block in re.findall(r"```sql\n(.*?)```", MANUAL.read_text(), re.DOTALL):
        for statement in statements(block):
            cloud.run(statement.replace("'5 min', 'churn'", quick))
    assert cloud.column("SELECT DISTINCT state FROM automl.jobs") == ["done"]
    assert cloud.rows("SELECT extname FROM pg_extension") == [("plpgsql",)]
    gaps = (
        "abs(s.probability - v.probability) FROM customer_scores s JOIN customer_risk v USING (id)"
    )
    assert max(cloud.column(f"SELECT {gaps}")) < 1e-9


def test_a_scored_table_holds_the_sources_rows_and_the_extensions_predictions(
    with_model, pg, start_worker
):
    start_worker(with_model.url)
    for db in (with_model, pg):
        db.run(
            r"""CREATE TABLE "Odd one" AS SELECT *, E'it''s "a" \\ (b),\n€ $1 %s' AS "s", """
            "'\\x00ff'::bytea AS r, ARRAY[id, NULL] AS list, 0.1::float8 / 3 AS x FROM customers;"
            """UPDATE "Odd one" SET plan = NULL, s = '' WHERE id < 5"""
        )
    call = """('churn', '"Odd one"', 'scored', '{"probabilities": true, "reasons": 1}')"""
    pg.value(f"SELECT automl_score{call}")
    run(with_model, "automl_profile_async('churn', 'customers')")
    for _ in range(2):
        assert run(with_model, f"automl_score_async{call}") == "600"
    everything = (
        "SELECT to_jsonb(t.*) - 'reasons', jsonb_array_length(reasons) FROM scored t ORDER BY id"
    )
    assert with_model.rows(everything) == pg.rows(everything)
    job = with_model.value("SELECT automl_export_async('churn')")
    blob = with_model.value("SELECT automl_wait($1)::bytea", job)
    assert blob == pg.value("SELECT automl_export('churn')")


def test_each_role_has_its_own_jobs_and_rights(with_model, new_role, start_worker, jobs_of):
    db, bob = with_model, new_role("bob")
    others = db.value("SELECT automl_grant_async('churn', $1)", bob)
    assert "No worker is running" in db.messages[-1].text
    Worker(db.url).serve(once=True)
    db.run(f"GRANT SELECT ON customers TO {bob}; RESET SESSION AUTHORIZATION")
    db.run(f"GRANT {bob} TO {db.owner}; SET SESSION AUTHORIZATION {bob}")
    assert db.rows("SELECT * FROM automl.jobs") == []
    db.refuses("No such job", "SELECT automl_cancel($1)", others)
    db.refuses(DENIED, "SELECT * FROM automl.stored_files")
    db.refuses(DENIED, "UPDATE automl.own_requests SET arguments = '{}'")
    db.refuses("automl_score_async", "SELECT automl_predict('churn', c) FROM customers c")
    db.refuses("automl_fit_async", "SELECT automl_fit('customers', 'churned')")

    scoring = db.value("SELECT automl_score_async('churn', 'customers', 'scored')")
    for function, state in (("cancel", "cancelled"), ("resume", "queued")):
        assert db.value(f"SELECT automl_{function}($1)", scoring) == state
    start_worker(db.url)
    assert db.value("SELECT automl_wait($1)", scoring) == "600"
    assert db.value("SELECT tableowner FROM pg_tables WHERE tablename = 'scored'") == bob
    for call in (
        "automl_to_sql_async('churn', 'customers')",
        "automl_export_async('churn')",
        "automl_drop_async('churn')",
        "automl_set_async('max_threads', '1')",
    ):
        db.refuses(DENIED, "SELECT automl_wait($1)", db.value(f"SELECT {call}"))
    odd = db.value("""SELECT automl.queue_job('automl_predict', '{"model": "churn"}')""")
    assert "cannot call" in jobs_of(db).error(odd)


def test_a_worker_commits_no_deferred_trigger(with_model, start_worker):
    """It would run at COMMIT, as the worker."""
    db = with_model
    start_worker(db.url)
    call = "automl_score_async('churn', 'customers', 'scored')"
    run(db, call)
    db.run(
        "CREATE TABLE log (who text); CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN INSERT INTO public.log VALUES (current_user); RETURN NULL; END $$;"
        "CREATE CONSTRAINT TRIGGER late AFTER INSERT ON scored INITIALLY DEFERRED "
        "FOR EACH ROW EXECUTE FUNCTION note()"
    )
    db.refuses("deferrable", "SELECT automl_wait($1)", db.value(f"SELECT {call}"))
    assert db.rows("SELECT count(*), (SELECT count(*) FROM log) FROM scored") == [(600, 0)]


def test_installing_again_keeps_everything_and_uninstalling_leaves_nothing(with_model, pg):
    db, say = with_model, lambda line: None
    job = db.value("SELECT automl_fit_async('customers', 'churned', interval '1 min')")
    managed.install(db.url, say)
    assert db.json("SELECT arguments FROM automl.jobs WHERE id = $1", job)["budget"] == "60"
    assert db.value("SELECT automl_cancel($1)", job) == "cancelled"
    with pytest.raises(InUse, match="churn"):
        managed.uninstall(db.url, say)
    db.run("DELETE FROM automl.stored_names")
    managed.uninstall(db.url, say)
    assert db.rows("SELECT proname FROM pg_proc WHERE proname LIKE 'automl%'") == []
    with pytest.raises(SetupError, match="has the extension"):
        managed.install(pg.location, say)


def test_a_role_that_may_only_create_a_schema_installs(new_postgres_database, new_login):
    db = new_postgres_database()
    role, url = new_login(db)
    db.run("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    db.run(f"GRANT CREATE ON DATABASE {db.value('SELECT current_database()')} TO {role}")
    for _ in range(2):
        managed.install(url, lambda line: None)
    assert db.value("SELECT automl.automl_set_async('max_threads', '1')") == 1
