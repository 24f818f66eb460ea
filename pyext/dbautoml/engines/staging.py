"""Takes a file on this machine to either engine as a source, and scored rows back."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import duckdb

from dbautoml.engines.duckdb import files, types
from dbautoml.engines.duckdb.client import DuckDBConnection
from dbautoml.engines.duckdb.files import Hints
from dbautoml.errors import DataError, InvalidArgument, UnknownTable
from dbautoml.messages import Listener
from dbautoml.quoting import identifier
from dbautoml.session import Family, SourceColumn

if TYPE_CHECKING:
    from dbautoml.engines.postgres.client import PostgresConnection

_POSTGRES_NAME_BYTES = 63
_POSTGRES_TYPES: dict[Family, str] = {
    "boolean": "boolean",
    "integer": "bigint",
    "real": "real",
    "number": "double precision",
    "text": "text",
    "date": "date",
    "timestamp": "timestamp",
    "timestamptz": "timestamptz",
    "time": "time",
    "interval": "interval",
    "other": "json",
}


def stage(
    connection: DuckDBConnection | PostgresConnection, source: str, hints: Hints, report: Listener
) -> str:
    """The name to pass as `source`. A file that the engine cannot read becomes a temporary one."""
    is_text = files.is_text_file(source)
    is_parquet = source.lower().endswith(".parquet")
    is_found = os.path.exists(source) or "://" in source or glob.glob(source)
    if source.lower().endswith((".csv", ".tsv", ".parquet")) and not is_found:
        raise UnknownTable(f'No such file: "{source}"')
    if source.lower().endswith((".xls", ".xlsx", ".ods")):
        raise InvalidArgument(f'"{source}" is a workbook', "Save its sheet as CSV UTF-8.")
    if hints != Hints() and not is_text:
        raise InvalidArgument("--encoding, --decimal and --dates are for CSV and TSV files")
    name = files.table_name(source)
    if not isinstance(connection, DuckDBConnection) and (is_text or is_parquet):
        with _opened(source, hints, report) as relation:
            _copy(relation, connection, f"pg_temp.{name}")
        return f"pg_temp.{name}"
    if isinstance(connection, DuckDBConnection) and hints != Hints():
        rows = files.open_text_file(connection.raw, source, report, hints)
        connection.raw.execute(f"CREATE TEMP VIEW {name} AS FROM {rows}")
        return f"temp.main.{name}"
    return source


@contextmanager
def scored_rows(
    connection: DuckDBConnection | PostgresConnection, model: str, source: str, options: str
) -> Iterator[Any]:
    """A result to fetch from, in the source's order. Nothing stays in the database."""
    is_duckdb = isinstance(connection, DuckDBConnection)
    table = "temp.main.automl_scored" if is_duckdb else "pg_temp.automl_scored"
    connection.execute("SELECT automl_score($1, $2, $3, $4)", [model, source, table, options])
    if isinstance(connection, DuckDBConnection):
        yield connection.execute(f"FROM {table}")
        return
    with connection.raw.transaction(), connection.raw.cursor("automl_scored") as cursor:
        yield cursor.execute(f"TABLE {table}")


@contextmanager
def _opened(path: str, hints: Hints, report: Listener) -> Iterator[duckdb.DuckDBPyRelation]:
    with duckdb.connect() as reader:
        if files.is_text_file(path):
            yield reader.sql(f"FROM {files.open_text_file(reader, path, report, hints)}")
        else:
            yield reader.read_parquet(path)


def _copy(relation: duckdb.DuckDBPyRelation, connection: PostgresConnection, table: str) -> None:
    columns = types.source_columns(zip(relation.columns, relation.types, strict=True))
    for column in columns:
        if len(column.name.encode()) > _POSTGRES_NAME_BYTES:
            message = f'The name "{column.name}" is too long for a column of Postgres'
            raise DataError(message, f"Shorten it to {_POSTGRES_NAME_BYTES} bytes.")
    declared = ", ".join(f"{identifier(each.name)} {_postgres_type(each)}" for each in columns)
    connection.raw.execute(f"CREATE TABLE {table} ({declared})", prepare=False)
    lines = relation.project(f"concat_ws(',', {', '.join(map(_csv_field, columns))})")
    with connection.raw.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv)") as copy:
        for batch in lines.to_arrow_reader(10_000):
            copy.write("\n".join([*batch.column(0).to_pylist(), ""]))


def _postgres_type(column: SourceColumn) -> str:
    is_exact = column.type.startswith(("DECIMAL", "HUGEINT", "UBIGINT"))
    return "numeric" if is_exact else _POSTGRES_TYPES[column.family]


def _csv_field(column: SourceColumn) -> str:
    """Quoted unless it is NULL. Postgres has no room for the character NUL."""
    value = identifier(column.name)
    text = f"CAST({f'to_json({value})' if column.family == 'other' else value} AS VARCHAR)"
    return f"""coalesce('"' || replace(replace({text}, chr(0), ''), '"', '""') || '"', '')"""
