"""Statements for the call in hand: through PL/Python in a backend, or else a worker's driver."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

from dbautoml.session import Row


class Driver(Protocol):
    def execute(self, sql: str) -> object: ...

    def query(self, sql: str, parameters: Sequence[object]) -> list[Row]: ...

    def fetch(self, cursor: str, rows: int) -> list[bytes]: ...

    def privileged(self, sql: str, parameters: Sequence[object]) -> list[Row]: ...

    def round_trip_seconds(self) -> float: ...


_DRIVER: ContextVar[Driver] = ContextVar("driver")


@contextmanager
def through(driver: Driver) -> Iterator[None]:
    token = _DRIVER.set(driver)
    try:
        yield
    finally:
        _DRIVER.reset(token)


def execute(sql: str) -> None:
    """Runs a statement as the caller."""
    _DRIVER.get().execute(sql)


def query(sql: str, parameters: Sequence[object] = ()) -> list[Row]:
    """Runs a statement as the caller. Its columns must differ in name."""
    return _DRIVER.get().query(sql, parameters)


def fetch(cursor: str, rows: int) -> list[bytes]:
    """The next rows of one of the caller's cursors, whose only column is `r`, a bytea."""
    return _DRIVER.get().fetch(cursor, rows)


def round_trip_seconds() -> float:
    """What any statement costs, however little it does."""
    return _DRIVER.get().round_trip_seconds()


def privileged(sql: str, parameters: Sequence[object] = ()) -> list[Row]:
    """Runs a statement with the right to the catalog. It must touch nothing that a user defined."""
    return _DRIVER.get().privileged(sql, parameters)
