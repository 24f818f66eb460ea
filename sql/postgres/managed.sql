-- The caller's side of the queue, where there is no PL/Python. No function here has more rights
-- than its caller, who writes through one view. Its columns' defaults say who that is.

ALTER TABLE automl.stored_jobs
    ALTER id SET DEFAULT nextval('automl.job_ids'),
    ALTER submitter SET DEFAULT quote_ident(current_user)::regrole,
    ALTER login SET DEFAULT quote_ident(session_user)::regrole,
    ALTER submitted_at SET DEFAULT clock_timestamp();

CREATE OR REPLACE VIEW automl.own_requests WITH (security_barrier) AS
SELECT id, function, arguments, name, settings, state, error, losses, finished_at
FROM automl.stored_jobs WHERE pg_has_role(submitter::oid, 'USAGE');

-- It runs after rights.sql has closed everything.
CREATE OR REPLACE FUNCTION automl.open_queue() RETURNS void LANGUAGE sql AS $$
    GRANT SELECT (id, state), INSERT (function, arguments, name, settings),
          UPDATE (state, error, losses, finished_at) ON automl.own_requests TO PUBLIC;
    GRANT USAGE ON SEQUENCE automl.job_ids TO PUBLIC;
$$;

CREATE OR REPLACE FUNCTION automl.warn_if_unattended(job bigint) RETURNS boolean
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    problem text;
BEGIN
    PERFORM pg_stat_clear_snapshot();
    SELECT message INTO problem FROM automl.jobs WHERE id = job AND stage = 'no worker';
    IF FOUND THEN
        RAISE WARNING 'Job % is waiting. %', job, problem;
    END IF;
    RETURN FOUND;
END $$;

CREATE OR REPLACE FUNCTION automl.add_job(function text, arguments json, settings text)
    RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    job bigint;
BEGIN
    INSERT INTO automl.own_requests (function, arguments, name, settings)
    VALUES (
        $1, $2, coalesce($2 ->> 'name', split_part($2 ->> 'model', '@', 1), $2 ->> 'source'), $3
    )
    RETURNING id INTO job;
    NOTIFY automl_jobs;
    PERFORM automl.warn_if_unattended(job);
    RETURN job;
END $$;

-- With the caller's search path, which the job keeps.
CREATE OR REPLACE FUNCTION automl.refuse_temporary(source text) RETURNS void STRICT
    LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT relpersistence = 't' FROM pg_catalog.pg_class WHERE oid = to_regclass(source)) THEN
        RAISE invalid_parameter_value USING HINT = 'Copy its rows into a table.',
            MESSAGE = format('"%s" is temporary, so a background job cannot see it', source);
    END IF;
EXCEPTION WHEN invalid_name OR syntax_error THEN  -- The job will say that there is no such table.
END $$;

CREATE OR REPLACE FUNCTION automl.queue_job(function text, arguments json) RETURNS bigint
BEGIN ATOMIC
    SELECT automl.refuse_temporary(arguments ->> 'source');
    SELECT automl.add_job(function, arguments, automl.job_settings());
END;

CREATE OR REPLACE FUNCTION automl.job_state(job bigint) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found_state text := (SELECT state FROM automl.own_requests WHERE id = job);
BEGIN
    IF found_state IS NULL THEN
        RAISE undefined_object USING
            MESSAGE = format('No such job: %s', job), HINT = 'They are listed in automl.jobs.';
    END IF;
    RETURN found_state;
END $$;

CREATE OR REPLACE FUNCTION automl.cancel_job(job bigint) RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE automl.own_requests SET state = 'cancelled', finished_at = clock_timestamp()
    WHERE id = job
      AND (state = 'queued' OR id IN (SELECT id FROM automl.jobs WHERE stage = 'no worker'));
    UPDATE automl.own_requests SET state = 'cancelling' WHERE id = job AND state = 'running';
    SELECT automl.job_state(job);
$$;

CREATE OR REPLACE FUNCTION automl.resume_job(job bigint) RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE automl.own_requests SET state = 'queued', error = NULL, losses = 0, finished_at = NULL
    WHERE id = job AND state IN ('failed', 'cancelled');
    NOTIFY automl_jobs;
    SELECT automl.warn_if_unattended(job);
    SELECT automl.job_state(job);
$$;

CREATE OR REPLACE FUNCTION automl.wait_job(job bigint) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    warned boolean := false;
    ended automl.jobs;
BEGIN
    WHILE automl.job_state(job) NOT IN ('done', 'failed', 'cancelled') LOOP
        IF NOT automl.can_wait() THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('This transaction cannot see job %s run', job),
                HINT = 'Commit, and call automl_wait by itself, in autocommit mode.';
        END IF;
        warned := CASE WHEN warned THEN true ELSE automl.warn_if_unattended(job) END;
        PERFORM pg_sleep(0.1);
    END LOOP;
    SELECT * INTO ended FROM automl.jobs WHERE id = job;
    IF ended.state = 'failed' THEN
        RAISE external_routine_exception USING
            MESSAGE = format('Job %s failed: %s', job, ended.error);
    ELSIF ended.message <> '' THEN
        RAISE NOTICE '%', ended.message;
    END IF;
    RETURN ended.result;
END $$;

-- A value's text, the same in every session. The extension's own takes a superuser to create.
CREATE OR REPLACE FUNCTION automl.row_json(anyelement) RETURNS text
    LANGUAGE sql STABLE STRICT PARALLEL SAFE SET extra_float_digits = 1 SET IntervalStyle = postgres
    AS 'SELECT pg_catalog.to_json($1)::pg_catalog.text';

CREATE OR REPLACE FUNCTION automl.refuse(function text, hint text) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE feature_not_supported USING
        MESSAGE = format('%s needs PL/Python, which this database lacks', function), HINT = hint;
END $$;
