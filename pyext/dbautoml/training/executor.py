"""An executor that forks a process for each call.

A fork shares the parent's data and loaded libraries without a copy, can be killed at any moment,
and takes its crashes and leaks with it.
"""

import ctypes
import gc
import os
import pickle
import resource
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Held around each fork, or a fork from another thread would inherit this one's pipe.
FORKING = threading.Lock()
_PR_SET_PDEATHSIG = 1


class CallFailed(Exception):
    """The call raised, or its process died."""


class ForkExecutor(Executor):
    """Starts every call at once; the caller limits how many run. Cancelling a future kills it."""

    def __init__(self, memory_per_call: int, lifetime: float) -> None:
        self._memory = memory_per_call
        self._lifetime = lifetime

    def submit(
        self, fn: Callable[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Future[Result]:
        with FORKING:
            reader, writer = os.pipe()
            gc.freeze()  # or a collection in the child would touch, and so copy, every object
            pid = os.fork()
            if pid == 0:
                os.close(reader)
                self._run_in_child(partial(fn, *args, **kwargs), writer)
            gc.unfreeze()
            os.close(writer)
        future: Future[Result] = Future()
        threading.Thread(target=_collect, args=(pid, reader, future), daemon=True).start()
        return future

    def _run_in_child(self, call: Callable[[], object], writer: int) -> NoReturn:
        try:
            self._confine()
            try:
                outcome = call()
            except Exception as error:
                outcome = CallFailed(f"{type(error).__name__}: {error}")
            with open(writer, "wb") as pipe:
                pickle.dump(outcome, pipe, protocol=5)
            os._exit(0)
        finally:
            os._exit(1)

    def _confine(self) -> None:
        # Ends a hung call even if every process that could kill it is gone.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, self._lifetime)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError, ValueError, AttributeError):  # only Linux has these
            # An orphan would hold its parent's sockets open, and so hide that it has died.
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            # When memory runs out, the kernel should pick a trial and not the database.
            Path("/proc/self/oom_score_adj").write_text("1000")
            pages = int(Path("/proc/self/statm").read_text().split()[5])
            limit = pages * resource.getpagesize() + self._memory
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def _collect(pid: int, reader: int, future: Future[Result]) -> None:
    """Wait for the process's answer and settle its future."""
    unreaped = threading.Lock()

    def kill_if_cancelled(settled: Future[Result]) -> None:
        # Once the process is reaped its id may be another's.
        if settled.cancelled() and unreaped.acquire(blocking=False):
            os.kill(pid, signal.SIGKILL)
            unreaped.release()

    future.add_done_callback(kill_if_cancelled)
    with open(reader, "rb") as pipe:
        answer = pipe.read()
    unreaped.acquire()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    outcome = pickle.loads(answer) if status == 0 else CallFailed(_cause_of_death(status))
    with suppress(InvalidStateError):  # cancelled meanwhile
        if isinstance(outcome, CallFailed):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)


def _cause_of_death(status: int) -> str:
    if status < 0:
        return f"the process was ended by {signal.Signals(-status).name}"
    return f"the process exited with status {status}"
