"""AutoML inside Postgres and DuckDB: fit with one SQL call, score with another.

Each entry point imports its driver when it is called, so that importing this package costs
nothing, least of all in a Postgres backend.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from dbautoml.errors import AutoMLError

if TYPE_CHECKING:
    from os import PathLike

    import duckdb
    import sqlalchemy

    from dbautoml.engines.duckdb.client import DuckDBConnection
    from dbautoml.engines.postgres.client import PostgresConnection
    from dbautoml.messages import Listener

__version__ = "0.1.0"
__all__ = ["AutoMLError", "connect", "create_engine", "register"]


def connect(
    database: str | PathLike[str] = ":memory:", *, listener: Listener | None = None, **options: Any
) -> DuckDBConnection | PostgresConnection:
    """Opens a DuckDB file or a `postgresql://` URL, in autocommit mode.

    `listener` receives progress and notices, which otherwise go to the logger `dbautoml`.
    Other options are the driver's own, such as DuckDB's `read_only`.
    """
    if str(database).startswith(("postgresql://", "postgres://")):
        from dbautoml.engines.postgres.client import PostgresConnection

        return PostgresConnection.open(str(database), listener, options)
    from dbautoml.engines.duckdb.client import DuckDBConnection

    return DuckDBConnection.open(str(database), listener, options)


def register(connection: duckdb.DuckDBPyConnection, *, listener: Listener | None = None) -> None:
    """Adds the functions and the catalog to a DuckDB connection or cursor that you already have."""
    from dbautoml.engines.duckdb.registration import register as register_on

    register_on(connection, listener)


def create_engine(url: str | sqlalchemy.URL, **options: Any) -> sqlalchemy.Engine:
    """A SQLAlchemy engine for `duckdb:///FILE` or `postgresql://...`, with SQLAlchemy's options."""
    from dbautoml.engines.alchemy import create_engine as create

    return create(url, options)
