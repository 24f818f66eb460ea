-- DuckDB has no roles: whoever opens the file owns every model in it.
CREATE OR REPLACE VIEW own_versions AS SELECT * FROM stored_versions;
