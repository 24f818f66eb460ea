"""Statements from inside a backend, as the caller or with the extension's rights."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import plpy

from dbautoml.errors import Cancelled, PermissionDenied
from dbautoml.session import Row

ERRORS = (plpy.SPIError, plpy.Error)
_POSTMASTER = os.getppid()

_TYPES: dict[type, str] = {
    bool: "bool",
    int: "int8",
    float: "float8",
    bytes: "bytea",
    datetime: "timestamptz",
    list: "text[]",
}


class Handover:
    """Passes work to Python code further down the stack, which SQL calls in between.

    The work is held in this process's memory, where no SQL argument can reach or forge it.
    """

    def __init__(self) -> None:
        self._work: Callable[..., object] | None = None
        self._error: Exception | None = None

    @contextmanager
    def offering(self, work: Callable[..., object]) -> Iterator[None]:
        outer, self._work = self._work, work
        try:
            yield
        except ERRORS:
            if self._error is None:
                raise
            raise self._error from None
        finally:
            self._work, self._error = outer, None

    def run(self, *arguments: object) -> object:
        work, self._work = self._work, None
        if work is None:
            plpy.error("Only dbautoml itself calls this", sqlstate=PermissionDenied.sqlstate)
        assert work is not None
        try:
            return work(*arguments)
        except Exception as error:
            self._error = error
            raise


PRIVILEGED = Handover()
BATCH_SCORER = Handover()


def execute(sql: str, parameters: Sequence[object] = ()) -> Any:
    if not parameters:
        return plpy.execute(sql)
    return prepare(sql, *map(_sql_type, parameters)).execute(list(parameters))


def round_trip_seconds() -> float:
    return 0


def poll() -> None:
    execute("SELECT")  # Postgres notices a cancel or a timeout only while it runs SQL.
    # A busy backend outlives a killed postmaster, and no new one can start until it has gone.
    if os.getppid() != _POSTMASTER:
        raise Cancelled("The server has stopped")


def prepare(sql: str, *types: str) -> Any:
    return plpy.prepare(sql, [f"pg_catalog.{name}" for name in types])


def _sql_type(value: object) -> str:
    return next((name for kind, name in _TYPES.items() if isinstance(value, kind)), "text")


def query(sql: str, parameters: Sequence[object] = ()) -> list[Row]:
    """The columns must differ in name, since PL/Python gives each row as a dict."""
    return [tuple(row.values()) for row in execute(sql, parameters)]


def fetch(cursor: str, rows: int) -> list[bytes]:
    return [row["r"] for row in execute(f"FETCH {rows} FROM {cursor}")]


def privileged(sql: str, parameters: Sequence[object] = ()) -> list[Row]:
    """Runs a statement as the extension's owner. It must touch nothing that a user defined."""
    rows: list[Row] = []
    with PRIVILEGED.offering(lambda: rows.extend(query(sql, parameters))):
        plpy.execute("SELECT automl.run_privileged()")
    return rows


def describe(error: Any) -> list[str | None]:
    """The SQLSTATE, message and hint of an error that Postgres raised."""
    hint = error.spidata[2] if hasattr(error, "spidata") else getattr(error, "hint", None)
    return [getattr(error, "sqlstate", None) or "XX000", str(error), hint]
