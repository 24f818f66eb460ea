-- What each role sees of the catalog: its own, and that of the roles whose rights it inherits.

CREATE OR REPLACE VIEW own_versions AS
SELECT * FROM stored_versions WHERE pg_has_role(owner::oid, 'USAGE');

-- Like any privilege in Postgres, a grant is no secret.
CREATE OR REPLACE FUNCTION is_granted(name text, role name) RETURNS boolean
    STABLE STRICT PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM automl.stored_grants g
        WHERE g.name = is_granted.name
          AND (g.grantee IS NULL OR pg_has_role(role, g.grantee::oid, 'USAGE'))
    );
END $$;

-- The versions that the caller may score with. To hold a ticket is to have that right.
CREATE OR REPLACE VIEW tickets AS
SELECT name, version, active, name || '@' || version AS reference, ticket, prediction_type
FROM stored_versions
WHERE pg_has_role(owner::oid, 'USAGE') OR is_granted(name, current_user);

CREATE OR REPLACE VIEW own_promotions AS
SELECT * FROM stored_promotions WHERE name IN (SELECT name FROM own_versions);

CREATE OR REPLACE VIEW own_grants AS
SELECT * FROM stored_grants
WHERE grantee IS NULL OR pg_has_role(grantee::oid, 'USAGE')
   OR name IN (SELECT name FROM own_versions);

-- A worker that is killed loses its connection at once. One that hangs, or is cut off, loses its
-- lease. A standby cannot see the primary's connections.
CREATE OR REPLACE VIEW workers AS
SELECT worker, role, pid, started_at, expires_at FROM worker_leases
WHERE expires_at > clock_timestamp()
  AND (pg_is_in_recovery() OR pid IN (SELECT pid FROM pg_stat_activity));

-- Postgres 16 split the right to become a role from membership in it.
CREATE OR REPLACE FUNCTION can_become(worker regrole, submitter regrole) RETURNS boolean STABLE
RETURN pg_has_role(
    worker::oid, submitter::oid,
    CASE WHEN current_setting('server_version_num')::integer < 160000 THEN 'MEMBER' ELSE 'SET' END
);

-- A job that nobody is working on, or is about to, says so.
CREATE OR REPLACE VIEW own_jobs AS
SELECT id, function, arguments, name, submitter, state,
       CASE WHEN problem IS NULL THEN stage ELSE 'no worker' END AS stage, progress,
       coalesce(problem, message) AS message, result, error, spent_seconds, worker, attempts,
       submitted_at, started_at, finished_at
FROM stored_jobs j, LATERAL (
    SELECT CASE
        WHEN state NOT IN ('queued', 'running', 'cancelling') THEN NULL
        WHEN EXISTS (SELECT FROM workers w WHERE can_become(w.role, j.submitter)) THEN NULL
        WHEN EXISTS (SELECT FROM workers) THEN
            format('No worker is a member of the role %s. Grant it to a worker''s role.', submitter)
        ELSE 'No worker is running. Start one with: dbautoml worker URL'
    END AS problem
) attendance
WHERE pg_has_role(submitter::oid, 'USAGE');

CREATE UNIQUE INDEX IF NOT EXISTS stored_versions_active ON stored_versions (name) WHERE active;
CREATE UNIQUE INDEX IF NOT EXISTS stored_versions_ticket ON stored_versions (ticket);
CREATE INDEX IF NOT EXISTS stored_grants_name ON stored_grants (name);
CREATE INDEX IF NOT EXISTS stored_jobs_unfinished ON stored_jobs (id) WHERE finished_at IS NULL;
-- Weights barely compress, and a backend's first prediction waits for the blob.
ALTER TABLE stored_files ALTER COLUMN content SET STORAGE EXTERNAL;
ALTER TABLE stored_pieces ALTER COLUMN content SET STORAGE EXTERNAL;
ALTER TABLE stored_checkpoints ALTER COLUMN content SET STORAGE EXTERNAL;
