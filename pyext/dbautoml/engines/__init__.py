"""The adapters for DuckDB and Postgres: the only place that imports a driver."""
