-- A text encoder is cut from the end of its blob into pieces. Each is stored once, however many
-- versions have it, and none comes near Postgres's limit on the size of a value.

CREATE TABLE stored_pieces (
    hash text PRIMARY KEY,
    content bytea NOT NULL
);

-- Writing a piece's count makes an add and a drop of it take turns. The counts stand apart because
-- DuckDB's ON CONFLICT is very slow on a table of large values.
CREATE TABLE stored_piece_uses (
    hash text PRIMARY KEY,
    uses integer NOT NULL
);

-- A version's blob is its file 'model', followed by these in order. Positions count from 1.
CREATE TABLE stored_version_pieces (
    name text NOT NULL,
    version integer NOT NULL,
    position integer NOT NULL,
    hash text NOT NULL,
    PRIMARY KEY (name, version, position)
);
