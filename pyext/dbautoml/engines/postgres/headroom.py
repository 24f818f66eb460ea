"""Refuses a call where the kernel would refuse the backend memory, as under strict overcommit.

A native library that cannot allocate as it loads aborts the process, and so restarts the server.
"""

import mmap

from dbautoml.errors import LimitExceeded

_BYTES = 256 * 2**20


def require() -> None:
    try:
        mmap.mmap(-1, _BYTES, flags=mmap.MAP_PRIVATE).close()  # Untouched, it costs nothing.
    except OSError:
        raise LimitExceeded(
            f"The server is out of memory: dbautoml needs {_BYTES // 2**20} MB to be available",
            "Try again later, or queue the fit for a worker with automl_fit_async.",
        ) from None
