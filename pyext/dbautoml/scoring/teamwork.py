"""Lets idle cores take parts of a batch. DuckDB gives one thread each 122,880 rows of a table."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

_HELPERS = ThreadPoolExecutor(thread_name_prefix="dbautoml-scoring")
_working: set[int] = set()


def share(work: Callable[[Iterator[int]], None], parts: range, threads: int) -> None:
    """Each thread that joins in calls `work`, and draws from the same parts until none is left.

    The caller works too, and waits for no helper that has not begun. After a fork, none would.
    """
    remaining = iter(parts)

    def take_part() -> None:
        _working.add(threading.get_ident())
        try:
            work(remaining)
        finally:
            _working.discard(threading.get_ident())

    helpers: list[Future[None]] = []
    with suppress(RuntimeError):  # No thread can start, or Python is ending.
        for _ in range(min(threads - len(_working), len(parts)) - 1):
            helpers.append(_HELPERS.submit(take_part))
    try:
        take_part()
    finally:
        # They read the caller's memory, so all must end before any error is raised.
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in filter(None, errors):
        raise error
