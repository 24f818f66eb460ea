"""What a session on Postgres does alike in a backend and in a worker."""

from __future__ import annotations

import sys
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING

from dbautoml.engines.postgres import caller, relations, views
from dbautoml.manifest import Manifest
from dbautoml.session import Background, Dialect, Relation, Row, Scan, Session, Source
from dbautoml.workflows.serving import CACHE

if TYPE_CHECKING:
    import pyarrow as pa


class PostgresSession(Session):
    """Use it inside `caller.through`."""

    dialect: Dialect = "postgres"
    has_python = True
    job: Background | None = None

    def __init__(self, started: float) -> None:
        self.python = sys.executable
        self.started = started

    def query(self, sql: str, *parameters: object) -> list[Row]:
        return caller.query(sql, parameters)

    def catalog(self, sql: str, *parameters: object) -> list[Row]:
        return caller.privileged(sql, parameters)

    def owns(self, owner: str | None) -> bool:
        # Asked with a pinned search path, where no function or type of the caller's can answer.
        sql = "SELECT pg_has_role($1::regrole::oid, $2::regrole::oid, 'USAGE')"
        return bool(self.catalog(sql, self.user(), owner)[0][0])

    def is_administrator(self) -> bool:
        sql = "SELECT nspowner::regrole::text FROM pg_namespace WHERE nspname = 'automl'"
        return self.owns(self.catalog(sql)[0][0])

    def job_settings(self) -> str:
        return str(self.query("SELECT automl.job_settings()")[0][0])

    def dispatch(self, job: int) -> None:
        self.catalog("NOTIFY automl_jobs")

    def can_wait(self) -> bool:
        return bool(self.catalog("SELECT automl.can_wait()")[0][0])

    def resolve(self, name: str) -> Source:
        return relations.resolve(name)

    def count(self, source: Source, deadline: float) -> int:
        from dbautoml.engines.postgres import reading

        return reading.count(source, deadline)

    def batches(self, source: Source, scan: Scan) -> Generator[pa.RecordBatch]:
        from dbautoml.engines.postgres import reading

        return reading.batches(source, scan)

    def prediction_type(self, manifest: Manifest) -> str:
        return relations.prediction_type(manifest)

    def changed(self, name: str, added: Sequence[str] = (), dropped: Sequence[str] = ()) -> None:
        for ticket in dropped:
            CACHE.discard(ticket)

    def locate(self, name: str) -> Relation:
        return relations.locate(name)

    def view_definitions(self, name: str, owner: str | None) -> list[tuple[str, str]]:
        return views.definitions(name, owner)

    def name_in_view(self, source: Source, view: Relation) -> str | None:
        return source.lasting_sql

    def write_view(self, destination: Relation, query: str, setup: Sequence[str] = ()) -> None:
        for statement in setup:
            caller.execute(statement)
        views.write(destination, query)
