"""A backend's memory, as the kernel sees it."""

import ctypes
import mmap

from dbautoml.errors import LimitExceeded

_BYTES = 256 * 2**20


def give_back() -> None:
    """Loading a model frees several times its size, which glibc would keep for each backend."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def require() -> None:
    """Refuses a call where the kernel would refuse memory, as under strict overcommit.

    A native library that cannot allocate as it loads aborts the process, which restarts the server.
    """
    try:
        mmap.mmap(-1, _BYTES, flags=mmap.MAP_PRIVATE).close()  # Untouched, it costs nothing.
    except OSError:
        raise LimitExceeded(
            f"The server is out of memory: dbautoml needs {_BYTES // 2**20} MB to be available",
            "Try again later, or queue the fit for a worker with automl_fit_async.",
        ) from None
