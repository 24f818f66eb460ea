"""Workers as real processes, and what becomes of their jobs."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

import dbautoml
from dbautoml.engines.duckdb import link
from dbautoml.engines.postgres.worker import Worker

RISK = "SELECT automl_predict_proba('churn', *) FROM customers WHERE id = 7"
SUBMIT_AND_SLEEP = """
import sys, time, dbautoml
connection = dbautoml.connect(sys.argv[1])
options = '{"algorithms": ["linear", "lightgbm"], "search": "random", "threads": 1}'
submit = "SELECT automl_fit_async('customers', 'churned', '10 min', 'churn', ?)"
connection.execute(submit, [options])
while connection.execute("SELECT count(*) < 6 FROM automl.stored_checkpoints").fetchone()[0]:
    assert connection.execute("SELECT finished_at IS NULL FROM automl.jobs").fetchone()[0]
    time.sleep(0.1)
print("training", flush=True)
time.sleep(600)
"""


def processes_in_session(leader):
    """Those that are alive, among all that the leader has started."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, _, session = stat.read_text().rpartition(") ")[2].split()[:4]
        except OSError:
            continue
        if int(session) == leader.pid and state != "Z":
            found.append(stat.parent.name)
    return found


def test_a_job_with_no_worker_says_so(pg, jobs_of, start_process):
    jobs = jobs_of(pg)
    pg.run("CREATE TABLE empty AS SELECT * FROM customers LIMIT 0")
    job = jobs.submit("empty")
    assert pg.messages[-1].warning and "dbautoml worker URL" in pg.messages[-1].text
    assert jobs.get(job, "state, stage") == ("queued", "no worker")
    assert start_process(pg.location, "--once").wait() == 0
    assert jobs.get(job, "state, error") == ("failed", '"empty" has no rows')
    assert pg.rows("SELECT * FROM automl.workers") == []


def test_a_job_outlasts_workers_that_are_killed_hung_or_stopped(pg, jobs_of, start_process, until):
    jobs, before = jobs_of(pg), pg.value(RISK)
    job, killed = jobs.submit_endless("churn"), start_process(pg.location)
    jobs.reach_checkpoint(job)
    assert len(processes_in_session(killed)) > 1
    killed.kill()
    until(lambda: not processes_in_session(killed))
    until(lambda: jobs.get(job, "stage") == "no worker")
    assert pg.value(RISK) == before
    assert pg.value("SELECT automl_cancel($1)", job) == "cancelled"
    assert pg.value("SELECT automl_resume($1)", job) == "queued"

    hung = start_process(pg.location)
    until(lambda: jobs.get(job, "attempts") == 2)
    stopped = start_process(pg.location)
    until(lambda: pg.value("SELECT count(*) FROM automl.workers") == 2)
    hung.send_signal(signal.SIGSTOP)
    leases = "automl.worker_leases WHERE worker = (SELECT worker FROM automl.jobs)"
    pg.run(f"SELECT pg_terminate_backend(pid) FROM {leases}")
    until(lambda: jobs.get(job, "attempts") == 3)
    hung.send_signal(signal.SIGCONT)
    until(lambda: pg.value("SELECT count(*) FROM automl.workers") == 2)
    assert jobs.get(job, "state, attempts") == ("running", 3)

    saved = jobs.checkpoints(job)
    stopped.terminate()
    assert stopped.wait() == 0
    until(lambda: jobs.get(job, "attempts") == 4 and jobs.checkpoints(job) > saved + 1)
    pg.value("SELECT automl_cancel($1)", job)
    assert pg.value("SELECT automl_wait($1)", job) == "churn@2"
    assert pg.value("SELECT max(version) FROM automl.models") == 2
    assert pg.value(RISK) == before


def test_a_lease_that_runs_out_frees_the_job_until_it_has_lost_too_many(pg, jobs_of, start_worker):
    jobs = jobs_of(pg)
    pg.run("CREATE TABLE empty AS SELECT * FROM customers LIMIT 0")
    first, second = jobs.submit("empty"), jobs.submit("empty")
    pg.run(
        "INSERT INTO automl.worker_leases "
        "VALUES ('hung', 'postgres', pg_backend_pid(), now(), now());"
        "UPDATE automl.stored_jobs SET state = 'running', worker = 'hung', "
        f"losses = 4 * (id - {first})"
    )
    start_worker(pg.location)
    assert "has no rows" in jobs.error(first)
    assert "5 times: its worker was lost" in jobs.error(second)


def test_many_workers_run_each_job_once(pg, jobs_of, start_worker):
    jobs = jobs_of(pg)
    for _ in range(3):
        start_worker(pg.location)
    pg.run(
        "INSERT INTO automl.stored_jobs (id, function, arguments, submitter, login, submitted_at) "
        "SELECT n, 'automl_promote', $1, 'postgres', 'postgres', now() "
        "FROM generate_series(1, 20) n",
        json.dumps({"model": "churn@1"}),
    )
    assert {jobs.result(job) for job in range(1, 21)} == {"churn@1"}
    assert pg.value("SELECT count(*) FROM automl.promotions WHERE reason = 'promote'") == 20


def test_roles_take_turns(pg, new_role):
    keen, modest = new_role("keen"), new_role("modest")
    for number, role in enumerate([keen, keen, keen, modest, modest], start=1):
        pg.run(
            "INSERT INTO automl.stored_jobs (id, function, arguments, submitter, submitted_at) "
            f"VALUES ({number}, 'automl_promote', '{{}}', '{role}', now())"
        )
    Worker(pg.location).serve(once=True)
    assert pg.column("SELECT id FROM automl.jobs ORDER BY started_at") == [1, 4, 2, 5, 3]


def test_a_read_is_tried_again_if_cut_and_ends_if_cancelled(pg, jobs_of, start_worker, until):
    jobs = jobs_of(pg)
    pg.run("CREATE VIEW stuck AS SELECT * FROM customers WHERE pg_sleep(600) IS NOT NULL")
    start_worker(pg.location)
    job = jobs.submit("stuck")
    asleep = "FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
    until(lambda: pg.rows(f"SELECT pg_terminate_backend(pid) {asleep}"))
    until(lambda: jobs.get(job, "attempts") == 2 and pg.rows(f"SELECT 1 {asleep}"))
    pg.value("SELECT automl_cancel($1)", job)
    assert pg.value("SELECT automl_wait($1)", job) is None
    assert jobs.get(job, "state, error") == ("cancelled", None)


def test_a_job_holds_no_lock_or_transaction_while_it_trains(pg, jobs_of, start_worker):
    jobs = jobs_of(pg)
    start_worker(pg.location)
    jobs.reach_checkpoint(jobs.submit_endless())
    pg.run("SET lock_timeout = '60 s'; DROP TABLE customers")


def test_a_killed_duckdb_process_leaves_a_job_that_resumes(duck, jobs_of, until):
    before = duck.value(RISK)
    duck.close()
    command = [sys.executable, "-c", SUBMIT_AND_SLEEP, duck.location]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as owner:
        line = owner.stdout.readline()
        owner.kill()
    assert line == b"training\n"
    until(lambda: not processes_in_session(owner))

    db = duck.another()
    jobs = jobs_of(db)
    assert "automl_resume(1)" in jobs.error(1)
    assert db.value(RISK) == before
    saved = jobs.checkpoints(1)
    assert db.value("SELECT automl_resume(1)") == "queued"
    until(lambda: jobs.checkpoints(1) > saved)
    queued = jobs.submit()
    jobs = jobs_of(db.reopened())
    assert all("was closed" in jobs.error(job) for job in (1, queued))
    assert jobs.checkpoints(1) > saved


def test_a_plain_duckdb_connection_runs_jobs_too(duck):
    duck.run("CREATE SCHEMA other; CREATE TABLE other.customers AS FROM customers LIMIT 0")
    duck.close()
    with duckdb.connect(duck.location) as connection:
        dbautoml.register(connection)
        connection.execute("USE other")
        (job,) = connection.execute("SELECT automl_fit_async('customers', 'churned')").fetchone()
        with pytest.raises(duckdb.Error, match="has no rows"):
            connection.execute("SELECT automl_wait(?)", [job]).fetchall()


def test_a_connection_that_is_dropped_during_a_hand_over_is_passed_by(duck, monkeypatch):
    leaving, dropped = (duck.another().connection._link for _ in range(2))
    stale = dict(link._LINKS)
    dropped.forget()
    with monkeypatch.context() as patch:
        patch.setattr(link, "_LINKS", stale)
        assert link.other_runners(leaving) == [duck.connection._link.runner]


def test_a_job_outlives_its_duckdb_connection_and_starts_afresh_on_changed_rows(
    duck, jobs_of, until
):
    first, jobs = duck.another(), jobs_of(duck)
    job = jobs_of(first).submit_endless()
    jobs.reach_checkpoint(job)
    duck.run("UPDATE customers SET tenure = tenure + 1")
    oldest = "SELECT md5(content) FROM automl.stored_checkpoints WHERE position = 0"
    before = duck.column(oldest)
    first.close()
    until(lambda: duck.column(oldest) not in (before, []))
    jobs.reach_checkpoint(job)
    duck.value("SELECT automl_cancel($1)", job)
    assert duck.value("SELECT automl_wait($1)", job) == "later@1"
    assert "started afresh" in jobs.get(job, "message")
