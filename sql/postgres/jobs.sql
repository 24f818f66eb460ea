-- What workers call, with or without PL/Python.

CREATE SEQUENCE IF NOT EXISTS automl.job_ids;

-- The caller's settings that decide which rows it reads: how names and times are understood, and
-- whatever a policy or a function looks up, such as app.tenant. Postgres lists none of the latter.
CREATE OR REPLACE FUNCTION automl.job_settings() RETURNS text STABLE
RETURN (
    SELECT json_object_agg(name, current_setting(name, true))::text
    FROM (
        SELECT unnest(ARRAY['search_path', 'TimeZone', 'DateStyle'])
        UNION
        SELECT (regexp_matches(code, 'current_setting\s*\(\s*''(\w+(?:\.\w+)+)''', 'gi'))[1]
        FROM (
            SELECT pg_get_expr(polqual, polrelid) FROM pg_policy
            UNION ALL
            SELECT coalesce(pg_get_function_sqlbody(oid), prosrc) FROM pg_proc
            WHERE oid >= 16384 AND NOT starts_with(proname, 'automl_')
              AND pronamespace <> 'automl'::regnamespace
            UNION ALL
            SELECT pg_get_viewdef(ev_class) FROM pg_rewrite
            WHERE oid >= 16384
              AND strpos(ev_action, ':funcid ' || 'current_setting(text)'::regprocedure::oid)
                + strpos(ev_action, ':funcid ' || 'current_setting(text, bool)'::regprocedure::oid)
                > 0
        ) AS written (code)
    ) AS named (name)
    -- Of the dotted names, those that pg_settings has are an extension's, and the server's to set.
    WHERE (strpos(name, '.') = 0 OR name NOT IN (SELECT s.name FROM pg_settings s))
      AND current_setting(name, true) IS NOT NULL
);

-- Waiting is no use where the job cannot be seen to change, or a worker needs the caller's locks.
CREATE OR REPLACE FUNCTION automl.can_wait() RETURNS boolean
RETURN pg_current_xact_id_if_assigned() IS NULL
   AND current_setting('transaction_isolation') LIKE 'read %';

-- The gate. SET ROLE would not hold a submitter's code, since any function in a view can reset
-- it. But Postgres forbids every change of role inside a SECURITY DEFINER function, so a worker
-- runs each of the submitter's statements inside one that the submitter owns.

CREATE OR REPLACE FUNCTION automl.run_statement(statement text, wanted text, path text)
    RETURNS SETOF bytea LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found_row record;
BEGIN
    PERFORM set_config('search_path', path, true);
    IF wanted = 'nothing' THEN
        EXECUTE statement;
    ELSIF wanted = 'bytes' THEN
        RETURN QUERY EXECUTE statement;
    ELSE
        FOR found_row IN EXECUTE statement LOOP
            RETURN NEXT pg_catalog.record_send(found_row);
        END LOOP;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION automl.open_gate(submitter regrole) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CREATE FUNCTION pg_temp.automl_gate(text, text, text) RETURNS SETOF bytea
        LANGUAGE sql SECURITY DEFINER AS 'SELECT * FROM automl.run_statement($1, $2, $3)';
    GRANT EXECUTE ON FUNCTION pg_temp.automl_gate TO PUBLIC;
    EXECUTE format('ALTER FUNCTION pg_temp.automl_gate OWNER TO %s', submitter);
END $$;

-- The submitter's code could alter a function that it owns, so each passage checks the gate first.
CREATE OR REPLACE FUNCTION automl.pass_gate(submitter oid, statement text, wanted text, path text)
    RETURNS SETOF bytea LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM pg_proc WHERE oid = to_regprocedure('pg_temp.automl_gate(text, text, text)')
        AND prosecdef AND proowner = submitter
    ) THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'Permission denied: the source altered the function that it is read through';
    END IF;
    RETURN QUERY SELECT * FROM pg_temp.automl_gate(statement, wanted, path);
END $$;

-- COMMIT runs deferred triggers, and it does so outside the gate.
CREATE OR REPLACE FUNCTION automl.close_gate() RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    written regclass := (
        SELECT tgrelid FROM pg_trigger JOIN pg_locks ON relation = tgrelid
        WHERE pid = pg_backend_pid() AND mode <> 'AccessShareLock' AND tgdeferrable LIMIT 1
    );
BEGIN
    IF written IS NOT NULL THEN
        RAISE insufficient_privilege USING MESSAGE = format(
            'A worker cannot write to %s, which has a deferrable constraint or trigger', written
        );
    END IF;
END $$;

-- Neither PL/Python nor the gate is told how many rows a MOVE has passed.
CREATE OR REPLACE FUNCTION automl.skip_rows(cursor refcursor, wanted integer) RETURNS bigint
    LANGUAGE plpgsql AS $$
DECLARE
    moved bigint;
BEGIN
    MOVE FORWARD wanted FROM cursor;
    GET DIAGNOSTICS moved = ROW_COUNT;
    RETURN moved;
END $$;

-- The next rows of a cursor as a table, so that automl_score copies them without Python.
CREATE OR REPLACE FUNCTION automl.fetch_rows(shape anyelement, cursor text, rows bigint)
    RETURNS SETOF anyelement LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE pg_catalog.format('FETCH %s FROM %I', rows, cursor);
END $$;

-- Only the catalog's owner can make the grants, and so only it can allow a worker.
CREATE OR REPLACE FUNCTION automl.allow_worker(role regrole) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relation record;
BEGIN
    DELETE FROM automl.stored_worker_roles r WHERE r.role = allow_worker.role;
    INSERT INTO automl.stored_worker_roles VALUES (role);
    FOR relation IN
        SELECT oid::regclass AS name, relname FROM pg_class
        WHERE relnamespace = 'automl'::regnamespace AND relkind = 'r'
          AND relname <> 'stored_worker_roles'
    LOOP
        EXECUTE format(
            'GRANT %s ON %s TO %s',
            CASE WHEN relation.relname IN ('stored_settings', 'migrations') THEN 'SELECT'
                 ELSE 'SELECT, INSERT, UPDATE, DELETE' END,
            relation.name, role
        );
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION automl.disallow_worker(role regrole) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM automl.stored_worker_roles r WHERE r.role = disallow_worker.role;
    EXECUTE (
        SELECT format('REVOKE ALL ON %s FROM %s', string_agg(oid::regclass::text, ', '), role)
        FROM pg_class WHERE relnamespace = 'automl'::regnamespace AND relkind = 'r'
    );
END $$;
