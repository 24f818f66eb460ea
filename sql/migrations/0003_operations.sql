-- A job is a call of one of our functions, kept until a worker has made it.
CREATE TABLE stored_jobs (
    id bigint PRIMARY KEY,
    function text NOT NULL,
    arguments json NOT NULL,  -- by parameter
    name text,
    -- The submitter's current_user and session_user, and the settings that decide what it reads.
    submitter @role@,
    login @role@,
    settings text NOT NULL DEFAULT '{}',
    state text NOT NULL DEFAULT 'queued',
    stage text,
    progress double precision NOT NULL DEFAULT 0,
    message text,
    result text,
    error text,
    spent_seconds double precision NOT NULL DEFAULT 0,
    worker text,
    -- Each start takes the next number, and only the latest attempt may write.
    attempts integer NOT NULL DEFAULT 0,
    -- The attempts that ended with their worker, since the job was submitted or resumed.
    losses integer NOT NULL DEFAULT 0,
    submitted_at timestamptz NOT NULL,
    started_at timestamptz,
    finished_at timestamptz
);

-- The models that a job has finished, kept until the job is done.
CREATE TABLE stored_checkpoints (
    job bigint NOT NULL,
    position integer NOT NULL,
    content bytea NOT NULL,
    PRIMARY KEY (job, position)
);

CREATE TABLE stored_promotions (
    name text NOT NULL,
    position integer NOT NULL,
    version integer NOT NULL,
    previous integer,
    reason text NOT NULL,
    promoted_by text,
    promoted_at timestamptz NOT NULL,
    PRIMARY KEY (name, position)
);

-- A NULL grantee is PUBLIC.
CREATE TABLE stored_grants (
    name text NOT NULL,
    grantee @role@,
    granted_by text,
    granted_at timestamptz NOT NULL
);

CREATE TABLE stored_settings (
    setting text PRIMARY KEY,
    value text NOT NULL
);

CREATE TABLE stored_worker_roles (role @role@ NOT NULL);

-- The workers that have connected to Postgres. It is no part of a backup.
CREATE TABLE worker_leases (
    worker text PRIMARY KEY,
    role @role@ NOT NULL,
    pid integer NOT NULL,
    started_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL
);
