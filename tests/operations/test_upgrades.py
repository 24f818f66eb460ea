"""An upgrade keeps models, views and grants, and an older version leaves a newer catalog alone."""

import os

import psycopg
import pytest

import dbautoml
from dbautoml.catalog import scripts
from dbautoml.engines.postgres import ddl
from dbautoml.engines.postgres.throwaway import throwaway_server
from dbautoml.errors import SetupError

LIVE = "SELECT probability FROM live ORDER BY id"
VERSION = "SELECT extversion FROM pg_extension WHERE extname = 'automl'"
OBJECTS = """
    SELECT oid::regprocedure::text, prosrc, proconfig::text, proacl::text FROM pg_proc
    WHERE oid >= 16384
    UNION ALL
    SELECT oid::regclass::text, pg_get_viewdef(oid), reloptions::text, relacl::text FROM pg_class
    WHERE relnamespace = 'automl'::regnamespace
    ORDER BY 1
"""


def become_the_next_release(monkeypatch):
    """It has one more migration, and has lost the function automl_gains."""
    migrations, script, functions = scripts.migrations(), scripts.script, ddl.functions()
    addition = "ALTER TABLE stored_versions ADD COLUMN note text DEFAULT 'it''s new';"
    monkeypatch.setattr(scripts, "migrations", lambda: migrations | {9000: "next"})
    monkeypatch.setattr(
        scripts, "script", lambda path: addition if path == "next" else script(path)
    )
    kept = {name: each for name, each in functions.items() if name != "automl_gains"}
    monkeypatch.setattr(ddl, "functions", lambda: kept)


def test_duckdb_migrates_a_file_when_it_is_opened_for_writing(duck, monkeypatch):
    duck.value("SELECT automl_create_view('churn', 'customers', 'live')")
    before = duck.rows(LIVE)
    duck.close()
    become_the_next_release(monkeypatch)
    with pytest.raises(SetupError, match=r"needs an upgrade .* for writing once"):
        dbautoml.connect(duck.location, read_only=True)
    upgraded = duck.another()
    assert upgraded.rows(LIVE) == before
    assert upgraded.column("SELECT DISTINCT note FROM automl.stored_versions") == ["it's new"]
    upgraded.close()
    monkeypatch.undo()
    with pytest.raises(SetupError, match=r"A newer dbautoml .* format 9000"):
        duck.another()


def test_installing_again_updates_every_database(pg, postgres, monkeypatch):
    blob = pg.value("SELECT automl_export('churn')")
    with throwaway_server(with_extension=False) as server:
        server.install(postgres.home)
        with dbautoml.connect(server.url()) as first:
            first.execute("CREATE DATABASE shop")
        shop = type(pg)("postgres", server.url("shop"))
        shop.run(
            "CREATE EXTENSION automl; CREATE TABLE customers AS SELECT n AS id, n AS tenure, "
            "20.0 * n AS monthly, 'plus' AS plan, current_date AS signed_up "
            "FROM generate_series(1, 5) n"
        )
        shop.value("SELECT automl_import('churn', $1)", blob)
        shop.value("SELECT automl_create_view('churn', 'customers', 'live')")
        shop.run("REVOKE ALL ON FUNCTION automl_report FROM PUBLIC")
        risks, version, objects = shop.rows(LIVE), shop.value(VERSION), set(shop.rows(OBJECTS))

        become_the_next_release(monkeypatch)
        server.install(postgres.home)
        assert shop.value(VERSION) != version
        assert shop.rows(LIVE) == shop.another().rows(LIVE) == risks
        assert shop.value("SELECT note FROM automl.stored_versions") == "it's new"
        changed = {name.partition("(")[0] for name, *_ in objects ^ set(shop.rows(OBJECTS))}
        assert changed == {
            *("automl_gains", "automl.run_gains"),
            *("automl.own_versions", "automl.refuse_newer_format"),
        }

        # The server's Python code is still this release's.
        shop.refuses("A newer dbautoml", "SELECT automl_promote('churn@1')")
        monkeypatch.undo()
        with pytest.raises(SetupError, match='database "postgres": A newer dbautoml'):
            server.install(postgres.home)
        shop.close()


def test_a_connection_from_before_an_upgrade_scores_but_does_not_write(pg, postgres):
    risk = "SELECT automl_predict_proba('churn', c) FROM customers c WHERE id = 1"
    before = pg.value(risk)
    os.utime(next(postgres.home.glob("lib/*/site-packages/dbautoml/__init__.py")))
    assert pg.value(risk) == before
    with pytest.raises(psycopg.Error, match="upgraded after this connection"):
        pg.value("SELECT automl_drop('spend')")
    assert pg.another().value("SELECT automl_drop('spend')")
