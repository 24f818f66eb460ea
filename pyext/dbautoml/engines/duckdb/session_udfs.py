"""The UDFs behind the functions that take a session, for calls that our client cannot make itself.

They run on a cursor, so what they write is outside the caller's transaction.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import duckdb
import pyarrow as pa

from dbautoml.declare import SourceName, SqlFunction
from dbautoml.engines.duckdb import tables, types
from dbautoml.engines.duckdb.link import Link
from dbautoml.engines.duckdb.session import DuckDBSession, name_parts
from dbautoml.errors import DataError, UnknownTable
from dbautoml.quoting import identifier, literal
from dbautoml.session import Outputs, Relation, ServedVersion, Session, Source

_CHANGED_BY_ARROW = re.compile(r"\b(VARIANT|BIT|BIGNUM|UHUGEINT|GEOMETRY|TIME WITH TIME ZONE)\b")
_USE_CONNECT = "Make the call a statement of its own on dbautoml.connect()."


class CursorSession(DuckDBSession):
    """Sees a source through the rows that the macro read as the caller."""

    def __init__(self, cursor: duckdb.DuckDBPyConnection, link: Link, caller: Mapping[str, Any]):
        super().__init__(cursor, link)
        self._caller = caller
        self._spooled: dict[str, Source] = {}
        if caller["search_path"]:
            self.query(f"SET search_path = {literal(caller['search_path'])}")

    def receive(self, name: str, scan: Mapping[str, str]) -> None:
        if self._relations.names_text_file(name_parts(name)):
            return  # The macro has read it by DuckDB's guesses, and a cursor can read it better.
        columns = types.source_columns(self._connection.sqltype(scan["type"]).children)
        spool = self._link.spools.find(self._caller["query"], scan["id"])
        handle = f"automl_spool_{len(self._spooled)}"
        if spool:
            self.started = min(self.started, spool.started)
            spool.started = float("inf")  # a further call on these rows has a budget of its own
        empty = pa.table({column.name: pa.nulls(0) for column in columns})
        self._connection.register(handle, spool.table if spool else empty)
        values = ", ".join(
            identifier(column.name)
            if _CHANGED_BY_ARROW.search(column.type)
            else f"CAST({identifier(column.name)} AS {column.type}) AS {identifier(column.name)}"
            for column in columns
        )
        sql = f"(SELECT {values} FROM {handle})"
        self._spooled[name] = Source(*self._identify(name_parts(name)), sql, columns)

    def _temporary(self, parts: Sequence[str]) -> str | None:
        names = {name.lower(): name for name in self._caller["temporary"] or ()}
        is_reachable = len(parts) == 1 or parts[0].lower() in ("temp", "main")
        return names.get(parts[-1].lower()) if is_reachable else None

    def _identify(self, parts: Sequence[str]) -> tuple[str, str]:
        if name := self._temporary(parts):
            return name, self._relations.identity("temp", "main", name)
        return self._relations.identify(parts)

    def resolve(self, name: str) -> Source:
        if name in self._spooled:
            return self._spooled[name]
        if self._temporary(name_parts(name)):
            raise UnknownTable(f'"{name}" is temporary, so this call cannot use it', _USE_CONNECT)
        return super().resolve(name)

    def write_scores(
        self, version: ServedVersion, source: Source, outputs: Outputs, destination: Relation
    ) -> int:
        for column in source.columns:
            if _CHANGED_BY_ARROW.search(column.type):
                message = f'This call cannot copy "{column.name}", of type {column.type}'
                raise DataError(message, _USE_CONNECT)
        return super().write_scores(version, source, outputs, destination)


def receive_sources(
    session: CursorSession,
    function: SqlFunction,
    values: Sequence[Any],
    scans: Sequence[Mapping[str, str]],
) -> None:
    pairs = zip(function.parameters, values, strict=True)
    names = [value for parameter, value in pairs if parameter.type is SourceName]
    for name, scan in zip(names, scans, strict=True):
        if name is not None:
            session.receive(name, scan)


def call(function: SqlFunction, session: Session, values: Sequence[object]) -> object:
    """The function's result, as DuckDB takes it from Python."""
    result = function.implementation(session, *function.arguments(values))
    if function.returns_arrow:
        return tables.pack(result)
    return [asdict(row) for row in result] if function.columns else result
