-- A role sees its own models, and those of the roles whose rights it inherits.
CREATE OR REPLACE VIEW own_versions AS
SELECT * FROM stored_versions WHERE pg_has_role(owner::oid, 'USAGE');

-- The versions that the caller may score with. To hold a ticket is to have that right.
CREATE OR REPLACE VIEW tickets AS
SELECT name, version, active, name || '@' || version AS reference, ticket, prediction_type
FROM own_versions;

CREATE UNIQUE INDEX IF NOT EXISTS stored_versions_active ON stored_versions (name) WHERE active;
CREATE UNIQUE INDEX IF NOT EXISTS stored_versions_ticket ON stored_versions (ticket);
-- Weights barely compress, and a backend's first prediction waits for the blob.
ALTER TABLE stored_files ALTER COLUMN content SET STORAGE EXTERNAL;
