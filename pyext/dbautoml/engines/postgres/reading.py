"""Counts and streams a source through a cursor, in steps short enough to stay on time."""

import itertools
import json
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager

import pyarrow as pa

from dbautoml.engines.postgres import caller
from dbautoml.engines.postgres.wire import RowFormat
from dbautoml.quoting import identifier
from dbautoml.session import Scan, Source

_CURSORS = itertools.count(1)
_SECONDS_PER_STEP = 0.1
_ROUND_TRIPS_PER_STEP = 20
_BYTES_PER_STEP = 8 * 2**20
# Past this, sampling reads some of the pages and not all of them.
_HUGE_BYTES, _SPARSE_SHARE = 2**30, 0.02
_TABLE_BYTES = """
    SELECT pg_catalog.pg_relation_size(c.oid) + (
        SELECT coalesce(pg_catalog.sum(pg_catalog.pg_relation_size(relid)), 0)::int8
        FROM pg_catalog.pg_partition_tree(c.oid)
    )
    FROM pg_catalog.pg_class c WHERE c.oid = $1::regclass::oid AND relkind IN ('r', 'm', 'p')
"""


class Pace:
    """How many rows to take next: few at first, since a view's rows may be slow or large."""

    def __init__(self, most: int) -> None:
        self.rows = 16
        self._most = most
        # Far from the server, fewer rows would make a step no quicker.
        self._seconds = max(_SECONDS_PER_STEP, _ROUND_TRIPS_PER_STEP * caller.round_trip_seconds())
        self._began = time.monotonic()

    def start(self) -> int:
        self._began = time.monotonic()
        return self.rows

    def done(self, size: int = 0) -> None:
        seconds = time.monotonic() - self._began
        load = max(seconds / self._seconds, size / _BYTES_PER_STEP, 1 / 8)
        self.rows = max(1, min(self._most, int(self.rows / load)))


@contextmanager
def cursor(query: str) -> Iterator[str]:
    name = f"automl_cursor_{next(_CURSORS)}"
    caller.execute(f"DECLARE {name} NO SCROLL CURSOR FOR {query}")
    try:
        yield name
    except GeneratorExit:
        caller.execute(f"CLOSE {name}")
        raise
    # After an error, the end of the call's subtransaction closes it.
    caller.execute(f"CLOSE {name}")


def count(source: Source, deadline: float) -> int:
    query, pace, rows = f"SELECT FROM {source.sql}", Pace(2**22), 0
    with cursor(query) as name:
        while True:
            asked = pace.start()
            moved: int = caller.query(f"SELECT automl.skip_rows('{name}', {asked})")[0][0]
            rows += moved
            if moved < asked:
                return rows
            if time.monotonic() > deadline:
                ((plan,),) = caller.query(f"EXPLAIN (FORMAT JSON) {query}")
                return max(rows, int(json.loads(plan)[0]["Plan"]["Plan Rows"]))
            pace.done()


def batches(source: Source, scan: Scan) -> Generator[pa.RecordBatch]:
    row_format, pace = RowFormat(scan), Pace(2**15)
    with cursor(f"SELECT {row_format.sql} AS r FROM {_sampled(source, scan)}") as name:
        while rows := caller.fetch(name, pace.start()):
            pace.done(sum(map(len, rows)))
            yield row_format.read_rows(rows)


def _sampled(source: Source, scan: Scan) -> str:
    if scan.share >= 1:
        return source.sql
    seed = int(scan.seed)
    for (size,) in caller.query(_TABLE_BYTES, [source.sql]):
        method = "SYSTEM" if size > _HUGE_BYTES and scan.share < _SPARSE_SHARE else "BERNOULLI"
        return f"{source.sql} TABLESAMPLE {method} ({100 * scan.share!r}) REPEATABLE ({seed})"
    # A view takes no TABLESAMPLE, and seeding random() would disturb the caller's session.
    names = dict.fromkeys(column.name for column in (*scan.columns, scan.labels) if column)
    values = ", ".join(
        [*map(identifier, names), "pg_catalog.row_number() OVER () AS automl_number"]
    )
    chance = f"pg_catalog.hashint8extended(automl_number, {seed}::int8) & 4294967295"
    return f"(SELECT {values} FROM {source.sql}) s WHERE {chance} < {int(scan.share * 2**32)}"
