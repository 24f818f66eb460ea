"""SQLAlchemy, pandas and the command line, on both engines."""

import subprocess
import sys

import pandas as pd
import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

import dbautoml
from dbautoml.cli import app


def cli(*arguments, **options):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)


@pytest.fixture
def engine(db):
    engine = dbautoml.create_engine(
        db.location if "://" in db.location else f"duckdb:///{db.location}"
    )
    yield engine
    engine.dispose()


def test_sqlalchemy_takes_a_star_and_binds_parameters(engine):
    with engine.begin() as connection:
        query = sa.text("SELECT automl_predict(:model, *) FROM customers WHERE id = :id")
        assert connection.scalar(query, {"model": "churn", "id": 2}) is True
        view = sa.func.automl_create_view("churn", "customers", "live", "{}")
        assert connection.scalar(sa.select(view)) == "live"
    with engine.connect() as connection:
        connection.execute(sa.text("SELECT automl_drop('spend')"))
        connection.rollback()
        assert connection.scalar(sa.text("SELECT count(*) FROM automl.models")) == 2
        with pytest.raises(sa.exc.DBAPIError, match="No such model"):
            connection.execute(sa.text("SELECT automl_export('none')"))


def test_pandas_writes_a_table_and_reads_a_reflected_view(engine):
    frame = pd.read_sql("SELECT * FROM customers ORDER BY id", engine)
    frame.to_sql("fresh", engine, index=False)
    with engine.begin() as connection:
        connection.execute(sa.text("SELECT automl_create_view('churn', 'fresh', 'live')"))
    assert "live" in sa.inspect(engine).get_view_names()
    live = pd.read_sql_table("live", engine).sort_values("id")
    assert (live.prediction.dtype, live.probability.dtype) == (bool, float)
    risks = pd.read_sql(
        "SELECT automl_predict_proba('churn', *) AS p FROM customers ORDER BY id", engine
    )
    assert live.probability.tolist() == risks.p.tolist()


def test_the_shell_runs_a_script_and_stops_at_an_error(db):
    script = """
        CREATE TABLE notes AS SELECT '=1+1' AS "a;b", -1.5 AS n, CAST(NULL AS text) AS gap;
        SELECT * FROM notes;
        SELECT id, automl_predict('churn', *) FROM customers WHERE id = 2;
        SELECT automl_predict('none', *) FROM customers;
        SELECT 'not reached'
    """
    result = cli("sql", db.location, "--csv", input=script)
    assert result.stdout.splitlines() == ["a;b,n,gap", "'=1+1,-1.5,", "id,automl_predict", "2,true"]
    assert (result.exit_code, result.stderr) == (1, 'Error: No such model: "none"\n')


def test_the_shell_draws_a_table():
    result = cli(
        "sql",
        "-c",
        "SELECT * FROM (VALUES ('größe', 0.123456789::double), (e'\\x1b[2J', 12)) t (a, b)",
    )
    assert result.stdout.splitlines() == [
        "a               b",
        "-------  --------",
        "größe    0.123457",
        "\\x1b[2J        12",
        "(2 rows)",
    ]


def test_export_writes_the_blob(db, tmp_path):
    blob = db.value("SELECT automl_export('churn')")
    db.close()
    assert cli("export", db.location, "churn", "-o", tmp_path / "m.onnx").exit_code == 0
    assert (tmp_path / "m.onnx").read_bytes() == blob
    assert "No such database" in cli("export", tmp_path / "x.duckdb", "churn", "-o", "m").stderr
    assert not (tmp_path / "x.duckdb").exists()


def test_the_demo_fits_and_scores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("demo", "--budget", "5 s")
    assert result.exit_code == 0
    assert "churn@1" in result.stdout and "baseline" in result.stderr
    assert "<html" in (tmp_path / "dbautoml-demo.html").read_text()


def test_importing_and_asking_for_help_load_no_heavy_library():
    code = "import sys, dbautoml, dbautoml.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"numpy", "pyarrow", "duckdb", "psycopg", "sqlalchemy"} & set(loaded.stdout.split())


def test_uninstall_refuses_while_models_exist_and_spares_other_databases(pg, new_postgres_database):
    refused = cli("uninstall", pg.location)
    assert refused.exit_code == 1 and "churn, spend" in refused.stderr
    pg.rows("SELECT automl_drop(name) FROM automl.models")
    assert "Its files stay" in cli("uninstall", pg.location).stderr
    assert pg.value("SELECT to_regnamespace('automl')") is None
    new_postgres_database().run("CREATE EXTENSION automl")


def test_install_takes_a_superuser(pg, postgres, new_role):
    role = new_role()
    pg.run(f"ALTER ROLE {role} LOGIN PASSWORD '{postgres.password}'")
    assert "superuser" in cli("install", postgres.url(user=role)).stderr
