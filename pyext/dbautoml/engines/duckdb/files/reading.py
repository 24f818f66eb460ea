"""From a file's path to a query that gives its table."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import duckdb

from dbautoml.engines.duckdb.files.columns import Column, Reading, read_columns
from dbautoml.engines.duckdb.files.layout import Hints, find_layout
from dbautoml.engines.duckdb.files.rows import Parsing, Rows, lines_query
from dbautoml.engines.duckdb.files.survey import Query
from dbautoml.errors import DataError
from dbautoml.messages import Listener, Notice
from dbautoml.quoting import identifier

_SUFFIX = re.compile(r"\.(csv|tsv|tab|txt)(\.gz|\.zst)?$", re.IGNORECASE)
_FIRST_LINES = 500


def is_text_file(path: str) -> bool:
    """A pattern or a URL is not: those are DuckDB's to read."""
    return _SUFFIX.search(path) is not None and os.path.isfile(os.path.expanduser(path))


def table_name(path: str) -> str:
    """As SQL: the file's name up to its first point, as DuckDB has it."""
    return identifier(os.path.basename(path).partition(".")[0] or "file")


def open_text_file(
    connection: duckdb.DuckDBPyConnection, path: str, report: Listener, hints: Hints | None = None
) -> str:
    """A subquery to write after FROM. Whatever it leaves out or is unsure of is reported."""
    # On a cursor, since a parser's error would end the caller's transaction.
    with connection.cursor() as cursor:
        try:
            sql, notes = _read(
                lambda sql: cursor.execute(sql).fetchall(),
                os.path.abspath(os.path.expanduser(path)),
                hints or Hints(),
            )
        except DataError as error:
            raise DataError(f'Cannot read "{path}": {error.message}', error.hint) from None
        except duckdb.InvalidInputException as error:
            raise _explained(path, str(error)) from None
    for note in notes:
        report(Notice(f"{os.path.basename(path)}: {note}.", warning=True))
    return sql


def _read(query: Query, path: str, hints: Hints) -> tuple[str, list[str]]:
    lines = query(f"{lines_query(path, hints.encoding)} LIMIT {_FIRST_LINES}")
    layout = find_layout([line or "" for (line,) in lines])
    reading = _read_rows(query, Rows(path, hints.encoding, layout, "standard"), hints)
    return _query(reading), [*layout.notes, *reading.notes]


def _query(reading: Reading) -> str:
    rows = reading.rows
    values = (f"{each.sql(rows.path)} AS {identifier(each.name)}" for each in reading.columns)
    return f"(SELECT {', '.join(values)} FROM ({rows.query}) WHERE {rows.header_check})"


def _read_rows(query: Query, rows: Rows, hints: Hints) -> Reading:
    reading = _parse(query, rows, hints)
    if not reading.has_totals:
        return reading
    without = read_columns(query, replace(reading.rows, with_totals=False), hints)
    if _totals_add_up(query, reading.rows, without.columns):
        return replace(without, notes=[*without.notes, "left out the totals"])
    note = 'a row that begins with "Total" or the like is read as data'
    return replace(reading, notes=[*reading.notes, note])


def _parse(query: Query, rows: Rows, hints: Hints) -> Reading:
    """Under the first parsing that takes all the rows."""
    errors = []
    for parsing in get_args(Parsing):
        try:
            return read_columns(query, replace(rows, parsing=parsing), hints)
        except duckdb.InvalidInputException as error:
            errors.append(error)
    # Only the strict parser names the line, and it cannot where line ends are mixed.
    raise errors[0] if "Error on Line" in str(errors[0]) else errors[-1]


def _totals_add_up(query: Query, rows: Rows, columns: Sequence[Column]) -> bool:
    """Whether some column's total is the sum of the rest. Otherwise Total may be a name."""
    numbers = [
        column.options[0].sql(column.cell)
        for column in columns
        if column.options and column.options[0].noun == "numbers"
    ]
    marked = rows.is_total
    tests = [
        f"abs(max({value}) FILTER ({marked}) / sum({value}) FILTER (NOT {marked}) - 1)"
        for value in numbers[:20]
    ]
    closest = f"least({', '.join(tests) or 'NULL'})"
    return bool(query(f"SELECT {closest} < 1e-3 FROM ({rows.query}) LIMIT 1")[0][0])


def _explained(path: str, error: str) -> DataError:
    """DuckDB's report, without the advice on options of its own."""
    line = re.search(r"Error on Line: (\d+)", error)
    where = f'Cannot read line {line[1]} of "{path}"' if line else f'Cannot read "{path}"'
    if "Invalid unicode" in error:
        hint = "Save it as CSV UTF-8, or give --encoding latin-1 or utf-16."
        return DataError(f"{where}: it is not UTF-8", hint)
    if cells := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", error):
        amount = "more" if int(cells[2]) > int(cells[1]) else "fewer"
        return DataError(f"{where}: it has {amount} cells than the header's {cells[1]}")
    if "unterminated quote" in error:
        hint = "In a quoted cell, write a quote twice."
        return DataError(f"{where}: a quote is not closed where its cell ends", hint)
    cause = error.removeprefix("Invalid Input Error: ").partition("\n\n")[0]
    return DataError(f"{where}: {cause[:300]}")
