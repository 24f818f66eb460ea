"""A session in a worker: the catalog on one connection, and the submitter's rights on another."""

import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from typing import Any

import psycopg
import pyarrow as pa

from dbautoml.engines.attempt import Attempt
from dbautoml.engines.postgres import caller, remote
from dbautoml.engines.postgres.gate import Gate
from dbautoml.engines.postgres.session import PostgresSession
from dbautoml.errors import SetupError
from dbautoml.messages import Message
from dbautoml.session import Outputs, Relation, Scan, ServedVersion, Source


class WorkerSession(PostgresSession):
    job: Attempt
    # It makes views only where the database has none.
    has_python = False

    def __init__(self, attempt: Attempt, catalog: remote.RemoteCatalog, gate: Gate) -> None:
        super().__init__(time.monotonic())
        self.job, self._catalog, self._gate = attempt, catalog, gate
        self._writes = ExitStack()

    def user(self) -> str | None:
        return self.job.job.submitter

    def check_writable(self) -> None:
        pass

    def atomic(self) -> AbstractContextManager[None]:
        self.job.hold(self, self._both_transactions())
        return self._catalog.atomic()

    @contextmanager
    def _both_transactions(self) -> Iterator[None]:
        """The submitter's commits first. Were the other to fail, a rerun would replace its work."""
        with self._catalog.atomic(), self._writes:
            yield

    def _write_as_submitter(self) -> None:
        """Only a job that makes a table or a view commits anything on that connection."""
        with self.atomic():
            self._writes.enter_context(self._gate.transaction(writes=True))

    def take_fit_slot(self, slots: int) -> bool:
        return True  # The administrator decides how many workers there are.

    def report(self, message: Message) -> None:
        self.job.report(message)

    def poll(self) -> None:
        self.job.poll()

    def resolve(self, name: str) -> Source:
        with self._gate.transaction():
            return super().resolve(name)

    def count(self, source: Source, deadline: float) -> int:
        with self._gate.transaction():
            return super().count(source, deadline)

    def batches(self, source: Source, scan: Scan) -> Generator[pa.RecordBatch]:
        with self._gate.transaction(), closing(super().batches(source, scan)) as batches:
            for batch in batches:
                self.poll()
                yield batch

    def users_changed(self, name: str) -> None:
        pass  # A database with no Python has no live views.

    def write_scores(
        self, version: ServedVersion, source: Source, outputs: Outputs, destination: Relation
    ) -> int:
        from dbautoml.engines.postgres import remote_scores

        self._write_as_submitter()
        return remote_scores.write(self, version, source, outputs, destination)

    def write_view(self, destination: Relation, query: str, setup: Sequence[str] = ()) -> None:
        self._write_as_submitter()
        super().write_view(destination, query, setup)

    def live_timeline(
        self, model: str, version: ServedVersion, source: Source, future: Source | None
    ) -> str:
        raise SetupError("A live view needs PL/Python")

    def live_query(
        self, model: str, version: ServedVersion, source: Source, outputs: Outputs
    ) -> str:
        raise SetupError("A live view needs PL/Python", 'Use {"sql": true}, or a scored table.')


@contextmanager
def open_session(url: str, attempt: Attempt) -> Iterator[WorkerSession]:
    with _connection(url, attempt) as own, _connection(url, attempt) as submitters:
        catalog = remote.RemoteCatalog(own)
        gate = Gate(submitters, catalog, attempt.job)

        def interrupt() -> None:
            with suppress(psycopg.OperationalError):
                submitters.cancel_safe()

        attempt.interrupt = interrupt
        with caller.through(gate):
            yield WorkerSession(attempt, catalog, gate)


@contextmanager
def _connection(url: str, attempt: Attempt) -> Iterator[psycopg.Connection[Any]]:
    connection = None
    try:
        yield (connection := remote.connect(url))
    except psycopg.Error as error:
        if connection is None or connection.broken:
            attempt.lose_contact(error)
        raise
    finally:
        if connection:
            connection.close()
