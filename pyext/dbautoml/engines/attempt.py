"""One attempt at a job, on either engine: makes the call, shows its progress, records its end."""

import json
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace

from dbautoml.catalog import queue
from dbautoml.catalog.jobs import Job, State
from dbautoml.declare import Field, SqlFunction
from dbautoml.engines.failures import describe
from dbautoml.errors import Cancelled, InvalidArgument
from dbautoml.messages import Message, Notice
from dbautoml.records import Progress
from dbautoml.session import Catalog, Session
from dbautoml.udfs import functions

_SECONDS_BETWEEN_BEATS = 0.5
_HEX = "\\x"  # A job's arguments and result are text, and this is how Postgres spells bytes.
_LOG = logging.getLogger("dbautoml")


class Attempt:
    """The `job` of a session, which passes its `report`, `poll` and `atomic` on to this.

    `control` is a connection apart from the session's, so that progress and checkpoints show at
    once. Its `atomic` lets one thread use it at a time.
    """

    def __init__(
        self, job: Job, control: Catalog, stopping: threading.Event, keep_alive: Callable[[], None]
    ) -> None:
        self.job = job
        self.spent_seconds = job.spent_seconds
        self._control, self._stopping, self._keep_alive = control, stopping, keep_alive
        self._began = time.monotonic()
        self._progress = Progress("start", "", job.progress)
        self._notices: list[str] = []
        # As last seen in the catalog; None once the job is no longer ours.
        self._state: State | None = "running"
        self._outage: str | None = None
        self._conclude: Callable[[], None] | None = None
        self._cancelled: bool | None = None
        self._writes = ExitStack()
        self._writer: Catalog | None = None  # once the call has begun to write
        self.interrupt: Callable[[], None] = lambda: None

    def run(self, open_session: Callable[[], AbstractContextManager[Session]]) -> State | None:
        """The state that it leaves the job in."""
        try:
            with open_session() as session, self._beating(), self._writes:
                return self._finish(session, _call(session, self.job))
        except Exception as error:
            return self._give_up(error)

    def _finish(self, session: Session, result: str | None) -> State:
        """In the transaction of the call's own writes, so that a job's work is done just once."""
        with session.atomic():
            if queue.state_of(session, self.job, lock=True) is None:
                raise Cancelled("Another worker has taken over the job")
            state: State = "cancelled" if self._cancelled else "done"
            queue.note_progress(session, self.job, self._progress, self._spent())
            queue.end(session, self.job.id, state, result=result, message="\n".join(self._notices))
        return state

    def _give_up(self, error: Exception) -> State | None:
        control, number = self._control, self.job.id
        with control.atomic():
            state = queue.state_of(control, self.job, lock=True)
            if state == "cancelling":
                queue.end(control, number, state := "cancelled")
            elif state and self._stopping.is_set():
                queue.end(control, number, state := "queued")
            elif state and self._outage:
                state = queue.lose(control, number, self._outage)
            elif state:
                if (text := describe(error)) is None:
                    _LOG.error("Job %s met a fault", number, exc_info=error)
                queue.end(control, number, state := "failed", error=text or repr(error))
        return state

    def lose_contact(self, error: Exception) -> None:
        """The database cannot be reached, so the attempt stops and a later one goes on."""
        self._outage = describe(error) or repr(error)

    @contextmanager
    def _beating(self) -> Iterator[None]:
        """On a thread, since one statement on a slow source can outlast a lease."""
        done = threading.Event()

        def beat() -> None:
            while not done.wait(_SECONDS_BETWEEN_BEATS):
                self._beat()
                if self._must_stop():
                    self.interrupt()

        thread = threading.Thread(target=beat, name=f"job {self.job.id}", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _beat(self) -> None:
        try:
            self._keep_alive()
            with self._control.atomic():
                queue.note_progress(self._control, self.job, self._progress, self._spent())
                self._state = self._state and queue.state_of(self._control, self.job)
        except Exception as error:
            self.lose_contact(error)

    def _spent(self) -> float:
        return self.spent_seconds + time.monotonic() - self._began

    def _must_stop(self) -> bool:
        is_cancel = self._state == "cancelling" and self._conclude is None
        return is_cancel or not self._state or bool(self._outage) or self._stopping.is_set()

    def report(self, message: Message) -> None:
        if isinstance(message, Notice):
            self._notices.append("Warning: " * message.warning + message.text.replace("\n", " "))
        else:
            fraction = min(max(message.fraction, self._progress.fraction), 1)
            self._progress = replace(message, fraction=fraction)

    def poll(self) -> None:
        if self._must_stop():
            raise Cancelled("The job was stopped")
        if self._state == "cancelling" and self._conclude:
            self._conclude()

    def hold(self, session: Catalog, atomic: AbstractContextManager[None]) -> None:
        """Keeps the first transaction that the call opens, until the job's end is in it too."""
        if self._writer is None:
            self._writer = session
            self._writes.enter_context(atomic)

    def checkpoints(self) -> list[bytes]:
        with self._control.atomic():
            return queue.checkpoints(self._control, self.job)

    def save_checkpoint(self, content: bytes) -> None:
        with self._control.atomic():
            queue.add_checkpoint(self._control, self.job, content)

    def start_afresh(self) -> None:
        with self._control.atomic():
            queue.clear_checkpoints(self._control, self.job)
        self.spent_seconds, self._progress = 0, replace(self._progress, fraction=0)

    def on_cancel(self, conclude: Callable[[], None]) -> None:
        self._conclude = conclude

    def was_cancelled(self) -> bool:
        assert self._writer is not None
        if self._cancelled is None:
            self._cancelled = queue.state_of(self._writer, self.job, lock=True) == "cancelling"
        return self._cancelled


def can_queue(function: SqlFunction) -> bool:
    is_about_jobs = function.implementation.__module__.endswith(".jobs")
    return not (function.takes_row or is_about_jobs or function.name.endswith("_async"))


def _call(session: Session, job: Job) -> str | None:
    # Without PL/Python, a submitter writes its own row in the queue.
    function, given = functions().get(job.function), json.loads(job.arguments)
    if function is None or not can_queue(function) or not isinstance(given, dict):
        raise InvalidArgument(f'A job cannot call "{job.function}" with these arguments')
    values = [_argument(each, given.get(each.name)) for each in function.parameters]
    result = function.implementation(session, *function.arguments(values))
    if function.columns:
        names = [column.name for column in function.columns]
        rows = [dict(zip(names, row, strict=True)) for row in function.tuples(result)]
        return json.dumps(rows, default=str, ensure_ascii=False)
    if isinstance(result, bytes):
        return _HEX + result.hex()
    return None if result is None else str(result)


def _argument(parameter: Field, value: object) -> object:
    kinds = {int: (int,), float: (int, float), bool: (bool,)}.get(parameter.type, (str,))  # type: ignore[call-overload]
    if value is not None and type(value) not in kinds:
        raise InvalidArgument(f'The argument "{parameter.name}" must be {parameter.sql_type}')
    if parameter.type is bytes and isinstance(value, str):
        return bytes.fromhex(value.removeprefix(_HEX))
    return value
