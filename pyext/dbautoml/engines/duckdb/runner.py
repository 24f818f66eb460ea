"""Runs a DuckDB connection's jobs, one at a time, on a thread of the process that has the file."""

import atexit
import json
import logging
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress

import duckdb

from dbautoml.catalog import queue
from dbautoml.catalog.jobs import Job
from dbautoml.engines.attempt import Attempt
from dbautoml.engines.duckdb.link import Link, other_runners
from dbautoml.engines.duckdb.session import DuckDBSession
from dbautoml.messages import Message, Notice
from dbautoml.quoting import identifier, literal

Register = Callable[[duckdb.DuckDBPyConnection], Link]

# A job is queued before its transaction commits, so the runner looks for it: often, then seldom.
_SHORTEST_NAP, _LONGEST_NAP = 0.02, 1.0
_ABANDONED = "The connection that ran it was closed, or its process ended"
_ALIVE: dict[str, "Runner"] = {}
_EXITING = threading.Event()


class Runner:
    def __init__(self, link: Link, register: Register) -> None:
        self.name = f"thread {secrets.token_hex(6)}"
        self.link = link
        self._register = register
        self._stopping, self._woken = threading.Event(), threading.Event()
        self._starting = threading.Lock()
        self._thread: threading.Thread | None = None

    def wake(self) -> None:
        with self._starting:
            if self.name not in _ALIVE:
                cursor = self.link.cursor.cursor()
                _ALIVE[self.name] = self
                self._thread = threading.Thread(target=self._serve, args=[cursor], daemon=True)
                self._thread.start()
        self._woken.set()

    def stop(self) -> None:
        """Its unfinished jobs pass to another connection to the file, or else fail."""
        self._stopping.set()
        self._woken.set()
        with self._starting:
            thread = self._thread
        if thread:
            thread.join()

    def _serve(self, cursor: duckdb.DuckDBPyConnection) -> None:
        control = DuckDBSession(cursor, self.link)
        try:
            self._run_jobs(control)
            self._hand_over(control)
        except duckdb.Error as error:
            logging.getLogger("dbautoml").warning("Background jobs have stopped: %s", error)
        finally:
            del _ALIVE[self.name]
            with suppress(duckdb.Error), closing(cursor):
                for number in fail_abandoned(control):
                    text = f"Job {number} has stopped. automl_resume({number}) continues it."
                    self.link.listener(Notice(text, warning=True))

    def _run_jobs(self, control: DuckDBSession) -> None:
        nap = _SHORTEST_NAP
        while not self._stopping.is_set():
            # A caller's open transaction may have written a job's row. It will end.
            with suppress(duckdb.TransactionException):
                if self._run_next(control):
                    continue
                if nap == _LONGEST_NAP and not self.link.forget.alive:
                    return
            nap = _SHORTEST_NAP if self._woken.wait(nap) else min(2 * nap, _LONGEST_NAP)
            self._woken.clear()

    def _hand_over(self, control: DuckDBSession) -> None:
        unfinished = "WHERE worker = $1 AND finished_at IS NULL"
        if _EXITING.is_set() or not control.catalog(
            f"FROM automl.stored_jobs {unfinished}", self.name
        ):
            return
        for heir in other_runners(self.link):
            with suppress(duckdb.ConnectionException):  # It is closed too.
                heir.wake()
                with control.atomic():
                    sql = f"UPDATE automl.stored_jobs SET worker = $2 {unfinished}"
                    control.catalog(sql, self.name, heir.name)
                return

    def _run_next(self, control: DuckDBSession) -> bool:
        unfinished = control.catalog(
            "SELECT id, state FROM automl.stored_jobs WHERE worker = $1 AND finished_at IS NULL",
            self.name,
        )
        for number, state in unfinished:
            if state != "queued":  # Its last attempt could not record its end.
                with control.atomic():
                    queue.lose(control, number, "another transaction had changed the catalog")
        job = queue.claim(control, self.name) if unfinished else None
        if job is None:
            return False
        attempt = Attempt(job, control, self._stopping, keep_alive=lambda: None)
        attempt.run(lambda: self._session(job, attempt))
        queue.forget_old(control)
        return True

    @contextmanager
    def _session(self, job: Job, attempt: Attempt) -> Iterator[DuckDBSession]:
        with closing(self.link.cursor.cursor()) as cursor:
            cursor.execute(f"USE {identifier(self.link.database)}")
            link = self._register(cursor)  # The source may be a view that scores.
            link.runner = self
            for setting, value in json.loads(job.settings).items():
                if value:
                    cursor.execute(f"SET SESSION {identifier(setting)} = {literal(value)}")
            attempt.interrupt = cursor.interrupt
            yield _JobSession(cursor, link, attempt)


class _JobSession(DuckDBSession):
    job: Attempt

    def __init__(self, cursor: duckdb.DuckDBPyConnection, link: Link, attempt: Attempt) -> None:
        super().__init__(cursor, link)
        self.job = attempt

    def report(self, message: Message) -> None:
        self.job.report(message)

    def poll(self) -> None:
        self.job.poll()

    def atomic(self) -> AbstractContextManager[None]:
        self.job.hold(self, super().atomic())
        return super().atomic()


def fail_abandoned(session: DuckDBSession) -> list[int]:
    """No other process can have the file, so a job with no runner here has none at all."""

    def abandoned() -> dict[int, str]:
        sql = "SELECT id, state, worker FROM automl.stored_jobs WHERE finished_at IS NULL"
        return {job: state for job, state, worker in session.catalog(sql) if worker not in _ALIVE}

    if not abandoned():
        return []
    with session.atomic():
        for number, state in (found := abandoned()).items():
            if state == "cancelling":
                queue.end(session, number, "cancelled")
            else:
                error = f"{_ABANDONED}. automl_resume({number}) continues it."
                queue.end(session, number, "failed", error=error)
    return list(found)


@atexit.register
def _stop_all() -> None:
    """A thread that is still inside DuckDB when Python ends aborts the process."""
    _EXITING.set()
    for runner in list(_ALIVE.values()):
        runner.stop()
