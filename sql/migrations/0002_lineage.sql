-- One row for each version that was fitted here, rather than imported.
CREATE TABLE stored_lineage (
    name text NOT NULL,
    version integer NOT NULL,
    position integer NOT NULL,
    created_by text,
    engine text NOT NULL,
    source_name text NOT NULL,
    column_types json NOT NULL,
    rows_read bigint NOT NULL,
    counted boolean NOT NULL,
    fingerprint text NOT NULL,
    libraries json NOT NULL,
    recipe text,
    replay_of integer,
    PRIMARY KEY (name, version, position)
);
