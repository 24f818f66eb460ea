"""Keeps the workers busy, kills what overstays, and records every run."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")

_LONGEST_WAIT = 0.2


@dataclass(eq=False)
class Run(Generic[Result]):
    """A call in a worker. `result` stays None if it fails or is killed."""

    future: Future[Result]
    started: float
    kill_at: float
    when_over: Callable[["Run[Result]"], None] | None
    # Setting this ends the run as if its time were up.
    stopping: threading.Event | None = None
    label: str = ""
    workers: int = 1
    over: bool = False
    seconds: float = 0.0
    result: Result | None = None
    error: str | None = None

    def is_due(self, now: float) -> bool:
        return now >= self.kill_at or bool(self.stopping and self.stopping.is_set())


class Pool:
    """Everything happens on the caller's thread, while it waits."""

    def __init__(self, executor: Executor, workers: int | Callable[[], int]) -> None:
        """A cluster's count of workers changes, so it is a function."""
        self.running: list[Run[Any]] = []
        self._executor = executor
        self._workers = workers

    @property
    def workers(self) -> int:
        return self._workers if isinstance(self._workers, int) else self._workers()

    @property
    def free(self) -> int:
        return self.workers - sum(run.workers for run in self.running)

    def start(
        self,
        call: Callable[[], Result],
        seconds: float,
        when_over: Callable[[Run[Result]], None] | None = None,
        stopping: threading.Event | None = None,
    ) -> Run[Result]:
        """Runs a call for at most so long. Wait for a free worker first."""
        return self.watch(self._executor.submit(call), seconds, when_over, stopping)

    def watch(
        self,
        future: Future[Result],
        seconds: float,
        when_over: Callable[[Run[Result]], None] | None = None,
        stopping: threading.Event | None = None,
    ) -> Run[Result]:
        """The same for a call that was submitted elsewhere."""
        now = time.monotonic()
        run = Run(future, now, now + seconds, when_over, stopping)
        self.running.append(run)
        return run

    def wait_for_worker(self) -> None:
        self._settle()
        while self.free <= 0:
            self.wait_for_one()

    def wait_for(self, runs: Iterable[Run[Any]]) -> None:
        for run in list(runs):
            while not run.over:
                self.wait_for_one()

    def wait_for_one(self) -> None:
        if self.running:
            soonest = min(run.kill_at for run in self.running) - time.monotonic()
            futures = [run.future for run in self.running]
            wait(futures, min(max(soonest, 0), _LONGEST_WAIT), FIRST_COMPLETED)
            self._settle()

    def end_by(self, moment: float) -> None:
        for run in self.running:
            run.kill_at = min(run.kill_at, moment)

    def _settle(self) -> None:
        now = time.monotonic()
        for run in [run for run in self.running if run.future.done() or run.is_due(now)]:
            self.running.remove(run)
            run.over, run.seconds = True, now - run.started
            if run.future.cancel():
                run.error = "it ran out of time"
            elif error := run.future.exception():
                run.error = str(error)
            else:
                run.result = run.future.result()
            if run.when_over:
                run.when_over(run)
