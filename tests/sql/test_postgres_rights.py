"""Ordinary roles fit and score, and a model is its owner's."""

import subprocess

import pytest

from dbautoml.engines.postgres.worker import Worker

DENIED = "(?i)permission denied"
RISK = "SELECT automl_predict_proba('mine', c) FROM customers c WHERE id = 7"
VIEWS = ("models", "leaderboard", "trials", "features", "findings", "stages", "tickets")


@pytest.fixture
def alice_and_bob(pg, new_role):
    """Both can read customers, and the connection is left as Alice, who owns the model `mine`."""
    alice, bob = new_role("alice"), new_role("bob")
    blob = pg.value("SELECT automl_export('churn')")
    pg.run(f"GRANT SELECT ON customers TO {alice}, {bob}; SET ROLE {alice}")
    pg.value("SELECT automl_import('mine', $1)", blob)
    return alice, bob


def test_a_role_fits_on_the_rows_that_it_may_see(pg, new_role):
    role = new_role()
    pg.run(f"SET ROLE {role}")
    pg.refuses(DENIED, "SELECT automl_fit('customers', 'churned')")
    pg.run(
        f"RESET ROLE; GRANT SELECT ON customers TO {role};"
        "ALTER TABLE customers ENABLE ROW LEVEL SECURITY;"
        f"CREATE POLICY half ON customers USING (id <= 300); SET ROLE {role}"
    )
    pg.fit("customers", "churned", "mine")
    assert pg.rows("SELECT name, owner, source_rows FROM automl.models") == [("mine", role, 300)]
    assert pg.value("SELECT automl_score('mine', 'customers', 'scored')") == 300
    for view in VIEWS:
        assert pg.column(f"SELECT DISTINCT name FROM automl.{view}") == ["mine"]


def test_another_role_gets_nothing_even_from_a_warm_backend(pg, alice_and_bob):
    _, bob = alice_and_bob
    assert 0 < pg.value(RISK) < 1
    pg.run(f"SET ROLE {bob}")
    for statement in (
        RISK,
        RISK.replace("mine", "mine@1"),
        "SELECT automl_export('mine')",
        "SELECT automl_to_sql('mine', 'customers')",
        "SELECT automl_drop('mine')",
        "SELECT automl_promote('mine@1')",
        "SELECT automl_score('mine', 'customers', 'scored')",
        "SELECT automl_create_view('mine', 'customers', 'live')",
        "SELECT automl_fit('customers', 'churned', '1 h', 'mine')",
        "SELECT * FROM automl.stored_files",
        "SELECT * FROM automl.own_versions",
        "DELETE FROM automl.models",
    ):
        pg.refuses(f"{DENIED}|cannot delete", statement)
    assert "Did you mean" not in str(pg.refuses("No such model", RISK.replace("mine", "mien")))
    for view in VIEWS:
        assert pg.rows(f"SELECT * FROM automl.{view}") == []


def test_a_filter_of_the_callers_never_sees_the_rows_of_others(pg, new_role):
    pg.run(f"SET ROLE {new_role()}")
    pg.run(
        "CREATE FUNCTION shout(text) RETURNS bool LANGUAGE plpgsql COST 0.0001 "
        "AS $$ BEGIN RAISE 'saw %', $1; END $$"
    )
    for view, column in {"features": "feature", "tickets": "ticket", "models": "target"}.items():
        assert pg.rows(f"SELECT 1 FROM automl.{view} WHERE shout({column})") == []


def test_the_internal_functions_give_a_role_nothing(pg, new_role):
    blob = pg.value("SELECT automl_export('churn')")
    pg.value(RISK.replace("mine", "churn"))
    pg.run(f"SET ROLE {new_role()}")
    pg.refuses(DENIED, "SELECT automl.cache_blob('t', $1, 0, 1, NULL)", blob)
    pg.refuses("Only dbautoml", "SELECT automl.run_privileged()")
    pg.refuses("Only dbautoml", "SELECT automl.score_batch('', '')")
    pg.refuses(DENIED, "CREATE FUNCTION f() RETURNS int LANGUAGE automl_python AS 'return 1'")
    assert pg.value("SELECT automl.run_predict('{}', automl.loaded('churn'))") is None
    assert pg.value("SELECT automl.run_predict('{}', 'churn@1')") is None


def test_default_privileges_open_nothing(new_postgres_database, new_role):
    fresh, role = new_postgres_database(), new_role()
    for kind in ("TABLES", "FUNCTIONS"):
        fresh.run(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO {role}")
    fresh.run(f"CREATE EXTENSION automl; SET ROLE {role}")
    fresh.refuses(DENIED, "SELECT * FROM automl.stored_files")
    fresh.refuses(DENIED, "INSERT INTO automl.tickets (name) VALUES ('x')")
    fresh.refuses(DENIED, "SELECT automl.cache_blob('t', '', 0, 1, NULL)")


def test_a_view_scores_with_its_owners_right(pg, alice_and_bob, new_role):
    _, bob = alice_and_bob
    expected = pg.value(RISK)
    pg.value("SELECT automl_create_view('mine', 'customers', 'live')")
    definition = pg.value("SELECT pg_get_viewdef('live')")
    pg.run("RESET ROLE")
    reader = new_role("reader")
    pg.run(f"GRANT SELECT ON live TO {reader}")

    dashboard = pg.another()
    dashboard.run(f"SET ROLE {reader}")
    assert dashboard.value("SELECT probability FROM live WHERE id = 7") == expected
    dashboard.refuses(DENIED, "SELECT automl_predict('mine', l) FROM live l")

    dashboard.run(f"SET ROLE {bob}; CREATE VIEW copied AS {definition}")
    dashboard.refuses(DENIED, "SELECT probability FROM copied")


def test_a_table_scored_by_another_role_is_not_replaced(pg, alice_and_bob):
    alice, bob = alice_and_bob
    pg.value("SELECT automl_score('mine', 'customers', 'scored')")
    pg.run(f"RESET ROLE; ALTER TABLE scored OWNER TO {bob}; GRANT ALL ON scored TO {alice}")
    pg.run(f"SET ROLE {alice}")
    pg.refuses("did not create it for you", "SELECT automl_score('mine', 'customers', 'scored')")


def test_a_model_follows_its_role_through_a_rename_and_to_its_members(pg, alice_and_bob):
    alice, bob = alice_and_bob
    pg.run(
        f'RESET ROLE; ALTER ROLE {alice} RENAME TO "Team {alice}"; GRANT "Team {alice}" TO {bob}'
    )
    pg.run(f"SET ROLE {bob}")
    assert 0 < pg.value(RISK) < 1
    assert pg.value("SELECT automl_create_view('mine', 'customers', 'live')") == "live"


def test_a_grant_allows_scoring_and_explaining_and_no_more(pg, alice_and_bob):
    alice, bob = alice_and_bob
    expected = pg.value(RISK)
    pg.value("SELECT automl_profile('mine', 'customers')")
    pg.refuses("No such role", "SELECT automl_grant('mine', 'nobody; --')")
    pg.refuses("every version", "SELECT automl_grant('mine@1', $1)", bob)
    assert pg.value("SELECT automl_grant('mine', $1)", bob.upper()) == "mine"
    pg.run(f"SET ROLE {bob}")
    assert pg.rows("SELECT name, role, granted_by FROM automl.grants") == [("mine", bob, alice)]
    assert pg.value(RISK) == expected
    assert pg.json("SELECT automl_explain('mine', c) FROM customers c WHERE id = 7")[
        "contributions"
    ]
    assert pg.value("SELECT automl_score('mine', 'customers', 'scored')") == 600
    assert pg.rows("SELECT * FROM automl_evaluate('mine', 'scored')")
    for statement in (
        "SELECT automl_export('mine')",
        "SELECT automl_to_sql('mine', 'customers')",
        "SELECT automl_create_view('mine', 'customers', 'plain', '{\"sql\": true}')",
        "SELECT automl_report('mine')",
        "SELECT automl_retrain('mine')",
        "SELECT automl_prune('mine')",
        "SELECT automl_promote('mine@1')",
        "SELECT automl_drop('mine')",
        "SELECT automl_grant('mine', 'public')",
        f"SELECT automl_revoke('mine', '{bob}')",
    ):
        pg.refuses(DENIED, statement)
    for view in {*VIEWS, "lineage", "promotions"} - {"tickets"}:
        assert pg.rows(f"SELECT * FROM automl.{view}") == []


@pytest.mark.parametrize("public", [False, True])
def test_a_revoke_reaches_views_warm_backends_and_old_tickets(pg, alice_and_bob, public):
    _, bob = alice_and_bob
    role, other = "public" if public else bob, pg.another()
    pg.value("SELECT automl_grant('mine', $1)", role)
    other.run(f"SET ROLE {bob}")
    other.value("SELECT automl_create_view('mine', 'customers', 'live')")
    assert other.value("SELECT probability FROM live WHERE id = 7") == other.value(RISK)
    ticket = other.value("SELECT ticket FROM automl.tickets")
    internal = (
        "SELECT automl.run_probability(automl.row_json(c), automl.loaded($1)) "
        "FROM customers c WHERE id = 7"
    )
    assert other.value(internal, ticket) == other.value(RISK)
    pg.refuses("live depends on", "SELECT automl_drop('mine')")

    pg.value("SELECT automl_revoke('mine', $1)", role)
    other.refuses(DENIED, RISK)
    other.refuses(DENIED, "SELECT probability FROM live")
    assert other.value(internal, ticket) is None
    assert other.value(internal.replace("automl.loaded($1)", "$1"), ticket) is None
    other.refuses(DENIED, "SELECT automl.admit($1)", ticket)
    assert pg.another().value("SELECT automl.loaded($1)", ticket) is None
    assert 0 < pg.value(RISK) < 1
    assert pg.value("SELECT automl_drop('mine')") == "mine"


def test_a_strangers_view_neither_blocks_a_drop_nor_reads_the_names_next_model(pg, alice_and_bob):
    alice, bob = alice_and_bob
    blob = pg.value("SELECT automl_export('mine')")
    pg.value("SELECT automl_create_view('mine', 'customers', 'live')")
    definition = pg.value("SELECT pg_get_viewdef('live')")
    pg.run(f"DROP VIEW live; SET ROLE {bob}; CREATE VIEW copied AS {definition}")
    pg.run("CREATE VIEW named AS SELECT automl_predict('mine', c) FROM customers c")
    pg.run(f"SET ROLE {alice}")
    assert pg.value("SELECT automl_drop('mine')") == "mine"
    pg.value("SELECT automl_import('mine', $1)", blob)
    pg.value("SELECT automl_create_view('mine', 'customers', 'live')")
    assert pg.value("SELECT count(probability) FROM live") == 600
    pg.run(f"SET ROLE {bob}")
    pg.refuses(DENIED, "SELECT probability FROM copied")


def test_only_what_the_administrator_lists_is_reached(pg, alice_and_bob):
    alice, _ = alice_and_bob
    queue = "SELECT automl_fit_async('customers', 'churned', '1 h', 'queued', $1)"
    wishes = ['{"scheduler": "tcp://127.0.0.1:1"}', '{"encoder": "/srv/e5"}', '{"text": "embed"}']
    pg.refuses(DENIED, "SELECT automl_set('encoders', '/srv/e5')")
    pg.run("SET automl.encoders = '/srv/e5'")
    for options in wishes:
        pg.refuses("that this database allows", queue, options)
        pg.refuses("that this database allows", queue.replace("_async", ""), options)
    pg.run("RESET ROLE; SELECT automl_set('encoders', 'a/b, /srv/e5')")
    pg.run(f"SELECT automl_set('schedulers', 'tcp://127.0.0.1:1'); SET ROLE {alice}")
    assert all(pg.value(queue, options) for options in wishes)  # No worker runs them.
    error = pg.refuses("not among the encoders", queue, '{"encoder": "/srv/e5/../../etc"}')
    assert "a/b, /srv/e5" in str(error)


def test_a_fit_past_the_number_allowed_at_once_is_refused(pg):
    pg.value("SELECT automl_set('max_concurrent_fits', '1')")
    other = pg.another()
    with pg.transaction():
        pg.value("SELECT automl_retrain('churn')")
        other.refuses("allows 1 fits at a time", "SELECT automl_fit('customers', 'plan')")
    assert other.value("SELECT automl_retrain('churn')") == "churn@1"


def test_every_function_with_the_catalogs_rights_pins_its_search_path(pg, new_role):
    paths = "SELECT proconfig FROM pg_proc WHERE prosecdef AND proname <> 'automl_gate'"
    assert pg.column(paths)
    assert all("search_path=pg_catalog, pg_temp" in each for each in pg.column(paths))
    pg.run(f"SET ROLE {new_role()}; SET search_path = public, pg_catalog")
    pg.run(
        "CREATE FUNCTION pg_has_role(oid, text) RETURNS bool RETURN true;"
        "CREATE FUNCTION pg_has_role(oid, oid, text) RETURNS bool RETURN true;"
        "CREATE FUNCTION pg_has_role(name, oid, text) RETURNS bool RETURN true;"
        "CREATE TEMP TABLE stored_grants AS SELECT 'churn' AS name, NULL::regrole AS grantee"
    )
    pg.refuses(DENIED, "SELECT automl_export('churn')")
    pg.refuses(DENIED, "SELECT automl_set('max_threads', '9')")
    pg.refuses(DENIED, "SELECT automl_predict('churn', r) FROM (SELECT 1 AS id) r")


def test_neither_a_dump_nor_a_worker_keeps_the_number_of_a_dropped_role(
    pg, postgres, alice_and_bob
):
    alice, bob = alice_and_bob
    pg.run("RESET ROLE")
    for role in alice_and_bob:
        pg.value("SELECT automl_grant('churn', $1)", role)
    pg.run(f"DROP OWNED BY {alice}; DROP ROLE {alice}")
    dump = subprocess.run([postgres.bin / "pg_dump", pg.location], capture_output=True, check=True)

    def dumped(table, column):
        copied = dump.stdout.decode().partition(f"COPY automl.{table} ")[2].partition("\\.")[0]
        return [line.split("\t")[column] for line in copied.splitlines()[1:]]

    assert dumped("stored_grants", 1) == [bob]
    assert dumped("stored_versions", 3) == ["postgres"] * 3
    Worker(pg.location).serve(once=True)
    assert pg.column("SELECT role FROM automl.grants") == [bob]
    assert pg.column("SELECT owner FROM automl.models") == ["postgres"] * 3
