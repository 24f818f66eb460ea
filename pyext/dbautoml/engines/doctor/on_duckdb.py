"""Checks that DuckDB can fit and score, and a database file if there is one."""

import os
from collections.abc import Iterator
from contextlib import ExitStack

import duckdb

from dbautoml.catalog import scripts
from dbautoml.engines.doctor import checks
from dbautoml.engines.doctor.checks import Result
from dbautoml.engines.duckdb.client import DuckDBConnection
from dbautoml.errors import SetupError
from dbautoml.quoting import literal
from dbautoml.scoring.blob import read_manifest
from dbautoml.session import Row

_HAS_CATALOG = "FROM duckdb_tables() WHERE schema_name = 'automl' AND table_name = 'migrations'"


def examine(path: str | None) -> Iterator[Result]:
    yield checks.run(f"DuckDB {duckdb.__version__}", _fit_in_memory)
    if path is None:
        return
    with ExitStack() as stack:
        file = _File(path, stack)
        yield (opened := checks.run("Database", file.open))
        if opened.state == "ok" and file.query(_HAS_CATALOG):
            yield checks.run("Catalog", lambda: checks.catalog_is_whole(file.query))
            yield checks.run("Models", lambda: checks.models_load(file.query, file.load))


def _fit_in_memory() -> str:
    with DuckDBConnection.open(":memory:", lambda message: None, {}) as connection:
        return checks.fit_and_predict(lambda sql: connection.execute(sql).fetchall(), "trial")


class _File:
    def __init__(self, path: str, stack: ExitStack) -> None:
        self._path, self._stack = path, stack

    def open(self) -> str:
        if not os.path.isfile(self._path):
            raise SetupError(f'No such database file: "{self._path}"')
        opened = DuckDBConnection.open(self._path, None, {"read_only": True})
        self._connection = self._stack.enter_context(opened)
        if not self.query(_HAS_CATALOG):
            return "opens, and has no models yet"
        return f"opens, with a catalog in format {scripts.current_format()}"

    def query(self, sql: str) -> list[Row]:
        rows: list[Row] = self._connection.execute(sql).fetchall()
        return rows

    def load(self, reference: str) -> None:
        read_manifest(self.query(f"SELECT automl_export({literal(reference)})")[0][0])
