"""Carries a source's rows from the caller's statement to a UDF, through a temporary file.

A UDF can query only through a cursor, which sees no temporary table, registered frame or
uncommitted row. So the macro scans the source, as the caller, and hands the rows over.
"""

import mmap
import tempfile
import threading
import time
from functools import cached_property

import pyarrow as pa

from dbautoml.errors import LimitExceeded

MAX_BYTES = 8 * 2**30


class Spool:
    def __init__(self, schema: pa.Schema) -> None:
        self.started = time.monotonic()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it has no name, and goes with us
        self._writer = pa.ipc.new_stream(self._file, schema)

    def append(self, batch: pa.RecordBatch) -> None:
        self._writer.write_batch(batch)
        if self._file.tell() > MAX_BYTES:
            raise LimitExceeded(
                f"This call would have to copy more than {MAX_BYTES // 2**30} GB of rows",
                "Make it a statement of its own on dbautoml.connect(), which copies nothing.",
            )

    @cached_property
    def table(self) -> pa.Table:
        self._writer.close()
        with self._file:
            self._file.flush()
            mapped = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        return pa.ipc.open_stream(pa.py_buffer(mapped)).read_all()


class Spools:
    """The running statement's spools, by scan."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._query = -1
        self._spools: dict[str, Spool] = {}

    def append(self, query: int, scan: str, batch: pa.RecordBatch) -> None:
        self.keep_only(query)
        with self._lock:
            if scan not in self._spools:
                self._spools[scan] = Spool(batch.schema)
            self._spools[scan].append(batch)

    def find(self, query: int, scan: str) -> Spool | None:
        """None where the source had no rows."""
        return self._spools.get(scan) if query == self._query else None

    def keep_only(self, query: int) -> None:
        """DuckDB does not say when a statement ends, so the next one frees its files."""
        with self._lock:
            if query != self._query:
                self._query, self._spools = query, {}
