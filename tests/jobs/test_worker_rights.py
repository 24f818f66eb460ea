"""A worker reads as the submitter would, and lends the submitter none of its own rights."""

import pytest

from dbautoml.engines.postgres.worker import Worker
from dbautoml.errors import PermissionDenied

DENIED = "(?i)permission denied"
# It raises what it has learned, so that the job fails before it trains.
PEEK = "RAISE 'as % I read %', current_user, (SELECT word FROM public.secrets);"


@pytest.fixture(params=["superuser", "ordinary"])
def submitter(request, pg, new_role, new_login, start_worker):
    """The connection is left as this role, who may read customers but not secrets."""
    role, url = new_role("alice"), pg.location
    pg.run(f"CREATE TABLE secrets AS SELECT 'xyzzy' AS word; GRANT SELECT ON customers TO {role}")
    if request.param == "ordinary":
        worker, url = new_login(pg, "worker")
        pg.run(f"ALTER ROLE {worker} NOINHERIT")
        pg.run(f"GRANT {role} TO {worker}; GRANT SELECT ON secrets TO {worker}")
        pg.run("SELECT automl.allow_worker($1::text::regrole)", worker)
    start_worker(url)
    pg.run(f"SET SESSION AUTHORIZATION {role}")
    return role


def test_a_job_trains_on_the_submitters_rows_only(pg, submitter, jobs_of):
    pg.run(
        "RESET SESSION AUTHORIZATION; ALTER TABLE customers ENABLE ROW LEVEL SECURITY;"
        "CREATE POLICY own ON customers USING "
        f"(current_user = '{submitter}' "
        "AND id <= coalesce(current_setting('app.most', true)::int, 600));"
        f"SET SESSION AUTHORIZATION {submitter}; SET app.most = 300"
    )
    jobs = jobs_of(pg)
    assert jobs.result(jobs.submit()) == "later@1"
    assert pg.rows("SELECT name, owner, source_rows FROM automl.models") == [
        ("later", submitter, 300)
    ]
    assert pg.value("SELECT created_by FROM automl.lineage") == submitter


def test_no_function_in_a_source_gains_the_workers_rights(pg, submitter, jobs_of):
    writable = "BEGIN RESET transaction_read_only; EXCEPTION WHEN OTHERS THEN END;"
    alter = f"{writable} ALTER FUNCTION pg_temp.automl_gate SECURITY INVOKER;"
    refusals = {
        PEEK: "permission denied for table secrets",
        f"RESET ROLE; {PEEK}": "within security-definer function",
        f"PERFORM set_config('role', 'none', false); {PEEK}": "within security-definer function",
        f"RESET SESSION AUTHORIZATION; {PEEK}": "within security-definer function",
        f"RESET ALL; {PEEK}": "permission denied for table secrets",
        f"IF current_user <> '{submitter}' THEN {PEEK} END IF; {alter}": "altered|read-only",
        "UPDATE automl.stored_jobs SET submitter = 'postgres';": "permission denied|read-only",
    }
    jobs = jobs_of(pg)
    for number, (code, refusal) in enumerate(refusals.items()):
        pg.run(
            f"CREATE FUNCTION sly_{number}() RETURNS bool LANGUAGE plpgsql "
            f"AS $$ BEGIN {code} RETURN true; END $$;"
            f"CREATE VIEW sly_{number} AS SELECT * FROM customers WHERE sly_{number}()"
        )
        pg.refuses(refusal, "SELECT automl_wait($1)", jobs.submit(f"sly_{number}"))


def test_rights_are_those_of_the_time_when_the_job_runs(pg, new_role, jobs_of, start_worker):
    jobs, alice, bob = jobs_of(pg), new_role("alice"), new_role("bob")
    pg.run(f"GRANT SELECT ON customers TO {alice}; SET ROLE {alice}")
    job = jobs.submit()
    pg.run(f"SET ROLE {bob}")
    assert pg.rows("SELECT * FROM automl.jobs") == []
    pg.refuses(DENIED, "SELECT automl_fit_async('customers', 'churned')")
    for function in ("automl_cancel", "automl_resume", "automl_wait"):
        pg.refuses(DENIED, f"SELECT {function}({job})")
    pg.run(f"RESET ROLE; REVOKE SELECT ON customers FROM {alice}")
    start_worker(pg.location)
    assert "permission denied for table customers" in jobs.error(job)


def test_a_worker_takes_only_the_jobs_of_its_roles(pg, new_login, jobs_of, start_worker, until):
    jobs, (worker, url) = jobs_of(pg), new_login(pg, "worker")
    with pytest.raises(PermissionDenied, match="allow_worker"):
        Worker(url).serve(once=True)
    pg.run(f"SET ROLE {worker}")
    pg.refuses(DENIED, f"SELECT automl.allow_worker('{worker}')")
    pg.run(f"RESET ROLE; SELECT automl.allow_worker('{worker}')")
    job = jobs.submit()
    Worker(url).serve(once=True)
    assert jobs.get(job, "state, attempts") == ("queued", 0)
    start_worker(url)
    until(lambda: "member of the role postgres" in jobs.get(job, "message"))
