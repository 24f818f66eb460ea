"""Promotions, retraining, pruning and the administrator's settings, on both engines."""

COPY = "SELECT automl_import('churn', automl_export('churn@1'))"
VERSIONS = "SELECT version FROM automl.models WHERE name = 'churn'"
RETRAIN = "SELECT automl_retrain($1, '10 min')"


def test_promotions_are_recorded(db):
    db.value(COPY)
    db.value("SELECT automl_promote('churn@1')")
    db.value("SELECT automl_drop('churn@1')")
    history = "SELECT version, previous, reason, promoted_by FROM automl.promotions WHERE name = $1"
    who = "postgres" if db.engine == "postgres" else None
    assert db.rows(history, "churn") == [
        (1, None, "fit", who),
        (2, 1, "import", who),
        (1, 2, "promote", who),
        (2, 1, "drop", who),
    ]
    db.value("SELECT automl_drop('churn')")
    assert db.rows(history, "churn") == []


def test_with_no_new_rows_nothing_is_retrained(db):
    assert db.value(RETRAIN, "churn") == "churn@1"
    assert "has 0 new rows" in db.messages[-1].text
    assert db.column(VERSIONS) == [1]


def test_a_better_challenger_takes_over_and_is_judged_on_rows_that_neither_saw(db):
    db.run(
        "INSERT INTO customers SELECT id + 600 * n, tenure, monthly + 40, plan, signed_up, churned "
        "FROM customers, generate_series(1, 2) AS s (n)"
    )
    assert db.value(RETRAIN, "spend") == "spend@2"
    assert db.rows(
        "SELECT origin, parent, source_rows, training_rows FROM automl.models WHERE version = 2"
    ) == [("retrain", 1, 1800, 1440)]
    verdict = db.value("SELECT message FROM automl.findings WHERE kind = 'retrain'")
    assert "on 360 new rows: rmse" in verdict
    assert not db.rows("SELECT 1 FROM automl.findings WHERE message LIKE '%sampled%'")
    assert db.value("SELECT reason FROM automl.promotions WHERE version = 2") == "retrain"


def test_a_worse_challenger_stays_inactive(db):
    """The old rows are spoiled, so that only the champion knows what the latest rows follow."""
    db.fit("customers", "churned", "timed", "10 min", time="signed_up")
    db.run(
        "CREATE TABLE spoiled AS SELECT id, tenure, monthly, plan, signed_up, "
        "CASE WHEN signed_up > DATE '2023-06-01' THEN churned ELSE NOT churned END AS churned "
        "FROM (SELECT id + 600 AS id, tenure, monthly, plan, signed_up, churned FROM customers) c"
    )
    assert db.value("SELECT automl_retrain('timed', source => 'spoiled')") == "timed@1"
    assert db.rows("SELECT version, active FROM automl.models WHERE name = 'timed'") == [
        (1, True),
        (2, False),
    ]
    assert "since it is worse" in db.messages[-1].text
    db.refuses("not the active version", RETRAIN, "timed@2")


def test_pruning_spares_what_is_active_in_use_or_needed_to_roll_back(db):
    for _ in range(6):
        db.value(COPY)
    db.value("SELECT automl_create_view('churn@2', 'customers', 'pinned')")
    db.value("SELECT automl_promote('churn@3')")
    db.value("SELECT automl_promote('churn@4')")
    assert db.value("SELECT automl_prune('churn', 1)") == 3
    assert db.column(VERSIONS) == [2, 3, 4, 7]
    assert db.value("SELECT automl_prune('churn')") == 0
    db.refuses("at least 1", "SELECT automl_prune('churn', 0)")
    db.refuses("is one version", "SELECT automl_prune('churn@2')")


def test_settings_are_checked_and_cap_a_fit(db):
    db.refuses('Did you mean "max_threads"', "SELECT automl_set('max_thread', '1')")
    for setting in ("max_threads", "max_memory", "max_budget", "max_concurrent_fits"):
        db.refuses(f'"{setting}" takes', "SELECT automl_set($1, '-1')", setting)
    for setting, value in (("max_budget", "1 min"), ("max_threads", "1"), ("max_memory", "1 GB")):
        db.value("SELECT automl_set($1, $2)", setting, value)
    for function in ("automl_fit", "automl_fit_async", "automl_plan"):
        db.refuses("past the limit of 60 s", f"SELECT {function}('customers', 'churned', '61 s')")
    db.value("SELECT automl_set('max_budget')")
    assert db.rows("SELECT * FROM automl.settings") == [
        ("max_memory", "1 GB"),
        ("max_threads", "1"),
    ]
    wanted = '{"threads": 8, "memory": "9 GB"}'
    db.value("SELECT automl_fit_async('customers', 'churned', '1 h', NULL, $1)", wanted)
    assert [message.text for message in db.messages[:2]] == [
        "The setting max_threads allows 1.",
        "The setting max_memory allows 1,024 MB.",
    ]
