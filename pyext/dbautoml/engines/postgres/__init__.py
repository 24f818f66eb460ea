"""dbautoml in Postgres: the PL/Python extension, its installer, and a client of our own."""
