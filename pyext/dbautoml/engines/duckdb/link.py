"""What we keep for each DuckDB connection that has our functions.

UDFs belong to the whole database and cannot tell who calls them, so each connection's macros
pass the number of its link.
"""

import itertools
import threading
import weakref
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


@dataclass
class Uncommitted:
    """What the connection's open transaction did to the catalog, which no cursor can see."""

    transaction: int
    versions: dict[str, list[Version]] = field(default_factory=dict)
    files: dict[tuple[str, str], bytes] = field(default_factory=dict)


class Link:
    # Runs the jobs that this connection queues. `register` sets it.
    runner: "Runner"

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
        # Binding a call asks its type several times. Our client keeps the answers for a statement.
        self.types: dict[str, str] | None = None
        self.spools = Spools()
        # DuckDB turns a UDF's exception into text; our client raises this in its place.
        self.error: AutoMLError | None = None
        _LINKS[self.number] = self
        self.forget = weakref.finalize(connection, _forget, self.number)

    def poll(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled("The statement was interrupted")


def _forget(number: int) -> None:
    # The runner refers back, and a cycle would keep the file open until Python next collects.
    del _LINKS.pop(number).runner


def siblings(link: Link) -> list[Link]:
    """The other connections of this process to the same file."""
    same = (each for each in list(_LINKS.values()) if link.path and each.path == link.path)
    return [each for each in same if each is not link]


def find_link(number: int) -> Link:
    if number not in _LINKS:
        raise SetupError("The connection that defined this macro is closed")
    return _LINKS[number]
