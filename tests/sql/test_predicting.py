"""The functions that take a row."""

import json

import pytest

RISKS = "SELECT automl_predict_proba('churn', c) FROM {} c ORDER BY id"


def test_a_prediction_has_the_type_of_its_target(db):
    label, number = db.rows(
        "SELECT automl_predict('churn', c), automl_predict('spend', c) FROM customers c LIMIT 1"
    )[0]
    assert (type(label), type(number)) == (bool, float)


def test_the_models_have_learned(db):
    right = "CASE WHEN automl_predict('churn', c) = churned THEN 1.0 ELSE 0 END"
    assert db.value(f"SELECT avg({right}) FROM customers c") > 0.8
    assert db.value("SELECT avg(abs(automl_predict('spend', c) - monthly)) FROM customers c") < 7


def test_the_functions_agree_with_each_other(db):
    rows = db.rows(
        "SELECT automl_predict('churn', c), automl_predict_proba('churn', c), "
        "automl_predict_proba('churn', c, 'false'), automl_probability('churn', c), "
        "CAST(automl_probabilities('churn', c) AS text) FROM customers c"
    )
    for label, positive, negative, probability, text in rows:
        assert json.loads(text) == {"false": negative, "true": positive}
        assert probability == positive
        assert positive + negative == pytest.approx(1)
        assert label == (positive > 0.5)


def test_a_class_or_model_may_differ_from_row_to_row(db):
    rows = db.rows(
        "SELECT churned, automl_predict_proba('churn', c), automl_predict_proba("
        "CASE WHEN id % 2 = 0 THEN 'churn' ELSE 'churn@1' END, c, CAST(churned AS text)) "
        "FROM customers c"
    )
    for churned, positive, own in rows:
        assert own == pytest.approx(positive if churned else 1 - positive)


def test_one_row_on_a_fresh_connection_equals_that_row_in_a_batch(db):
    db.value("SELECT automl_score('churn', 'customers', 'scored')")
    batch = db.value("SELECT probability FROM scored WHERE id = 17")
    single = "SELECT automl_predict_proba('churn', c) FROM customers c WHERE id = 17"
    assert db.reopened().value(single) == pytest.approx(batch, abs=1e-9)


def test_predictions_survive_reopening(db):
    before = db.column(RISKS.format("customers"))
    assert db.reopened().column(RISKS.format("customers")) == before


def test_unseen_categories_and_nulls_get_predictions(db):
    db.run("CREATE TABLE odd AS SELECT * FROM customers WHERE false")
    assert db.rows(RISKS.format("odd")) == []
    db.run("INSERT INTO odd (id, plan) VALUES (1, 'never seen'), (NULL, NULL)")
    risks = db.column(RISKS.format("odd"))
    assert len(risks) == 2 and all(0 < risk < 1 for risk in risks)
    outer = "SELECT automl_predict_proba('churn', c) FROM (SELECT 1) x LEFT JOIN odd c ON false"
    assert db.value(outer) == risks[1]


def test_order_case_extra_columns_and_wider_types_change_nothing(db):
    changed = """(
        SELECT 'extra' AS note, CAST(signed_up AS timestamp) AS signed_up, plan AS "PLAN", monthly,
               CAST(tenure AS numeric(12, 2)) AS tenure, id
        FROM customers
    )"""
    assert db.column(RISKS.format(changed)) == db.column(RISKS.format("customers"))


def test_a_missing_or_unreadable_feature_is_named(db):
    others = "id, monthly, plan, signed_up"
    db.refuses("tenure", RISKS.format(f"(SELECT {others} FROM customers)"))
    db.refuses("tenure", RISKS.format(f"(SELECT {others}, tenure AS months FROM customers)"))
    db.refuses(
        "tenure.*abc|abc.*tenure",
        RISKS.format(f"(SELECT {others}, 'abc' AS tenure FROM customers)"),
    )


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        ("automl_predict('chrun', c)", '(?s)No such model: "chrun".*Did you mean "churn"'),
        ("automl_predict('churn@7', c)", '(?s)No such model: "churn@7".*churn@1'),
        ("automl_predict('churn@x', c)", "does not refer to a model"),
        ("automl_predict('churn', c.tenure)", "takes a whole row"),
        ("automl_predict_proba('churn', c, 'ture')", '(?s)No such class.*Did you mean "true"'),
        ("automl_predict_proba('spend', c)", "no probabilities"),
        ("automl_predict_interval('churn', c)", "no intervals"),
        ("automl_predict_interval('spend', c, 90)", "level"),
    ],
)
def test_mistakes_are_explained(db, call, complaint):
    error = db.refuses(complaint, f"SELECT {call} FROM customers c")
    assert "Traceback" not in str(error)


def test_a_null_model_gives_null(db):
    assert db.value("SELECT automl_predict_proba(NULL, c) FROM customers c LIMIT 1") is None


def test_intervals_cover_about_their_level(db):
    def coverage(level):
        edge = f"CAST(automl_predict_interval('spend', c, {level}) ->> '{{}}' AS double precision)"
        inside = f"monthly BETWEEN {edge.format('low')} AND {edge.format('high')}"
        return db.value(f"SELECT count(*) FROM customers c WHERE {inside}") / 600

    assert coverage(0.9) == pytest.approx(0.9, abs=0.07)
    assert coverage(0.5) == pytest.approx(0.5, abs=0.1)


def test_the_time_zone_changes_nothing(db):
    stamped = "(SELECT id, tenure, monthly, plan, at AS signed_up FROM stamped)"
    db.run("SET TimeZone = 'UTC'")
    db.run(
        'CREATE TABLE stamped AS SELECT *, CAST(signed_up AS timestamptz) AS "at" FROM customers'
    )
    db.run("SET TimeZone = 'Asia/Kathmandu'")
    assert db.column(RISKS.format(stamped.replace(" at ", ' "at" '))) == db.column(
        RISKS.format("customers")
    )


def test_scoring_works_in_a_read_only_transaction(db):
    db.run("BEGIN TRANSACTION READ ONLY")
    assert len(db.column(RISKS.format("customers"))) == 600
    assert len(db.value("SELECT automl_export('churn')")) > 1000
    db.run("COMMIT")
