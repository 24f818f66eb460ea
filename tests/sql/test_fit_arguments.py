"""A mistake is named before any training starts."""

import pytest

from dbautoml.records import Progress

FIT = "SELECT automl_fit($1, $2, $3, $4, $5)"
GOOD = {"source": "customers", "target": "churned", "budget": "1 h", "name": "m", "options": "{}"}


def test_each_mistake_is_named_before_training(db):
    db.run("CREATE TABLE lists AS SELECT 1 AS x, CAST('{}' AS json) AS doc")
    db.run("CREATE TABLE churn AS SELECT * FROM customers")
    mistakes = [
        ({"source": "costumers"}, 'No such table: "costumers".*Did you mean "customers"'),
        ({"source": "customers; DROP TABLE customers"}, "No such table"),
        ({"source": 'customers"; DROP TABLE customers; --'}, "No such table"),
        ({"source": "(SELECT 1)"}, "No such table"),
        ({"source": "nowhere.customers"}, "No such table"),
        ({"source": ""}, "No such table"),
        ({"source": None}, '"source" of automl_fit is NULL'),
        ({"target": "churnd"}, 'No such column.*"churnd".*Did you mean "churned"'),
        ({"source": "lists", "target": "doc"}, 'target "doc" has the type'),
        ({"budget": "5 parsecs"}, 'budget "5 parsecs"'),
        ({"budget": "0 s"}, "above zero"),
        ({"name": "a@b"}, "cannot be named"),
        ({"name": "spend"}, 'model "spend" predicts "monthly"'),
        ({"source": "churn", "name": None}, "was fitted from .*customers, not from .*churn"),
        ({"options": "{metric: auc}"}, "not valid JSON"),
        ({"options": "[]"}, "must be a JSON object"),
        ({"options": '{"metrc": "auc"}'}, 'No such option: "metrc".*Did you mean "metric"'),
        ({"options": '{"metric": "acu"}'}, "acu"),
        ({"options": '{"algorithms": ["lightgmb"]}'}, 'lightgmb.*Did you mean "lightgbm"'),
        ({"options": '{"exclude": ["tenur"]}'}, 'No such column.*Did you mean "tenure"'),
        ({"options": '{"exclude": ["churned"]}'}, 'target "churned"'),
        ({"options": '{"threads": "many"}'}, '"threads" takes a whole number'),
    ]
    for change, complaint in mistakes:
        db.refuses(f"(?s){complaint}", FIT, *(GOOD | change).values())
    assert not any(isinstance(message, Progress) for message in db.messages)
    assert db.value("SELECT count(*) FROM customers") == 600
    assert db.value("SELECT count(*) FROM automl.models") == 2


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ("SELECT * FROM customers WHERE false", "no rows"),
        ("SELECT * FROM customers WHERE churned", "(?i)one (class|value)|only"),
        ("SELECT tenure, CAST(NULL AS boolean) AS churned FROM customers", "NULL"),
    ],
)
def test_rows_that_teach_nothing_are_refused(db, rows, complaint):
    db.run(f"CREATE TABLE t AS {rows}")
    db.refuses(complaint, "SELECT automl_fit('t', 'churned', '1 h')")


def test_a_plan_is_valid_options_and_saves_nothing(db):
    plan = (
        "automl_plan('customers', 'CHURNED', INTERVAL '1 min', "
        'options => \'{"exclude": "PLAN"}\')'
    )
    planned = db.json(f"SELECT {plan}")
    assert planned["task"] == "binary"
    assert "plan" in planned["exclude"]
    assert db.value("SELECT count(*) FROM automl.models") == 2
    edited = planned | {"algorithms": ["linear"], "skip": ["tune"], "folds": 2}
    assert db.fit("customers", "churned", **edited) == "customers@1"
    used = "SELECT used FROM automl.features WHERE name = 'customers' AND feature = 'plan'"
    assert db.value(used) is False
