"""automl_score and automl_create_view."""

import pytest

OWN = ["id", "tenure", "monthly", "plan", "signed_up", "churned"]
MAKERS = {"table": "automl_score", "view": "automl_create_view"}
WITH_TEXT = """
    CREATE TABLE src AS
    SELECT id, CAST(tenure AS text) AS tenure, monthly, plan, signed_up FROM customers
"""


def headings(db, relation):
    return [column[0] for column in db.run(f"SELECT * FROM {relation} LIMIT 0").description]


@pytest.mark.parametrize("maker", MAKERS.values())
def test_the_source_gains_its_predictions(db, maker):
    db.value(f"SELECT {maker}('churn', 'customers', 'risk')")
    db.value(f"SELECT {maker}('spend', 'risk', '\"Both Of Them\"')")
    assert headings(db, "risk") == [*OWN, "prediction", "probability", "model_version"]
    assert headings(db, '"Both Of Them"')[-2:] == ["automl_prediction", "automl_model_version"]
    direct = db.rows(
        "SELECT *, automl_predict('churn', *), automl_predict_proba('churn', *), 'churn@1', "
        "automl_predict('spend', *), 'spend@1' FROM customers ORDER BY id"
    )
    stored = db.rows('SELECT * FROM "Both Of Them" ORDER BY id')
    assert len(stored) == 600
    for row, expected in zip(stored, direct, strict=True):
        assert list(map(type, row)) == list(map(type, expected))
        assert row == tuple(pytest.approx(v) if isinstance(v, float) else v for v in expected)


@pytest.mark.parametrize("maker", MAKERS.values())
def test_nothing_of_the_users_is_replaced(db, maker):
    db.run("CREATE TABLE precious AS SELECT 1 AS x; CREATE VIEW lens AS SELECT 2 AS x")
    for name in ("precious", "PRECIOUS", "lens"):
        db.refuses("did not create it", f"SELECT {maker}('churn', 'customers', $1)", name)
    db.refuses("source itself", f"SELECT {maker}('churn', 'customers', 'customers')")
    db.value(f"SELECT {maker}('churn', 'customers', 'x; DROP TABLE precious')")
    assert db.rows("SELECT * FROM precious, lens") == [(1, 2)]


def test_a_table_that_reuses_our_name_is_the_users(db):
    db.value("SELECT automl_score('churn', 'customers', 'scored')")
    db.run("CREATE TABLE kept AS SELECT * FROM scored; DROP TABLE scored")
    db.run("ALTER TABLE kept RENAME TO scored")
    db.refuses("did not create it", "SELECT automl_score('churn', 'customers', 'scored')")


@pytest.mark.parametrize("maker", MAKERS.values())
def test_mistakes_are_found_before_anything_is_made(db, maker):
    db.run("CREATE TABLE bare AS SELECT id FROM customers WHERE false")
    db.refuses("tenure|monthly", f"SELECT {maker}('churn', 'bare', 'made')")
    db.refuses("No such option", f"SELECT {maker}('churn', 'customers', 'made', '{{\"x\": 1}}')")
    db.refuses("made", "SELECT * FROM made")


def test_scoring_again_replaces_the_rows_or_leaves_them_all(db):
    db.run(WITH_TEXT)
    score = "SELECT automl_score('churn', 'src', 'scored')"
    assert db.value(score) == 600
    db.run(
        "CREATE VIEW dashboard AS SELECT count(*) AS n FROM scored; DELETE FROM src WHERE id <= 100"
    )
    assert db.value(score) == db.value("SELECT n FROM dashboard") == 500

    db.run("UPDATE src SET tenure = 'abc' WHERE id = 600; DELETE FROM src WHERE id <= 200")
    db.refuses("tenure", score)
    assert db.value("SELECT n FROM dashboard") == 500

    db.run("DELETE FROM src")
    assert db.value(score) == db.value("SELECT n FROM dashboard") == 0
    db.run("DROP VIEW dashboard")
    assert db.value("SELECT automl_score('spend', 'customers', 'scored')") == 600


def test_many_batches_keep_rows_and_predictions_together(db):
    db.run("CREATE VIEW many AS SELECT c.* FROM customers c, generate_series(1, 50)")
    assert db.value("SELECT automl_score('spend', 'many', 'scored')") == 30_000
    gap = "max(abs(prediction - automl_predict('spend', *)))"
    assert db.value(f"SELECT {gap} FROM (SELECT DISTINCT * FROM scored) s") < 1e-9


def test_a_view_is_live_and_scores_only_the_rows_asked_for(db):
    db.run(WITH_TEXT)
    assert db.value("SELECT automl_create_view('churn', 'src', 'live')") == "live"
    before = db.value("SELECT probability FROM live WHERE id = 7")
    db.run("UPDATE src SET tenure = CASE id WHEN 7 THEN '59' ELSE 'abc' END")
    assert db.value("SELECT probability FROM live WHERE id = 7") != before
    assert db.value("SELECT count(*) FROM live") == 600
    db.refuses("tenure", "SELECT probability FROM live")


def test_a_view_keeps_to_its_source_wherever_it_is_made(db):
    db.run("CREATE SCHEMA bi; CREATE TABLE bi.customers AS SELECT * FROM customers LIMIT 1")
    db.value("SELECT automl_create_view('churn', 'customers', 'bi.risk')")
    assert db.value("SELECT count(probability) FROM bi.risk") == 600
    db.run("CREATE TEMP TABLE brief AS SELECT * FROM customers")
    db.refuses("temporary", "SELECT automl_create_view('churn', 'brief', 'risk')")


def test_a_view_is_not_replaced_by_one_that_reads_itself(db):
    create = "SELECT automl_create_view('spend', $1, $2)"
    db.value(create, "customers", "first")
    db.value(create, "first", "second")
    db.refuses("recursion", create, "second", "first")
    assert db.value("SELECT count(prediction) FROM first") == 600
