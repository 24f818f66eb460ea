"""Every table of the catalog survives a backup. They are listed here, so a new one is covered."""

import random
import subprocess
import time
from datetime import UTC, datetime

import duckdb
import psycopg
import pytest

import dbautoml
from dbautoml.engines.postgres.throwaway import throwaway_standby

NOT_BACKED_UP = {"worker_leases"}
RISKS = "SELECT automl_predict_proba('churn', c), automl_predict('spend', c) FROM customers c"
FIT = """SELECT automl_fit('customers', 'monthly', '10 min', 'spend',
                           '{"algorithms": "linear", "skip": ["tune", "stacking"], "folds": 2}')"""
TABLES = """SELECT table_name FROM information_schema.tables
            WHERE table_schema = 'automl' AND table_type = 'BASE TABLE'"""
COLUMNS = """SELECT lower(data_type) FROM information_schema.columns
             WHERE table_schema = 'automl' AND table_name = $1 ORDER BY ordinal_position"""
# Large, as a real model is, and with every byte in it.
BLOB = random.Random(0).randbytes(3 * 2**20)
AWKWARD = {
    "text": 'a,"b"\n\\N é',
    "varchar": 'a,"b"\n\\N é',
    "bytea": BLOB,
    "blob": BLOB,
    "boolean": False,
    "json": '{"a": ""}',
    "regrole": "postgres",
    "timestamp with time zone": datetime(2024, 3, 31, 1, 30, 0, 123456, UTC),
}


def fill_the_catalog(db):
    """A table that ordinary use leaves empty gets a row of awkward values, for job 1."""
    db.value("SELECT automl_create_view('churn', 'customers', 'live')")
    db.value("SELECT automl_set('max_threads', '1')")
    for table in set(db.column(TABLES)) - NOT_BACKED_UP:
        if not db.value(f"SELECT count(*) FROM automl.{table}"):
            values = [AWKWARD.get(kind, 1) for kind in db.column(COLUMNS, table)]
            marks = ", ".join(f"${number + 1}" for number in range(len(values)))
            db.run(f"INSERT INTO automl.{table} VALUES ({marks})", *values)


def contents(connection):
    def rows(sql):
        return connection.execute(sql).fetchall()

    tables = {table for (table,) in rows(TABLES)} - NOT_BACKED_UP
    digests = "SELECT md5(CAST(stored AS text)) FROM automl.{} AS stored ORDER BY 1"
    found = {table: rows(digests.format(table)) for table in tables}
    assert len(found) > 10 and all(found.values())
    return found, rows(f"{RISKS} ORDER BY id"), rows("SELECT * FROM live ORDER BY id")


def run(postgres, program, *arguments):
    done = subprocess.run([postgres.bin / program, *arguments], capture_output=True, text=True)
    return done.stderr


def test_pg_dump_restores_everything_and_no_number_is_used_twice(
    pg, postgres, new_postgres_database, tmp_path
):
    queue = "SELECT automl_fit_async('customers', 'churned')"
    last_job = pg.value(queue)
    fill_the_catalog(pg)
    restored, dump = new_postgres_database(), tmp_path / "dump"
    assert run(postgres, "pg_dump", "-Fc", "-Z0", "-f", dump, pg.location) == ""
    assert run(postgres, "pg_restore", "--jobs", "2", "-d", restored.location, dump) == ""
    assert contents(restored.connection) == contents(pg.connection)

    assert restored.value(queue) > last_job
    assert restored.value(FIT) == "spend@2"
    old = "SELECT automl_predict('spend@1', c) FROM customers c ORDER BY id"
    assert restored.rows(old) == pg.rows(old)


def test_a_dump_of_a_newer_catalog_is_refused(pg, postgres, new_postgres_database, tmp_path):
    pg.run("SET session_replication_role = replica; INSERT INTO automl.migrations VALUES (9999)")
    run(postgres, "pg_dump", "-Fc", "-f", tmp_path / "dump", pg.location)
    restored = new_postgres_database()
    said = run(postgres, "pg_restore", "-1", "-d", restored.location, tmp_path / "dump")
    assert "A newer dbautoml wrote this catalog: it is in format 9999" in said


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_export_and_import_database_restore_everything(duck, tmp_path, file_format):
    fill_the_catalog(duck)
    duck.connection.raw.execute(f"EXPORT DATABASE '{tmp_path / 'moved'}' (FORMAT {file_format})")
    (tmp_path / "moved").rename(tmp_path / "dump")
    with dbautoml.connect(tmp_path / "restored.duckdb") as restored:
        restored.execute(f"IMPORT DATABASE '{tmp_path / 'dump'}'")
        assert contents(restored) == contents(duck.connection)
        copy = "SELECT automl_import('spend', automl_export('spend'))"
        assert restored.execute(copy).fetchall() == [("spend@2",)]


def test_a_client_without_this_package_imports_our_export(duck, tmp_path):
    duck.run("INSERT INTO automl.stored_files VALUES ('churn', 1, 'large', $1)", BLOB)
    duck.run(f"EXPORT DATABASE '{tmp_path / 'dump'}'")
    with duckdb.connect(tmp_path / "restored.duckdb") as stock:
        stock.execute(f"IMPORT DATABASE '{tmp_path / 'dump'}'")
    with dbautoml.connect(tmp_path / "restored.duckdb") as restored:
        assert restored.execute(RISKS).fetchall() == duck.rows(RISKS)


def test_a_streaming_standby_scores_and_follows_a_promotion(pg, postgres):
    pg.value("SELECT automl_create_view('churn', 'customers', 'live')")
    served = "SELECT model_version, probability FROM live ORDER BY id"
    with (
        throwaway_standby(postgres) as standby,
        dbautoml.connect(standby.url(pg.connection.info.dbname)) as reader,
    ):
        standby.install(postgres.home)
        assert reader.execute(f"{RISKS} ORDER BY id").fetchall() == pg.rows(f"{RISKS} ORDER BY id")
        assert pg.value("SELECT automl_import('churn', automl_export('churn'))") == "churn@2"
        written, give_up = pg.value("SELECT pg_current_wal_lsn()"), time.monotonic() + 120
        while reader.execute("SELECT pg_last_wal_replay_lsn() < $1", [written]).fetchone()[0]:
            assert time.monotonic() < give_up
            time.sleep(0.02)
        assert reader.execute(served).fetchall() == pg.rows(served)
        assert pg.rows(served)[0][0] == "churn@2"
        with pytest.raises(psycopg.Error, match="read-only"):
            reader.execute(FIT)
