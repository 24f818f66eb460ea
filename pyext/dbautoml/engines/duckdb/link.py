"""What we keep for each DuckDB connection that has our functions.

UDFs belong to the whole database and cannot tell who calls them, so each connection's macros
pass the number of its link.
"""

import itertools
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import duckdb

from dbautoml.catalog.versions import Version
from dbautoml.engines.duckdb.spool import Spools
from dbautoml.errors import AutoMLError, Cancelled, SetupError
from dbautoml.messages import Listener

if TYPE_CHECKING:
    from dbautoml.engines.duckdb.runner import Runner

_NUMBERS = itertools.count(1)
_LINKS: dict[int, "Link"] = {}
_NUMBER_OF: "weakref.WeakKeyDictionary[duckdb.DuckDBPyConnection, int]" = (
    weakref.WeakKeyDictionary()
)


@dataclass
class Uncommitted:
    """What the connection's open transaction did to the catalog, which no cursor can see."""

    transaction: int
    versions: dict[str, list[Version]] = field(default_factory=dict)
    files: dict[tuple[str, str], bytes] = field(default_factory=dict)


class Link:
    # Runs the jobs that this connection queues, from `register` until the connection has gone.
    runner: "Runner | None" = None

    def __init__(self, connection: duckdb.DuckDBPyConnection, database: str, listener: Listener):
        self.number = next(_NUMBERS)
        self.database = database  # the attached database that holds the catalog
        self.listener = listener
        self.path: str | None = None  # of that database's file
        self.has_catalog = False
        self.writable = False
        # IMPORT DATABASE creates views before it loads the models that they name.
        self.importing = False
        # A UDF cannot use the connection that is running it. Hold the lock to use this instead.
        self.cursor = connection.cursor()
        self.lock = threading.RLock()
        # DuckDB's own interrupt waits for a UDF to return.
        self.cancelled = threading.Event()
        self.uncommitted: Uncommitted | None = None
        # The versions that the running statement has settled on, under its query id.
        self.pinned: tuple[int, dict[str, Version]] = (-1, {})
        # A query id, and how many threads DuckDB allowed for it.
        self.threads = (-1, 1)
        # The versions that a statement was bound to, while our client runs it: one look-up each.
        self.bound: dict[str, Version] | None = None
        self.spools = Spools()
        # DuckDB turns a UDF's exception into text; our client raises this in its place.
        self.error: AutoMLError | None = None
        self._calls: dict[Link, duckdb.DuckDBPyConnection] = {}
        _LINKS[self.number], _NUMBER_OF[connection] = self, self.number
        if type(connection) is duckdb.DuckDBPyConnection:
            connection.__class__ = Interruptible
        self.forget = weakref.finalize(connection, _forget, self.number)

    def poll(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled("The statement was interrupted")

    @contextmanager
    def calling_on(self, cursor: duckdb.DuckDBPyConnection, its_link: "Link") -> Iterator[None]:
        """While a UDF of this connection's statement makes its call on a cursor."""
        self._calls[its_link] = cursor
        try:
            self.poll()
            yield
        finally:
            del self._calls[its_link]

    def interrupt_calls(self) -> None:
        for link, cursor in list(self._calls.items()):
            link.cancelled.set()
            with suppress(duckdb.ConnectionException):  # The call has just ended.
                cursor.interrupt()


class Interruptible(duckdb.DuckDBPyConnection):
    """What a connection with a link becomes. DuckDB tells no running UDF of an interrupt."""

    __slots__ = ()

    def interrupt(self) -> None:
        super().interrupt()
        if link := _LINKS.get(_NUMBER_OF[self]):
            link.interrupt_calls()


def _forget(number: int) -> None:
    # The runner refers back, and a cycle would keep the file open until Python next collects.
    _LINKS.pop(number).runner = None


def other_runners(link: Link) -> list["Runner"]:
    """Those of this process's other connections to the same file."""
    same = (each for each in list(_LINKS.values()) if link.path and each.path == link.path)
    # Read once, since another thread may drop a connection at any moment.
    runners = {each: each.runner for each in same if each is not link}
    return [runner for each, runner in runners.items() if runner and runner.link is each]


def find_link(number: int) -> Link:
    if number not in _LINKS:
        raise SetupError("The connection that defined this macro is closed")
    return _LINKS[number]
