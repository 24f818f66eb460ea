"""`dbautoml doctor` passes a sound installation, and names what is wrong with another."""

from typer.testing import CliRunner

from dbautoml.cli import app
from dbautoml.engines.doctor import checks, on_duckdb, on_postgres


def failures(results):
    return {each.subject: f"{each.text}. {each.remedy}" for each in results if each.state != "ok"}


def test_a_sound_installation_passes_and_is_left_as_it_was(pg):
    result = CliRunner().invoke(app, ["doctor", pg.location], catch_exceptions=False)
    assert result.exit_code == 0, result.stdout
    for line in ("Libraries: all load", "Models: 2 active", "Fitting: a small model was fitted"):
        assert f"ok      {line}" in result.stdout
    assert pg.column("SELECT name FROM automl.models") == ["churn", "spend"]


def test_a_damaged_blob_is_found_in_a_duckdb_file(duck):
    duck.run("UPDATE automl.stored_files SET content = content[:99] WHERE name = 'spend'")
    duck.close()
    found = failures(on_duckdb.examine(duck.location))
    assert list(found) == ["Catalog", "Models"]
    assert "spend@1 has no whole blob" in found["Catalog"]
    assert "spend@1 does not load" in found["Models"]


def test_what_is_amiss_on_postgres_comes_with_its_remedy(pg, new_postgres_database, monkeypatch):
    monkeypatch.setattr(checks, "fit_and_predict", lambda query, name: "left to the test above")
    bare = failures(on_postgres.examine(new_postgres_database().location, None))
    assert "CREATE EXTENSION automl" in bare["Installation"]

    pg.value("SELECT automl_fit_async('customers', 'churned')")
    pg.run("DELETE FROM automl.stored_versions WHERE name = 'spend'")
    found = failures(on_postgres.examine(pg.location, None))
    assert "dbautoml worker URL" in found["Jobs"]
    assert "spend@1 is gone, but has rows in" in found["Catalog"]
