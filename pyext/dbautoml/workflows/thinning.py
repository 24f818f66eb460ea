"""Keeps a uniform sample of a stream of rows, with no more free text than a fit can use."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbautoml.manifest import MOST_CHARACTERS
from dbautoml.options import FitOptions
from dbautoml.scoring.columns import plain
from dbautoml.training.data.columns import is_free_text
from dbautoml.training.limits import default_memory, worker_count

# Cutting a text into terms takes this long and this much memory, with room to learn from them.
_BYTES_PER_SECOND, _MEMORY_PER_BYTE = 400_000, 200
_MEMORY_PER_BYTE_AND_WORKER = 60
_LEAST_BYTES = 2_000_000
# The part of a text that no model reads is only held.
_COST_OF_UNREAD = 0.03
_ROWS_TO_JUDGE = 2_000


class Thinner:
    """Each row draws a seeded key, and the smallest keys stay."""

    def __init__(self, options: FitOptions, seconds: float) -> None:
        each = max(_MEMORY_PER_BYTE, _MEMORY_PER_BYTE_AND_WORKER * worker_count(options.threads))
        by_memory = (options.memory or default_memory()) / each
        self._most = max(min(_BYTES_PER_SECOND * seconds, by_memory), _LEAST_BYTES)
        self._types = options.types
        self._generator = np.random.default_rng(options.seed)
        self._batches: list[pa.RecordBatch] = []
        self._keys: list[np.ndarray] = []
        self._bar = np.inf  # the smallest key that was let go
        self._texts: list[int] | None = None
        self._held_bytes = self._added_bytes = 0

    def add(self, batch: pa.RecordBatch) -> None:
        keys = self._generator.random(len(batch))
        if self._bar < np.inf:
            batch, keys = batch.filter(keys < self._bar), keys[keys < self._bar]
        self._batches.append(batch)
        self._keys.append(keys)
        self._added_bytes += batch.nbytes
        if self._added_bytes > self._most + self._held_bytes:
            self._thin()

    def finish(self) -> tuple[pa.Table, bool]:
        """The rows, and whether those are all. There must have been a batch."""
        if self._held_bytes:
            self._thin()
        return pa.Table.from_batches(self._batches), self._bar == np.inf

    def _thin(self) -> None:
        table = pa.Table.from_batches(self._batches)
        self._held_bytes, self._added_bytes = table.nbytes, 0
        if self._texts is None:
            self._texts = [at for at in range(table.num_columns - 1) if self._is_text(table, at)]
        if not self._texts:
            return
        sizes = [np.asarray(pc.binary_length(plain(table[at])).fill_null(0)) for at in self._texts]
        costs = sum(np.maximum(np.minimum(s, MOST_CHARACTERS), _COST_OF_UNREAD * s) for s in sizes)
        keys = np.concatenate(self._keys)
        order = np.argsort(keys)
        if len(over := order[1:][np.cumsum(np.take(costs, order))[1:] > self._most]):
            self._bar = keys[over[0]]
            table = table.filter(keys < self._bar)
            self._batches, self._keys = table.to_batches(), [keys[keys < self._bar]]
            self._held_bytes = table.nbytes

    def _is_text(self, table: pa.Table, column: int) -> bool:
        first = plain(table[column][:_ROWS_TO_JUDGE])
        asked = self._types.get(table.field(column).name)
        is_string = pa.types.is_string(first.type) or pa.types.is_large_string(first.type)
        return is_string and (asked == "text" if asked else is_free_text(first))
