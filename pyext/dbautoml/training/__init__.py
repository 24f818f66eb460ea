"""The fit. Only `client` and `limits` may be imported in the database's process."""
