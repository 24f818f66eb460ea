"""dbautoml in DuckDB: Python UDFs behind macros, and a client of our own."""
