"""Lets a catalog survive EXPORT DATABASE as CSV, the default.

A model is one long line there, and IMPORT DATABASE refuses a line of more than 2 MB.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import duckdb

from dbautoml.engines.statements.tokens import Edit, Node, apply, statements, tokens
from dbautoml.quoting import literal

_CSV, _LONG_LINES = "(FORMAT 'csv', ", f"max_line_size {2**31 - 1}, "


def mend_export(statement: str) -> None:
    """After an EXPORT DATABASE to a local folder, so that any client can import it."""
    script = Path(_folder(statement), "load.sql")
    if script.is_file():
        copies = map(_allow_long_lines, statements(script.read_text(encoding="utf-8")))
        script.write_text("".join(f"{copy};\n" for copy in copies), encoding="utf-8")


def run_import(connection: duckdb.DuckDBPyConnection, statement: str) -> None:
    """As IMPORT DATABASE, also for an export that another client wrote."""
    folder = _folder(statement)
    schema, load = (_read(connection, folder, name) for name in ("schema.sql", "load.sql"))
    if schema is None or load is None:
        connection.execute(statement)  # DuckDB says what is missing.
        return
    try:
        connection.execute(";\n".join(["BEGIN", schema, *_copies(load, folder), "COMMIT"]))
    except BaseException:
        with suppress(duckdb.Error):
            connection.rollback()
        raise


def _read(connection: duckdb.DuckDBPyConnection, folder: str, name: str) -> str | None:
    path = os.path.join(folder, name)
    rows = connection.execute("SELECT content FROM read_text($1)", [path]).fetchall()
    return rows[0][0] if len(rows) == 1 else None


def _copies(script: str, folder: str) -> Iterator[str]:
    """The folder may have moved since it was written."""
    for copy in statements(script):
        if file := _first_string(copy):
            moved = os.path.join(folder, os.path.basename(_value(file)))
            yield _allow_long_lines(apply(copy, [Edit(file.start, file.end, literal(moved))]))


def _allow_long_lines(copy: str) -> str:
    is_ours = copy.lstrip().startswith("COPY automl.") and _LONG_LINES not in copy
    return copy.replace(_CSV, _CSV + _LONG_LINES) if is_ours else copy


def _first_string(statement: str) -> Node | None:
    return next((token for token in tokens(statement) if token.kind == "string"), None)


def _value(string: Node) -> str:
    return string.text[1:-1].replace("''", "'")


def _folder(statement: str) -> str:
    string = _first_string(statement)
    return os.path.expanduser(_value(string)) if string else ""
