"""The database's side of a fit: start the training process, relay its progress, end it."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Self, TypeVar

from dbautoml.errors import AutoMLError, FitFailed, InvalidArgument, nearest
from dbautoml.metrics import find_metric
from dbautoml.options import FitOptions
from dbautoml.records import FitResult, Progress
from dbautoml.training import algorithms
from dbautoml.training.request import FitRequest, Journal, Order, Timed, send_order

Answer = TypeVar("Answer")
Report = Callable[[Progress], None]
Poll = Callable[[], None]

_ORDERS = "dbautoml.training.orders"
_POLL_SECONDS = 0.05
# The process keeps its own deadline; this only ends one that has stopped working altogether.
_PATIENCE_SECONDS = 60
# Trials are the unit of parallelism, and a process that forks must start no thread pools.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)

_ENVIRONMENT = _ONE_THREAD | {
    # Without these glibc gives every large temporary array back, to fault it in again at once.
    "MALLOC_MMAP_THRESHOLD_": str(16 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20),
}


def check_options(options: FitOptions) -> None:
    """Refuse the names of metrics and algorithms that do not exist."""
    if options.metric is not None:
        find_metric(options.metric)
    known = algorithms.names()
    for name in options.algorithms or ():
        if name not in known:
            hint = nearest(name, known) or f"The algorithms are {', '.join(known)}."
            raise InvalidArgument(f'Unknown algorithm "{name}"', hint)


class Trainer:
    """One training process, for one order. It starts on entry, to load while rows are read."""

    def __init__(
        self, python: str = sys.executable, polite: bool = False, preload: str = _ORDERS
    ) -> None:
        """A polite process gives way to the database. `preload` is the module to load early."""
        manner = "polite" if polite else "eager"
        # -P: a file in the working directory must not stand in for a library.
        self._command = [python, "-P", "-m", "dbautoml.training.process", manner, preload]

    def __enter__(self) -> Self:
        ours, theirs = socket.socketpair()
        self._log = tempfile.TemporaryFile()
        with theirs:
            self._process = subprocess.Popen(
                [*self._command, str(theirs.fileno())],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                env=os.environ | _ENVIRONMENT,
                process_group=0,
            )
        self._channel = Connection(ours.detach())
        self._sender: threading.Thread | None = None
        self._stopping = False
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        with suppress(ChildProcessError):
            while True:  # A backend adopts the trials, to keep them from the postmaster.
                os.waitpid(-self._process.pid, 0)
        if self._sender:
            self._sender.join()
        self._channel.close()
        self._log.close()

    def fit(
        self, request: FitRequest, report: Report, poll: Poll, journal: Journal | None = None
    ) -> FitResult:
        return self.call(f"{_ORDERS}.fit", request, FitResult, report, poll, journal)

    def plan(self, request: FitRequest, poll: Poll) -> dict[str, Any]:
        """The options that `fit` would settle on."""
        return self.call(f"{_ORDERS}.plan", request, dict, lambda progress: None, poll)

    def distil(self, blob: bytes, request: FitRequest, report: Report, poll: Poll) -> FitResult:
        """Fit a model small enough for SQL that imitates `blob` on the request's rows."""
        return self.call(f"{_ORDERS}.distil", request, FitResult, report, poll, None, blob)

    def replay(self, recipe: str, request: FitRequest, report: Report, poll: Poll) -> FitResult:
        """Repeat a fit's decisions on the same rows. The deadline only bounds a hang."""
        return self.call(f"{_ORDERS}.replay", request, FitResult, report, poll, None, recipe)

    def call(
        self,
        function: str,
        request: Timed,
        kind: type[Answer],
        report: Report,
        poll: Poll,
        journal: Journal | None = None,
        *arguments: object,
    ) -> Answer:
        """Has the process run `function(request, link, *arguments)`.

        `poll` is called many times a second. Raise from it to cancel, or call `stop`.
        """
        saved = None if journal is None else list(journal.saved)
        self._send_in_background(Order(function, request, arguments, saved))
        give_up = max(request.deadline, time.monotonic()) + _PATIENCE_SECONDS
        while time.monotonic() < give_up:
            poll()
            message = self._receive()
            if isinstance(message, kind):
                return message
            if isinstance(message, AutoMLError):
                raise message
            if isinstance(message, Progress):
                report(message)
            elif journal and isinstance(message, bytes):
                journal.save(message)
        raise FitFailed("The training process stopped answering")

    def stop(self) -> None:
        """Has the process conclude now, with the best result so far."""
        if self._process.stdin and not self._stopping:
            self._stopping = True
            with suppress(BrokenPipeError, ValueError):  # it has died, or the fit is over
                self._process.stdin.write(b"!")

    def _send_in_background(self, order: Order) -> None:
        """Sending blocks until the process has loaded, and a cancel must not wait for that."""

        def send() -> None:
            with suppress(OSError):  # `_receive` reports the process's death
                send_order(self._channel, order)

        self._sender = threading.Thread(target=send, daemon=True)
        # The thread inherits the mask, which keeps the database's signal handlers off it.
        unmasked = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            self._sender.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, unmasked)

    def _receive(self) -> object:
        try:
            return self._channel.recv() if self._channel.poll(_POLL_SECONDS) else None
        except (EOFError, OSError):
            raise self._failure() from None

    def _failure(self) -> FitFailed:
        status = self._process.wait()
        if status < 0:
            return FitFailed(
                f"The training process was ended by {signal.Signals(-status).name}",
                'If memory ran out, set the option "memory" lower.',
            )
        self._log.seek(0)
        output = self._log.read().decode(errors="replace").strip()
        return FitFailed("The training process failed", output[-2000:] or None)
