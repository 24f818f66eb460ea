"""Statements with a submitter's rights, on a worker's connection. See sql/postgres/jobs.sql.

The connection is used for nothing else, since the submitter's code may have changed anything in
its session. A transaction that only reads is rolled back as soon as its cursor closes, so it does
not hold up VACUUM or the source's owner while the job trains.
"""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import psycopg
from psycopg import pq
from psycopg.adapt import Transformer
from psycopg.sql import Literal as Constant

from dbautoml.catalog.jobs import Job
from dbautoml.engines.postgres.remote import RemoteCatalog
from dbautoml.engines.statements.tokens import Edit, apply, tokens
from dbautoml.session import Row

_Wanted = Literal["nothing", "bytes", "records"]
_PASS = "SELECT * FROM automl.pass_gate($1::pg_catalog.oid, $2, $3, $4)"
_APPLY_SETTINGS = (
    "SELECT pg_catalog.set_config(key, value, true) FROM pg_catalog.json_each_text($1)"
)
_RETURN_ROWS = ("select", "with", "values", "table", "show", "explain", "(")


class Gate:
    """A `caller.Driver`."""

    def __init__(self, connection: psycopg.Connection[Any], catalog: RemoteCatalog, job: Job):
        self._connection, self._catalog, self._job = connection, catalog, job
        self._is_open = False
        began = time.monotonic()
        ((self._submitter,),) = catalog.catalog("SELECT $1::regrole::oid", job.submitter)
        self._round_trip_seconds = time.monotonic() - began
        # Where a scan starts must not depend on other sessions, or a resumed job's rows would.
        self._settings = {**json.loads(job.settings), "synchronize_seqscans": "off", "jit": "off"}
        self._path = self._settings.pop("search_path", '"$user", public')

    @contextmanager
    def transaction(self, *, writes: bool = False) -> Iterator[None]:
        """Joins one that is open already."""
        if self._is_open:
            yield
            return
        self._is_open = True
        try:
            with self._connection.transaction(force_rollback=not writes):
                self._open(writes)
                yield
                if writes:
                    self._connection.execute("SELECT automl.close_gate()")
                    self._connection.execute("CLOSE ALL")  # COMMIT would run a holdable cursor.
        finally:
            self._is_open = False

    def _open(self, writes: bool) -> None:
        steps = [f"SELECT automl.open_gate({self._submitter}::pg_catalog.oid)"]
        if self._connection.info.parameter_status("is_superuser") == "on":
            # Then session_user, too, is what it was for the submitter.
            steps.append(f"SET LOCAL SESSION AUTHORIZATION {self._job.login}")
        if not writes:
            steps.append("SET TRANSACTION READ ONLY")
        self._connection.execute("; ".join(steps))
        self.query(_APPLY_SETTINGS, [json.dumps(self._settings)])

    def _pass(self, sql: str, wanted: _Wanted) -> list[bytes]:
        with self.transaction():
            arguments = [self._submitter, sql, wanted, self._path]
            return [row for (row,) in self._connection.execute(_PASS, arguments, binary=True)]

    def execute(self, sql: str) -> None:
        self._pass(sql, "nothing")

    def query(self, sql: str, parameters: Sequence[object]) -> list[Row]:
        sql = _with_constants(sql, parameters) if parameters else sql
        wanted: _Wanted = "records" if next(tokens(sql)).key in _RETURN_ROWS else "nothing"
        record = self._connection.adapters.types["record"].oid
        load = Transformer(self._connection).get_loader(record, pq.Format.BINARY).load
        return [load(row) for row in self._pass(sql, wanted)]

    def fetch(self, cursor: str, rows: int) -> list[bytes]:
        return self._pass(f"FETCH {rows} FROM {cursor}", "bytes")

    def round_trip_seconds(self) -> float:
        return self._round_trip_seconds

    def privileged(self, sql: str, parameters: Sequence[object]) -> list[Row]:
        return self._catalog.catalog(sql, *parameters)


def _with_constants(sql: str, parameters: Sequence[object]) -> str:
    marks = (token for token in tokens(sql) if token.kind == "parameter")
    constants = [f"({Constant(value).as_string()})" for value in parameters]
    return apply(sql, [Edit(m.start, m.end, constants[int(m.text[1:]) - 1]) for m in marks])
