"""Hashes rows, so that those of a fit can be found again in any order, or found to have changed.

The hashes are stored, so they depend on no library's own hash function. They guard against
accidents, not against someone who builds a collision.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from dbautoml.scoring.columns import plain

Hashes = NDArray[np.uint64]

_ODD = np.uint64(0x9E3779B97F4A7C15)
_NULL = np.uint64(0x6A09E667F3BCC909)
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)
_ROWS_AT_ONCE = 2**15


def hash_rows(rows: pa.Table | pa.RecordBatch) -> Hashes:
    hashes = np.zeros(len(rows), np.uint64)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = hashes[start : start + _ROWS_AT_ONCE]
        for column in rows.slice(start, _ROWS_AT_ONCE).columns:
            part[:] = _mix(part * _ODD + _hash_values(plain(column)))
    return hashes


def fingerprint(hashes: Hashes) -> str:
    """The same for the same rows in any order."""
    return hashlib.sha256(np.sort(hashes).astype("<u8").data).hexdigest()[:32]


@dataclass(frozen=True)
class Recovery:
    rows: pa.Table | None  # those wanted, in the order wanted; None unless all were found
    missing: int
    scanned: int


def recover(wanted: Hashes, batches: Iterable[pa.RecordBatch], columns: int) -> Recovery:
    """Finds rows by the hashes of their first `columns`, and holds no others in memory."""
    distinct, positions, needed = np.unique(wanted, return_inverse=True, return_counts=True)
    found, place = np.zeros(len(distinct), np.int64), np.zeros(len(distinct), np.int64)
    kept: list[pa.RecordBatch] = []
    held = scanned = 0
    for batch in batches:
        hashes = hash_rows(batch.select(range(columns)))
        hashes, first, copies = np.unique(hashes, return_index=True, return_counts=True)
        at = np.minimum(np.searchsorted(distinct, hashes), len(distinct) - 1)
        matches = distinct[at] == hashes
        fresh = matches & (found[at] == 0)
        found[at[matches]] += copies[matches]
        place[at[fresh]] = held + np.arange(fresh.sum())
        kept.append(batch.take(first[fresh]))
        held += len(kept[-1])
        scanned += len(batch)
    missing = int(np.maximum(needed - found, 0).sum())
    rows = None if missing else pa.Table.from_batches(kept).take(place[positions])
    return Recovery(rows, missing, scanned)


def _hash_values(array: pa.Array) -> Hashes:
    kind = array.type
    if array.null_count == len(array):
        return np.full(len(array), _NULL)
    if types.is_boolean(kind):
        return _hash_values(array.cast(pa.uint8()))
    if types.is_primitive(kind) or types.is_decimal(kind) or types.is_fixed_size_binary(kind):
        width = kind.byte_width
        if width in (1, 2, 4, 8):
            bits = np.frombuffer(array.buffers()[1], f"<u{width}", len(array), array.offset * width)
            hashes = bits.astype(np.uint64) + _ODD
        else:
            hashes = _hash_bytes(
                array.buffers()[1], (array.offset + np.arange(len(array) + 1)) * width
            )
    else:
        array = array.cast(pa.large_binary())
        ends = np.frombuffer(array.buffers()[1], np.int64, len(array) + 1, array.offset * 8)
        hashes = _hash_bytes(array.buffers()[2], ends)
    return np.where(np.asarray(array.is_null()), _NULL, hashes) if array.null_count else hashes


def _hash_bytes(buffer: pa.Buffer, bounds: NDArray[np.int64]) -> Hashes:
    """Of the bytes between each bound and the next, read eight at a time."""
    data = buffer[bounds[0] : bounds[-1]].to_pybytes() + bytes(8)
    word_at = np.ndarray(len(data) - 7, "<u8", data, strides=1)
    lengths, starts = np.diff(bounds), bounds[:-1] - bounds[0]
    hashes = _mix(word_at[starts] & _FIRST_BYTES[np.minimum(lengths, 8)]) + lengths.view(np.uint64)
    if len(long := np.flatnonzero(lengths > 8)):
        counts = (lengths[long] - 1) // 8
        firsts, owners = np.cumsum(counts) - counts, np.repeat(long, counts)
        offsets = 8 * (1 + np.arange(len(owners)) - np.repeat(firsts, counts))
        masks = _FIRST_BYTES[np.minimum(lengths[owners] - offsets, 8)]
        words = (word_at[starts[owners] + offsets] & masks) + offsets.view(np.uint64) * _ODD
        hashes[long] += np.add.reduceat(_mix(words), firsts)
    return hashes


def _mix(words: Hashes) -> Hashes:
    """The finaliser of SplitMix64: one to one, and each bit stirs all the others."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))
