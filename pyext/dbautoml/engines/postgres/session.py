"""A session inside a Postgres backend."""

from __future__ import annotations

import sys
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import plpy

from dbautoml import messages
from dbautoml.catalog import details, versions
from dbautoml.engines.postgres import relations, spi, views
from dbautoml.errors import SetupError
from dbautoml.manifest import Manifest
from dbautoml.quoting import identifier
from dbautoml.session import Dialect, Outputs, Relation, Row, Scan, ServedVersion, Source
from dbautoml.workflows.serving import CACHE, Served

if TYPE_CHECKING:
    import pyarrow as pa


class PostgresSession:
    dialect: Dialect = "postgres"

    def __init__(self, started: float) -> None:
        self.python = sys.executable
        self.started = started

    def query(self, sql: str, *parameters: object) -> list[Row]:
        return spi.query(sql, parameters)

    def catalog(self, sql: str, *parameters: object) -> list[Row]:
        return spi.privileged(sql, parameters)

    def user(self) -> str | None:
        return identifier(self.query("SELECT current_user")[0][0])

    def owns(self, owner: str | None) -> bool:
        # Asked with a pinned search path, where no function or type of the caller's can answer.
        sql = "SELECT pg_has_role($1::regrole::oid, $2::regrole::oid, 'USAGE')"
        return bool(self.catalog(sql, self.user(), owner)[0][0])

    def check_writable(self) -> None:
        if self.query("SHOW transaction_read_only") == [("on",)]:
            raise SetupError("The transaction is read-only")

    def atomic(self) -> AbstractContextManager[None]:
        subtransaction: AbstractContextManager[None] = plpy.subtransaction()
        return subtransaction

    def report(self, message: messages.Message) -> None:
        is_warning = isinstance(message, messages.Notice) and message.warning
        (plpy.warning if is_warning else plpy.notice)(messages.as_line(message))

    def poll(self) -> None:
        spi.poll()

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
        if dropped and not versions.history(self, name):
            views.close_tickets(name)

    def locate(self, name: str) -> Relation:
        return relations.locate(name)

    def view_definitions(self) -> list[tuple[str, str]]:
        return views.definitions()

    def write_scores(
        self, version: ServedVersion, source: Source, outputs: Outputs, destination: Relation
    ) -> int:
        from dbautoml.engines.postgres import scores

        scorer = CACHE.get(version.ticket, lambda: versions.read_blob(self, version))
        model = Served(version.ticket, scorer, lambda file: details.read_file(self, version, file))
        return scores.write(model, version, source, outputs, destination)

    def name_in_view(self, source: Source, view: Relation) -> str | None:
        return source.lasting_sql

    def write_view(self, destination: Relation, query: str) -> None:
        views.write(destination, query)

    def live_query(
        self, model: str, version: ServedVersion, source: Source, outputs: Outputs
    ) -> str:
        versions.lock(self, version.name)
        views.open_tickets(version.name, str(versions.find(self, model).owner))
        return views.live_query(model, version, source, outputs)
