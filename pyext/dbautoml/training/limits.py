"""How much of the machine, and of the table, a fit may use."""

import os
from pathlib import Path

# Arrow, doubles, bins, encodings and two trials' copies of one value, with room to spare.
_BYTES_PER_CELL = 110
# The interpreter and the training libraries, and the part of a row that is not its columns.
_BYTES_AT_REST = 400 * 2**20
_EXTRA_COLUMNS = 8
# More values than this per second of budget cost more to read and bin than learning can repay.
_CELLS_PER_SECOND = 250_000
_FEWEST_ROWS = 500


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def worker_count(threads: int | None) -> int:
    """More trials than cores would be no quicker, and could starve the database."""
    return min(threads or _cores(), _cores())


def default_memory() -> int:
    """Half of the machine's memory, or of the container's: the database needs the rest."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    container = Path("/sys/fs/cgroup/memory.max")
    if container.exists() and (limit := container.read_text().strip()).isdigit():
        total = min(total, int(limit))
    return total // 2


def row_cap(columns: int, seconds: float, memory: int | None) -> int:
    """The most rows worth reading. A larger source is sampled inside the database."""
    by_memory = ((memory or default_memory()) - _BYTES_AT_REST) / _BYTES_PER_CELL
    cells = min(by_memory, _CELLS_PER_SECOND * seconds)
    return max(_FEWEST_ROWS, int(cells / (columns + _EXTRA_COLUMNS)))
