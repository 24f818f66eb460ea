"""Tells a database's refusal, which deserves one line, from a fault of ours."""

import sys

from dbautoml.errors import AutoMLError


def describe(error: BaseException) -> str | None:
    """What to tell the user; None for an error that should keep its traceback."""
    # A driver that was never imported has raised nothing.
    duckdb, psycopg = sys.modules.get("duckdb"), sys.modules.get("psycopg")
    if psycopg and isinstance(error, psycopg.Error):
        found = error.diag
        parts = (found.message_primary, found.message_detail, found.message_hint)
        return ". ".join(part for part in parts if part) or str(error).strip()
    is_known = isinstance(error, AutoMLError | OSError | UnicodeError)
    return str(error) if is_known or (duckdb and isinstance(error, duckdb.Error)) else None
