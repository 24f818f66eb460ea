"""A worker's connections."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.types.string import TextBinaryLoader, TextLoader

from dbautoml.session import Dialect, Row

# With the system's defaults, a connection to a host that has vanished hangs for hours.
_KEEPALIVES: dict[str, Any] = {
    "keepalives_idle": 20,
    "keepalives_interval": 5,
    "keepalives_count": 4,
}
_SETUP = """
    SET search_path = pg_catalog, pg_temp; SET statement_timeout = 0; SET idle_session_timeout = 0;
    SET default_transaction_isolation = 'read committed'; SET client_min_messages = error
"""


def connect(url: str) -> psycopg.Connection[Any]:
    """Statements take $1 and give values as PL/Python does."""
    connection = psycopg.connect(
        url,
        autocommit=True,
        cursor_factory=psycopg.RawCursor,
        # Code in a source could replace a prepared statement with one of its own.
        prepare_threshold=None,
        client_encoding="utf8",
        fallback_application_name="dbautoml worker",
        **_KEEPALIVES,
    )
    for loader in (TextLoader, TextBinaryLoader):
        connection.adapters.register_loader("json", loader)
    connection.execute(_SETUP)
    return connection


class RemoteCatalog:
    """The catalog, on a connection that never runs a user's code. Threads take turns on it."""

    dialect: Dialect = "postgres"

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection
        self._turn = threading.RLock()

    def catalog(self, sql: str, *parameters: object) -> list[Row]:
        with self._turn:
            cursor = self.connection.execute(sql, parameters or None)
            return cursor.fetchall() if cursor.description is not None else []

    @contextmanager
    def atomic(self) -> Iterator[None]:
        with self._turn, self.connection.transaction():
            yield
