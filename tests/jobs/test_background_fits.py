"""A job's life, alike on both engines."""

import json

import pytest

VERSIONS = "SELECT version, active FROM automl.models WHERE name = $1"
TRIALS = (
    "SELECT algorithm, CAST(params AS text), score, seconds FROM automl.trials "
    "WHERE name = 'churn' AND version = $1 AND state = 'done'"
)


def test_a_job_fits_once_its_transaction_commits(jobs):
    db = jobs.db
    with db.transaction("ROLLBACK"):
        jobs.submit(name="never")
    with db.transaction():
        job = jobs.submit()
        db.run("DELETE FROM customers WHERE id > 500")
    assert db.value("SELECT automl_wait($1)", job) == "later@1"
    assert jobs.get(job, "name, state, progress, error, attempts") == ("later", "done", 1, None, 1)
    assert any("later@1 predicts" in getattr(each, "text", "") for each in db.messages)
    assert db.rows("SELECT active, source_rows FROM automl.models WHERE name = 'later'") == [
        (True, 500)
    ]
    assert db.value("SELECT count(*) FROM automl.jobs") == 1
    assert jobs.checkpoints(job) == 0
    for function in ("automl_cancel", "automl_resume"):
        assert db.value(f"SELECT {function}($1)", job) == "done"


def test_a_cancel_keeps_the_best_model_so_far_and_a_resume_goes_on_from_it(jobs, until):
    db, job = jobs.db, jobs.submit_endless("churn")
    jobs.reach_checkpoint(job)
    until(lambda: jobs.get(job, "progress > 0 AND stage <> 'start' AND message <> ''"))
    with db.transaction("ROLLBACK"):
        db.value("SELECT automl_cancel($1)", job)
        watcher = type(jobs)(db.another())
        saved = watcher.checkpoints(job)
        until(lambda: watcher.checkpoints(job) > saved + 1)
    assert jobs.get(job, "state, attempts") == ("running", 1)
    waiting = jobs.submit()
    assert db.value("SELECT automl_cancel($1)", waiting) == "cancelled"

    assert db.value("SELECT automl_cancel($1)", job) == "cancelling"
    assert db.value("SELECT automl_wait($1)", job) == "churn@2"
    assert jobs.get(job, "state") == "cancelled"
    assert db.rows(VERSIONS, "churn") == [(1, True), (2, False)]
    assert (
        db.value("SELECT avg(CAST(automl_predict('churn@2', *) = churned AS int)) FROM customers")
        > 0.8
    )

    saved, spent = jobs.checkpoints(job), jobs.get(job, "spent_seconds")
    db.run(
        "INSERT INTO customers SELECT id + 600, 1, monthly, plan, signed_up, true FROM customers"
    )
    assert db.value("SELECT automl_resume($1)", job) == "queued"
    until(lambda: jobs.checkpoints(job) > saved)
    db.value("SELECT automl_cancel($1)", job)
    assert db.value("SELECT automl_wait($1)", job) == "churn@3"
    assert jobs.get(job, "spent_seconds") > spent
    assert set() < set(db.rows(TRIALS, 2)) <= set(db.rows(TRIALS, 3))
    assert jobs.get(waiting, "state, attempts") == ("cancelled", 0)


def test_a_job_that_fails_says_why_and_can_be_resumed(jobs):
    db = jobs.db
    db.run("CREATE TABLE coming AS SELECT * FROM customers WHERE false")
    job = jobs.submit("coming")
    db.refuses(f'Job {job} failed: "coming" has no rows', "SELECT automl_wait($1)", job)
    assert jobs.get(job, "state, error") == ("failed", '"coming" has no rows')
    with db.transaction():
        db.run("DROP TABLE coming")
        db.value("SELECT automl_resume($1)", job)
    assert "No such table" in jobs.error(job)
    assert jobs.get(job, "attempts") == 2


def test_what_cannot_run_is_refused_before_it_is_queued(db):
    submit = "SELECT automl_fit_async($1, $2, $3, NULL, $4)"
    db.run("CREATE TEMP TABLE mine AS SELECT * FROM customers")
    db.refuses("No such table", submit, "custmers", "churned", "5 s", "{}")
    db.refuses('Did you mean "churned"', submit, "customers", "churnd", "5 s", "{}")
    db.refuses("not a length of time", submit, "customers", "churned", "soon", "{}")
    db.refuses("No such option", submit, "customers", "churned", "5 s", json.dumps({"sed": 1}))
    db.refuses("is temporary", submit, "mine", "churned", "5 s", "{}")
    for function in ("automl_cancel", "automl_resume", "automl_wait"):
        db.refuses("No such job: 99", f"SELECT {function}(99)")
    with db.transaction("ROLLBACK"):
        job = db.value(submit, "customers", "churned", "5 s", "{}")
        db.refuses("cannot see job", "SELECT automl_wait($1)", job)
    assert db.rows("SELECT * FROM automl.jobs") == []


def test_a_job_retrains(jobs):
    assert jobs.result(job := jobs.db.value("SELECT automl_retrain_async('churn')")) == "churn@1"
    assert "has 0 new rows" in jobs.get(job, "message")


@pytest.mark.parametrize("db", ["postgres"], indirect=True)
def test_a_worker_fits_a_forecast(jobs):
    db = jobs.db
    db.run(
        "CREATE TABLE sales AS SELECT DATE '2024-01-01' + CAST(n AS integer) AS day, "
        "n % 7 AS sold FROM generate_series(1, 70) AS s (n)"
    )
    submit = "SELECT automl_fit_forecast_async('sales', 'sold', 'day', 7, '10 min', options => $1)"
    assert jobs.result(db.value(submit, '{"algorithms": "seasonal_naive"}')) == "sales@1"
    assert db.value("SELECT sum(forecast) FROM automl_forecast('sales')") == pytest.approx(21)
