"""Gives a DuckDB connection the UDFs, the macros and the catalog."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from inspect import Parameter, Signature
from typing import Any

import duckdb
import pyarrow as pa

from dbautoml import messages
from dbautoml.catalog import scripts
from dbautoml.declare import Prediction, SqlFunction
from dbautoml.engines.duckdb import macros, row_udfs, session_udfs, tables, types
from dbautoml.engines.duckdb.link import Link, find_link
from dbautoml.engines.duckdb.runner import Runner, fail_abandoned
from dbautoml.engines.duckdb.session import DuckDBSession
from dbautoml.errors import AutoMLError
from dbautoml.quoting import identifier
from dbautoml.udfs import functions

_SETTING_UP = threading.Lock()


@dataclass(frozen=True)
class _Udf:
    name: str
    run: Callable[..., object]
    # None makes an Arrow UDF that takes any types, and so any row.
    parameters: list[str] | None
    returns: str
    side_effects: bool = False

    @cached_property
    def callable(self) -> Callable[..., object]:
        """DuckDB reads a Python signature as the SQL one, so this shows only how many it takes."""
        if self.parameters is None:
            shown = [Parameter("columns", Parameter.VAR_POSITIONAL)]
        else:
            shown = [
                Parameter(f"p{at}", Parameter.POSITIONAL_ONLY) for at in range(len(self.parameters))
            ]
        bare = partial(self.run)
        bare.__signature__ = Signature(shown)  # type: ignore[attr-defined]
        return bare


def register(
    connection: duckdb.DuckDBPyConnection,
    listener: messages.Listener | None,
    database: str | None = None,
) -> Link:
    """`database` holds the catalog; by default, it is the connection's current one."""
    ((current,),) = connection.execute("SELECT current_database()").fetchall()
    link = Link(connection, database or current, listener or messages.log)
    link.runner = Runner(link, partial(register, listener=listener, database=link.database))
    with _SETTING_UP:
        _create_udfs(link.cursor)
        prepare_catalog(link)
    connection.execute(macros.definitions(link.number))
    return link


def prepare_catalog(link: Link) -> None:
    with closing(link.cursor.cursor()) as cursor:
        session = DuckDBSession(cursor, link)
        ((readonly, link.path, link.has_catalog),) = session.query(
            "SELECT readonly, path, EXISTS (FROM duckdb_tables() t WHERE t.database_name = $1 "
            "AND schema_name = 'automl' AND table_name = 'migrations') "
            "FROM duckdb_databases() WHERE database_name = $1",
            link.database,
        )
        link.writable = not readonly
        numbers = session.catalog("SELECT number FROM automl.migrations")
        applied = max((number for (number,) in numbers), default=0)
        scripts.refuse_newer(applied)
        if applied < scripts.current_format() and link.writable:
            schema = identifier(link.database, "automl")
            upgrade = scripts.upgrade_script("duckdb", applied)
            cursor.execute(
                f"BEGIN; CREATE SCHEMA IF NOT EXISTS {schema}; USE {schema}; {upgrade}; COMMIT"
            )
            link.has_catalog = True
        elif applied:
            scripts.require_current(applied, "Open the database for writing once.")
        if link.writable:
            with suppress(duckdb.TransactionException):  # A caller is resuming one.
                fail_abandoned(session)


def _create_udfs(cursor: duckdb.DuckDBPyConnection) -> None:
    for udf in _udfs():
        try:
            cursor.create_function(  # type: ignore[call-overload]
                udf.name,
                udf.callable,
                udf.parameters,
                udf.returns,
                type="arrow" if udf.parameters is None else "native",
                null_handling="special",
                side_effects=udf.side_effects,
            )
        except duckdb.CatalogException:
            return  # Another connection to this database has added them all.


@cache
def _udfs() -> list[_Udf]:
    """Kept for ever: DuckDB crashes on a UDF whose callable has been collected."""
    udfs = [
        _Udf("automl_udf_type", _type, ["BIGINT", "VARCHAR"], "VARCHAR"),
        _Udf("automl_udf_version", _version, None, "VARCHAR"),
        _Udf("automl_udf_spool", _spool, None, "BOOLEAN", side_effects=True),
    ]
    for function in functions().values():
        udfs += _row_udfs(function) if function.takes_row else [_session_udf(function)]
        if function.returns_arrow:
            name, rows = tables.unpacker_name(function), types.rows_type(function)
            # Without side effects, DuckDB would fold the rows into a constant, value by value.
            udfs.append(_Udf(name, tables.unpack, None, rows, side_effects=True))
    return udfs


def _row_udfs(function: SqlFunction) -> Iterator[_Udf]:
    if function.returns.type is Prediction:
        variants = {"": "VARCHAR", "_number": "DOUBLE"}
    else:
        variants = {"": types.argument_type(function.returns)}
    for suffix, returns in variants.items():
        run = partial(_run_on_rows, function, types.arrow_type(returns))
        yield _Udf(macros.udf_name(function, suffix), run, None, returns)


def _session_udf(function: SqlFunction) -> _Udf:
    parameters = [macros.CALLER_TYPE, macros.SCANS_TYPE]
    parameters += map(types.argument_type, function.parameters)
    run = partial(_run_in_session, function)
    # Without side effects, EXPLAIN and PREPARE would run the call.
    return _Udf(macros.udf_name(function), run, parameters, types.result_type(function), True)


@contextmanager
def _calling(number: int) -> Iterator[Link]:
    link = find_link(number)
    try:
        yield link
    except AutoMLError as error:
        link.error = error
        raise


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _type(number: int, model: str | None) -> str:
    with _calling(number) as link:
        if model is None or link.importing:
            return '"VARCHAR"'
        return json.dumps(row_udfs.prediction_type(link, model))


def _version(number: pa.ChunkedArray, query: pa.ChunkedArray, model: pa.ChunkedArray) -> pa.Array:
    with _calling(number[0].as_py()) as link:
        version = row_udfs.pinned(link, query[0].as_py(), model[0].as_py())
        return pa.repeat(version.reference, len(model))


def _spool(*columns: pa.ChunkedArray) -> pa.Array:
    number, query, scan = (column[0].as_py() for column in columns[:3])
    rows = pa.RecordBatch.from_struct_array(_whole(columns[3]))
    with _calling(number) as link:
        link.spools.append(query, scan, rows)
    return pa.repeat(True, len(rows))


def _run_on_rows(function: SqlFunction, result: pa.DataType, *columns: pa.ChunkedArray) -> pa.Array:
    number, query, rows, *arguments = map(_whole, columns)
    with _calling(number[0].as_py()) as link:
        return row_udfs.run_on_batch(function, result, link, query[0].as_py(), rows, arguments)


def _run_in_session(
    function: SqlFunction, caller: dict[str, Any], scans: list[dict[str, str]], *values: object
) -> object:
    with _calling(caller["link"]) as link, closing(link.cursor.cursor()) as cursor:
        own_link = register(cursor, link.listener, link.database)
        own_link.spools, own_link.runner = link.spools, link.runner
        with link.calling_on(cursor, own_link):
            session = session_udfs.CursorSession(cursor, own_link, caller)
            session_udfs.receive_sources(session, function, values, scans)
            return session_udfs.call(function, session, values)
