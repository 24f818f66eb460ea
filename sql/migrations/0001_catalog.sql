-- The tables behind the views in dbautoml.sql. A released migration never changes.
-- Both engines run this in the schema automl; each puts its own type for a role in the marked place.

-- Locking a name's row makes concurrent changes to one model take turns.
CREATE TABLE stored_names (
    name text PRIMARY KEY,
    last_version integer NOT NULL
);

CREATE TABLE stored_versions (
    name text NOT NULL,
    version integer NOT NULL,
    ticket text NOT NULL,
    owner @role@,
    active boolean NOT NULL,
    promoted_at timestamptz,
    task text NOT NULL,
    target text NOT NULL,
    prediction_type text NOT NULL,
    metric text NOT NULL,
    score double precision,
    score_low double precision,
    score_high double precision,
    baseline double precision,
    fit_seconds double precision,
    created_at timestamptz NOT NULL,
    origin text NOT NULL,
    parent integer,
    source text,
    source_sql text,
    source_rows bigint,
    training_rows bigint,
    budget_seconds double precision,
    options json,
    size_bytes bigint NOT NULL,
    PRIMARY KEY (name, version)
);

-- The ONNX blob is the file 'model'. Whatever else a version needs lies beside it.
CREATE TABLE stored_files (
    name text NOT NULL,
    version integer NOT NULL,
    file text NOT NULL,
    content bytea NOT NULL,
    PRIMARY KEY (name, version, file)
);

CREATE TABLE stored_features (
    name text NOT NULL,
    version integer NOT NULL,
    position integer NOT NULL,
    feature text NOT NULL,
    type text NOT NULL,
    used boolean NOT NULL,
    reason text,
    PRIMARY KEY (name, version, position)
);

CREATE TABLE stored_findings (
    name text NOT NULL,
    version integer NOT NULL,
    position integer NOT NULL,
    kind text NOT NULL,
    severity text NOT NULL,
    feature text,
    message text NOT NULL,
    PRIMARY KEY (name, version, position)
);

CREATE TABLE stored_stages (
    name text NOT NULL,
    version integer NOT NULL,
    position integer NOT NULL,
    stage text NOT NULL,
    started double precision,
    seconds double precision,
    decision text NOT NULL,
    PRIMARY KEY (name, version, position)
);

CREATE TABLE stored_trials (
    name text NOT NULL,
    version integer NOT NULL,
    position integer NOT NULL,
    trial integer NOT NULL,
    stage text NOT NULL,
    algorithm text NOT NULL,
    params json NOT NULL,
    rows bigint NOT NULL,
    features integer NOT NULL,
    folds integer NOT NULL,
    state text NOT NULL,
    score double precision,
    started double precision,
    seconds double precision,
    error text,
    PRIMARY KEY (name, version, position)
);

CREATE TABLE stored_leaderboard (
    name text NOT NULL,
    version integer NOT NULL,
    position integer NOT NULL,
    rank integer NOT NULL,
    model text NOT NULL,
    algorithm text NOT NULL,
    score double precision,
    weight double precision,
    fit_seconds double precision,
    latency_us double precision,
    params json NOT NULL,
    PRIMARY KEY (name, version, position)
);
