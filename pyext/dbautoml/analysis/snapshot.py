"""What is kept of the training rows, as Arrow files beside the model.

Values are kept as they were read. Everything is worked out from them when it is asked for, so
that saving a fit stays quick.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dbautoml.manifest import MOST_CHARACTERS, Column, ColumnKind, Manifest
from dbautoml.records import FeatureRecord, HeldOut
from dbautoml.scoring.columns import plain

EXAMPLES_FILE, PROFILE_FILE, HELD_OUT_FILE = "examples", "profile", "held_out"

MOST_ROWS = 10_000
_FEWEST_ROWS = 100
_PROFILE_BYTES = 3_000_000
_FEWEST_EXAMPLES, _MOST_EXAMPLES = 32, 1_000
_EXAMPLE_VALUES = 100_000
_KINDS: dict[str, ColumnKind] = {"number": "number", "date": "date", "category": "category"}


@dataclass(frozen=True)
class Snapshot:
    # Whole rows, in random order, of the model's columns.
    examples: pa.Table
    # More values, each column shuffled on its own, so that they no longer make up rows.
    profile: pa.Table
    # The columns that the model was offered and does not read, with the kind of any in the profile.
    unused: dict[str, ColumnKind | None]

    @classmethod
    def take(cls, table: pa.Table, rows: NDArray[np.intp]) -> "Snapshot":
        """Samples from these rows of the table. It needs no model yet."""
        size = _PROFILE_BYTES * len(table) // max(table.get_total_buffer_size(), 1)
        size = min(max(size, _FEWEST_ROWS), MOST_ROWS, len(rows))
        chosen = np.random.default_rng(0).choice(rows, size, replace=False)
        columns, names = list(map(_as_read, table.take(chosen).columns)), table.column_names
        unrepeatable = np.random.default_rng()
        shuffled = [column.take(unrepeatable.permutation(size)) for column in columns]
        return cls(pa.table(columns, names=names), pa.table(shuffled, names=names), {})

    def narrowed(self, manifest: Manifest, features: Sequence[FeatureRecord]) -> "Snapshot":
        """Without the columns that are of no use beside this model, such as identifiers."""
        read = [column.name for column in manifest.columns]
        unused = {each.feature: self._kind(each) for each in features if not each.used}
        size = min(max(_EXAMPLE_VALUES // (len(read) + 1), _FEWEST_EXAMPLES), _MOST_EXAMPLES)
        watched = read + [name for name, kind in unused.items() if kind]
        examples = self.examples.select(read).take(np.arange(min(size, len(self.examples))))
        return replace(self, examples=examples, profile=self.profile.select(watched), unused=unused)

    def _kind(self, feature: FeatureRecord) -> ColumnKind | None:
        """How text spells a number or a date is recorded only for the columns of the model."""
        kind, stored = _KINDS.get(feature.type), self.profile.schema.field(feature.feature).type
        is_text = pa.types.is_string(stored) or pa.types.is_large_string(stored)
        return None if is_text and kind != "category" else kind

    def files(self) -> dict[str, bytes]:
        notes = {"unused": json.dumps(self.unused)}
        return {
            EXAMPLES_FILE: _write(self.examples.replace_schema_metadata(notes)),
            PROFILE_FILE: _write(self.profile.replace_schema_metadata(notes)),
        }


def _as_read(column: pa.ChunkedArray) -> pa.Array:
    """No more of a long text than a model reads."""
    array = plain(column)
    is_text = pa.types.is_string(array.type) or pa.types.is_large_string(array.type)
    return pc.utf8_slice_codeunits(array, 0, MOST_CHARACTERS) if is_text else array


@dataclass(frozen=True)
class Kept:
    """The examples or the profile, read back."""

    table: pa.Table
    unused: dict[str, ColumnKind | None]

    @classmethod
    def read(cls, content: bytes) -> "Kept":
        table = _read(content)
        return cls(table, json.loads(table.schema.metadata[b"unused"]))

    def unused_columns(self) -> list[Column]:
        """Those that the profile holds."""
        return [Column(name, kind) for name, kind in self.unused.items() if kind]


def write_held_out(held_out: HeldOut) -> bytes:
    parts = {"actual": held_out.actual, "values": held_out.values, "weight": held_out.weights}
    return _write(pa.table({name: _to_arrow(part) for name, part in parts.items()}))


def read_held_out(content: bytes) -> HeldOut:
    actual, values, weights = map(_to_numpy, _read(content).columns)
    return HeldOut(np.arange(len(actual)), actual, values, weights)


def _to_arrow(part: NDArray[np.float64]) -> pa.Array:
    if part.ndim == 1:
        return pa.array(part)
    return pa.FixedSizeListArray.from_arrays(part.ravel(), part.shape[1])


def _to_numpy(column: pa.ChunkedArray) -> NDArray[np.float64]:
    array = plain(column)
    if pa.types.is_fixed_size_list(array.type):
        return np.asarray(array.flatten()).reshape(-1, array.type.list_size)
    return np.asarray(array)


# With no threads, since this runs inside the database's process.


def _write(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def _read(content: bytes) -> pa.Table:
    return pa.ipc.open_stream(content, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
