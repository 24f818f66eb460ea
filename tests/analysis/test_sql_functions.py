"""Evaluation, explanations and drift in SQL, on both engines."""

import json

import numpy as np
import psycopg
import pytest
from made_models import network_blob
from sklearn import metrics as sk

HOLDOUT = """
    CREATE TABLE holdout AS
    SELECT id, tenure, monthly, plan, signed_up, CASE WHEN id > 10 THEN churned END AS churned
    FROM customers
"""


def loads(value):
    return json.loads(value) if isinstance(value, str) else value


def warnings_of(db):
    return " ".join(each.text for each in db.messages if getattr(each, "warning", False))


def test_evaluation_agrees_with_what_is_served(db):
    db.run(HOLDOUT)
    served = "SELECT churned, automl_predict('churn', h), automl_predict_proba('churn', h)"
    rows = db.rows(f"{served} FROM holdout h WHERE churned IS NOT NULL")
    actual, predicted, chance = map(np.array, zip(*rows, strict=True))

    measured = dict(db.rows("SELECT metric, value FROM automl_evaluate('churn', 'holdout')"))
    assert measured["auc"] == pytest.approx(sk.roc_auc_score(actual, chance), abs=1e-9)
    assert measured["log_loss"] == pytest.approx(sk.log_loss(actual, chance), abs=1e-9)
    assert measured["f1"] == pytest.approx(sk.f1_score(actual, predicted), abs=1e-9)
    cells = db.rows("SELECT actual, predicted, count FROM automl_confusion('churn', 'holdout')")
    assert [count for *_, count in cells] == sk.confusion_matrix(actual, predicted).ravel().tolist()
    assert cells[1][:2] == ("false", "true")
    gain = db.value("SELECT gain FROM automl_gains('churn', 'holdout') WHERE percentile = 50")
    assert gain == pytest.approx(actual[np.argsort(-chance)][:295].sum() / actual.sum())
    assert not warnings_of(db)

    rmse = db.value("SELECT sqrt(avg((automl_predict('spend', c) - monthly) ^ 2)) FROM customers c")
    first = db.rows("SELECT metric, value FROM automl_evaluate('spend', 'customers')")[0]
    assert first == ("rmse", pytest.approx(rmse, abs=1e-9))
    assert 'spend@1 was fitted on "customers"' in warnings_of(db)


def test_rows_are_weighted_as_in_the_fit(duck):
    duck.fit("customers", "monthly", "weighed", weight="tenure")
    errors = "SELECT tenure, abs(automl_predict('weighed', c) - monthly) AS e FROM customers c"
    expected = duck.value(f"SELECT sum(tenure * e) / sum(tenure) FROM ({errors})")
    measured = dict(duck.rows("SELECT metric, value FROM automl_evaluate('weighed', 'customers')"))
    assert measured["mae"] == pytest.approx(expected, abs=1e-9)


def test_a_threshold_selects_what_it_says(db):
    db.run("CREATE TABLE unlabelled AS SELECT tenure, monthly, plan, signed_up FROM customers")
    call = "SELECT threshold, selected, labelled FROM automl_threshold('churn', $1, $2)"
    above = "SELECT count(*) FROM customers c WHERE automl_predict_proba('churn', c) >= $1"
    ((threshold, selected, labelled),) = db.rows(call, "unlabelled", '{"capacity": 250}')
    assert (selected, labelled, db.value(above, threshold)) == (250, 0, 250)
    # With no labels, the cheapest threshold is where the two expected costs are equal.
    costs = '{"false_positive": 1, "false_negative": 3}'
    assert db.rows(call, "unlabelled", costs)[0][1] == db.value(above, 0.25)
    assert db.rows(call, "customers", costs)[0][2] == 600
    db.refuses("needs costs or a capacity", call, "customers", "{}")
    db.refuses('Did you mean "capacity"', call, "customers", '{"capacty": 5}')


def test_classes_are_matched_by_value_and_across_models(db):
    db.run(
        "CREATE TABLE t AS SELECT tenure - 30 AS x, CAST(id % 4 AS numeric(3, 1)) AS y, "
        "CAST(tenure > 29 AS integer) AS b FROM customers"
    )
    for name, blob in {
        "three": network_blob(["x"], [[[1, 0, -1]]], "012", kind="integer"),
        "up": network_blob(["x"], [[0.1]], "01", "b", "integer"),
        "down": network_blob(["x"], [[-0.1]], "10", "b", "integer"),
        "wrong": network_blob(["x"], [[-0.1]], "01", "b", "integer"),
    }.items():
        db.rows("SELECT automl_import($1, $2)", name, blob)
    cells = db.rows("SELECT actual, sum(count) FROM automl_confusion('three', 't') GROUP BY 1")
    assert dict(cells) == {"0": 150, "1": 150, "2": 150, "3.0": 150}
    assert "'3.0'" in warnings_of(db)
    accuracy = db.value("SELECT avg(CAST(automl_predict('three', t) = y AS integer)) FROM t")
    measured = dict(db.rows("SELECT metric, value FROM automl_evaluate('three', 't')"))
    assert measured["accuracy"] == pytest.approx(float(accuracy))
    assert len(db.rows("SELECT * FROM automl_gains('three', 't', '2')")) == 100

    call = "SELECT value, other_value, p_value FROM automl_compare('up', $1, 't') WHERE metric = $2"
    ((value, other, _),) = db.rows(call, "down", "brier")
    assert value == pytest.approx(other)
    ((value, other, p_value),) = db.rows(call, "wrong", "auc")
    assert (value, other) == (1, 0)
    assert p_value < 1e-9


def test_what_cannot_be_evaluated_is_refused(db):
    db.run("CREATE TABLE empty AS SELECT * FROM customers WHERE false")
    for name, label in {"blank": "CAST(NULL AS boolean)", "words": "'Yes'", "no": "false"}.items():
        features = "tenure, monthly, plan, signed_up"
        db.run(f"CREATE VIEW {name} AS SELECT {features}, {label} AS churned FROM customers")
    for pattern, call in {
        '"empty" has no rows': "evaluate('churn', 'empty')",
        "has no rows": "drift('churn', 'empty')",
        '"churned" is NULL in every row': "evaluate('churn', 'blank')",
        "holds 'Yes', and the model knows 'false' and 'true'": "confusion('churn', 'words')",
        "none can be gained": "gains('churn', 'no')",
        "is a number": "gains('spend', 'customers')",
        '"spend" predicts "monthly"': "compare('churn', 'spend', 'customers')",
        'Did you mean "tenure"': "dependence('churn', 'tenur')",
        'does not use "id"': "dependence('churn', 'id')",
    }.items():
        db.refuses(pattern, f"SELECT * FROM automl_{call}")


def test_explanations_add_up_to_what_is_served(db):
    rows = db.rows(
        "SELECT automl_explain('churn', c), automl_predict_proba('churn', c), "
        "automl_explain('churn', c, 'false'), automl_reasons('churn', c, 2), tenure "
        "FROM customers c WHERE id <= 20"
    )
    for explanation, chance, opposite, reasons, tenure in (map(loads, row) for row in rows):
        parts = explanation["contributions"]
        assert explanation["prediction"] == pytest.approx(chance, abs=1e-12)
        assert explanation["base"] + sum(parts.values()) == pytest.approx(chance, abs=1e-9)
        assert (set(parts), parts["id"]) == ({"id", "tenure", "monthly", "plan", "signed_up"}, 0)
        assert opposite["contributions"]["tenure"] == pytest.approx(-parts["tenure"])
        assert [(r["feature"], r["contribution"]) for r in reasons] == list(parts.items())[:2]
        assert all(r["value"] == str(tenure) for r in reasons if r["feature"] == "tenure")

    db.run("CREATE TABLE few AS SELECT * FROM customers WHERE id = 7")
    db.rows("""SELECT automl_score('churn', 'few', 'scored', '{"reasons": 2}')""")
    direct = db.json("SELECT automl_reasons('churn', few, 2) FROM few")
    assert db.json("SELECT reasons FROM scored") == direct


def test_importance_and_dependence_find_the_causes(db):
    ranked = db.column("SELECT feature FROM automl_importance('churn')")
    assert (set(ranked[:2]), ranked[-1]) == ({"tenure", "monthly"}, "id")
    curve = db.rows("SELECT number, prediction, label FROM automl_dependence('churn', 'TENURE')")
    assert curve[0][0] < curve[-1][0]
    assert (curve[0][1] > 0.7, curve[-1][1] < 0.2, curve[0][2]) == (True, True, "true")
    plans = dict(db.rows("SELECT value, prediction FROM automl_dependence('spend', 'plan')"))
    assert sorted(plans, key=plans.get) == ["basic", "plus", "premium"]


def test_drift_names_the_shifted_column(db):
    columns = "tenure, monthly, plan, signed_up"
    db.run(f"CREATE VIEW part AS SELECT {columns} FROM customers WHERE id <= 200")
    db.run("CREATE VIEW moved AS SELECT tenure + 30 AS tenure, monthly, plan, signed_up FROM part")
    call = "SELECT feature FROM automl_drift('churn', $1) WHERE drifted"
    assert db.column(call, "part") == []
    assert db.column(call, "moved") == ["tenure", None]


def test_an_imported_model_is_explained_once_it_has_a_profile(duck, pg):
    blob, answers = duck.value("SELECT automl_export('churn')"), []
    for db in (duck, pg):
        db.rows("SELECT automl_import('copy', $1)", blob)
        explain = "SELECT automl_explain('copy', c) FROM customers c WHERE id = 7"
        db.refuses("automl_profile", explain)
        assert "has not been measured here" in db.value("SELECT automl_report('copy')")
        assert db.value("SELECT automl_profile('copy', 'customers')") == "copy@1"
        db.refuses("has a profile already", "SELECT automl_profile('copy', 'customers')")
        assert not any(db.column("SELECT drifted FROM automl_drift('copy', 'customers')"))
        assert "SHAP summary" in db.value("SELECT automl_report('copy')")
        answers.append(db.json(explain))
    assert answers[0]["contributions"] == pytest.approx(answers[1]["contributions"], abs=1e-12)


def test_another_role_learns_nothing(pg, new_role):
    explain = "SELECT automl_explain('churn', c) FROM customers c LIMIT 1"
    pg.rows(explain)
    role = new_role()
    pg.run(f"GRANT SELECT ON customers TO {role}; SET ROLE {role}")
    assert pg.rows("SELECT * FROM automl.lineage") == []
    for sql in [
        explain,
        *(f"SELECT automl_{name}('churn')" for name in ("report", "replay", "importance")),
        *(
            f"SELECT automl_{name}('churn', 'customers')"
            for name in ("drift", "evaluate", "profile")
        ),
        "SELECT automl_dependence('churn', 'plan')",
        "SELECT * FROM automl.stored_lineage",
    ]:
        assert isinstance(pg.refuses("ermission denied", sql), psycopg.errors.InsufficientPrivilege)
