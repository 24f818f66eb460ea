"""The catalog, and a model's life in it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

ACTIVE = "SELECT version FROM automl.models WHERE name = 'churn' AND active"
RISK = "SELECT automl_predict_proba('{}', *) FROM customers WHERE id = 7"
COPY = "SELECT automl_import('churn', automl_export('churn@1'))"


def test_the_catalog_describes_a_fit(db):
    result = db.run("SELECT * FROM automl.models WHERE name = 'churn'")
    names = [column[0] for column in result.description]
    model = dict(zip(names, result.fetchone(), strict=True))
    assert names[:12] == [
        "name",
        "version",
        "active",
        "task",
        "target",
        "metric",
        "score",
        "score_low",
        "score_high",
        "baseline",
        "fit_seconds",
        "created_at",
    ]
    assert (model["task"], model["target"], model["metric"]) == ("binary", "churned", "auc")
    assert model["baseline"] < model["score_low"] < model["score"] < model["score_high"]
    for view in ("leaderboard", "trials", "features", "findings", "stages"):
        assert db.value(f"SELECT count(*) FROM automl.{view} WHERE name = 'churn' AND version = 1")


def test_another_connection_sees_a_refit_a_promotion_and_a_drop_at_once(db):
    other = db.another()
    db.value("SELECT automl_create_view('churn', 'customers', 'live')")
    other.run("PREPARE risk AS " + RISK.format("churn"))
    first = other.value("EXECUTE risk")
    live = "SELECT probability, model_version FROM live WHERE id = 7"

    assert db.fit("customers", "churned", "churn", exclude=["monthly"]) == "churn@2"
    second = other.value("EXECUTE risk")
    assert second != first
    assert other.value(RISK.format("churn@1")) == first
    assert other.rows(live) == [(second, "churn@2")]

    assert db.value("SELECT automl_promote('churn@1')") == "churn@1"
    assert other.rows(live) == [(first, "churn@1")]

    db.run("DROP VIEW live")
    assert db.value("SELECT automl_drop('churn')") == "churn"
    other.refuses("No such model", RISK.format("churn"))


def test_a_statement_keeps_its_version_while_another_is_promoted(db):
    db.fit("customers", "churned", "churn", exclude=["monthly"], promote=False)
    assert db.value(ACTIVE) == 1
    copies = 300_000 if db.engine == "duckdb" else 3000
    db.run(
        f"CREATE TABLE same AS SELECT c.* FROM customers c, generate_series(1, {copies}) "
        "WHERE id = 7"
    )
    query = "SELECT count(DISTINCT automl_predict_proba('churn', *)) FROM same"
    other = db.another()
    other.value(RISK.format("churn"))
    with ThreadPoolExecutor() as pool:
        counts = pool.submit(lambda: [other.value(query) for _ in range(3)])
        promotions = 0
        while not counts.done():
            promotions += 1
            db.value(f"SELECT automl_promote('churn@{1 + promotions % 2}')")
    assert promotions > 3
    assert counts.result() == [1, 1, 1]


def test_two_fits_of_one_name_at_once_make_two_versions(db):
    connections = [db, db.another()]
    with ThreadPoolExecutor() as pool:
        made = pool.map(lambda each: each.fit("customers", "churned", "twin"), connections)
    assert sorted(made) == ["twin@1", "twin@2"]
    assert db.column("SELECT version FROM automl.models WHERE name = 'twin' AND active") == [2]


def test_dropping_the_active_version_rolls_back_and_frees_no_number(db):
    assert db.value(COPY) == "churn@2"
    assert db.value("SELECT automl_drop('churn@2')") == "churn@2"
    assert db.value(ACTIVE) == 1
    assert db.value(COPY) == "churn@3"
    db.value("SELECT automl_drop('churn')")
    for view in ("models", "leaderboard", "trials", "features", "findings", "stages"):
        assert set(db.column(f"SELECT name FROM automl.{view}")) <= {"spend"}


@pytest.mark.parametrize(
    "create",
    [
        "SELECT automl_create_view('churn', 'customers', 'live')",
        "SELECT automl_create_view('churn@1', 'customers', 'live')",
        "CREATE VIEW live AS SELECT automl_predict('churn', *) AS label FROM customers",
    ],
)
def test_a_model_is_not_dropped_from_under_a_view(db, create):
    db.run(create)
    db.refuses("live depends on", "SELECT automl_drop('churn')")
    db.refuses("live depends on", "SELECT automl_drop('churn@1')")
    db.value("SELECT automl_drop('spend')")
    db.run("DROP VIEW live")
    db.value("SELECT automl_drop('churn')")


def test_a_call_that_a_statement_does_not_reach_is_not_made(db):
    db.rows("EXPLAIN SELECT automl_drop('churn')")
    db.rows("SELECT automl_drop('churn') WHERE 1 = 0")
    db.rows("SELECT CASE WHEN 1 = 0 THEN automl_drop('churn') END")
    db.rows("SELECT automl_drop('churn') LIMIT 0")
    db.run("PREPARE later AS SELECT automl_drop('churn')")
    db.run("CREATE VIEW later AS SELECT automl_drop('churn') AS dropped")
    assert db.value(ACTIVE) == 1
    db.run("DROP VIEW later")
    assert sorted(db.column("SELECT automl_drop(name) FROM automl.models")) == ["churn", "spend"]
    assert db.value("SELECT count(*) FROM automl.models") == 0


def test_a_bad_blob_is_refused_with_its_reason(db):
    blob = db.value("SELECT automl_export('churn')")
    newer = blob.replace(b'"format_version": 1', b'"format_version": 9')
    db.refuses("format 9", "SELECT automl_import('m', $1)", newer)
    db.refuses(
        "(?i)damaged|truncated|not an? ", "SELECT automl_import('m', $1)", blob[: len(blob) // 2]
    )
    db.refuses('predicts "monthly"', "SELECT automl_import('spend', $1)", blob)
    assert db.value("SELECT count(*) FROM automl.models") == 2
