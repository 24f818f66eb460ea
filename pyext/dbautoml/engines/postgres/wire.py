"""Rows out of Postgres in its binary format, which no session setting affects, and into Arrow.

A row is one `record_send` value: a count, then a type, a length and the bytes for each field.
NumPy reads one field of all the rows at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dbautoml.engines.postgres import caller
from dbautoml.quoting import identifier
from dbautoml.session import Family, Scan, SourceColumn

_Positions = NDArray[np.int64]
_EPOCH_DAYS = 10_957  # Postgres counts from 2000, and Arrow from 1970.
_EPOCH_MICROSECONDS = _EPOCH_DAYS * 86_400 * 10**6


@dataclass(frozen=True)
class _Format:
    sql: str  # makes the value to send from the column, {0}
    arrow: pa.DataType
    dtype: str | None = None  # None for text
    offset: int = 0
    divisor: int = 1


_FORMATS: dict[Family, _Format] = {
    "boolean": _Format("{0}::bool", pa.bool_(), "?"),
    "integer": _Format("{0}::int8", pa.int64(), ">i8"),
    "real": _Format("{0}::float4", pa.float32(), ">f4"),
    "number": _Format("{0}::float8", pa.float64(), ">f8"),
    "money": _Format("{0}::money", pa.float64(), ">i8", divisor=100),
    "date": _Format("{0}::date", pa.date32(), ">i4", _EPOCH_DAYS),
    "timestamp": _Format("{0}::timestamp", pa.timestamp("us"), ">i8", _EPOCH_MICROSECONDS),
    "timestamptz": _Format(
        "{0}::timestamptz", pa.timestamp("us", "UTC"), ">i8", _EPOCH_MICROSECONDS
    ),
    "time": _Format("{0}::time", pa.time64("us"), ">i8"),
    "interval": _Format("pg_catalog.date_part('epoch', {0}::interval)", pa.float64(), ">f8"),
    "other": _Format("NULL::bytea", pa.binary()),
}
# A cast to float8 fails beyond its range, where a model reads infinity or zero.
_NUMERIC = _Format(
    "CASE WHEN {0} BETWEEN -1e-300 AND 1e-300 THEN 0 "
    "WHEN {0} BETWEEN -1.797e308 AND 1.797e308 THEN {0}::float8 END",
    pa.float64(),
    ">f8",
)
_CAST_TEXT = _Format("{0}::text", pa.string())
# As a single row's JSON spells it. A cast would follow DateStyle, and add /32 to an address.
_JSON_TEXT = _Format("automl.row_json({0})::json #>> '{{}}'::text[]", pa.string())
_JSON = _Format("pg_catalog.to_json({0})::text", pa.string())
_ENCODING = (
    "SELECT pg_catalog.pg_client_encoding() = 'UTF8' AND pg_catalog.getdatabaseencoding() = 'UTF8'"
)
# From a `sent` for each row to the arguments of `read_joined`.
JOINED = """pg_catalog.string_agg(sent, ''::bytea),
    pg_catalog.string_agg(pg_catalog.int4send(pg_catalog.length(sent)), ''::bytea)"""


def _format(column: SourceColumn) -> _Format:
    if column.family == "text":
        return _JSON_TEXT if column.type == "inet" else _CAST_TEXT
    return _NUMERIC if column.type.startswith("numeric") else _FORMATS[column.family]


def _label_format(column: SourceColumn) -> _Format:
    if column.family == "other":
        return _JSON
    return _JSON_TEXT if column.family in ("date", "timestamp", "timestamptz") else _CAST_TEXT


class RowFormat:
    """How to send a scan's values, and how to read them."""

    def __init__(self, scan: Scan) -> None:
        self._fields = [
            (c.name, c.name, _JSON if c == scan.labels and c.family == "other" else _format(c))
            for c in scan.columns
        ]
        if scan.labels:
            self._fields.append(("automl_label", scan.labels.name, _label_format(scan.labels)))

    @property
    def sql(self) -> str:
        # Text is sent in the client's encoding. Converting it costs as much as all the rest.
        ((is_utf8,),) = caller.query(_ENCODING)
        return self.sql_for(is_utf8)

    def sql_for(self, is_utf8: bool) -> str:
        """A view's text must suit every client, and so cannot count on UTF-8."""
        values = []
        for _, column, field in self._fields:
            value = field.sql.format(identifier(column))
            as_it_is = is_utf8 or field.arrow != pa.string()
            values.append(value if as_it_is else f"pg_catalog.convert_to({value}, 'UTF8')")
        return f"pg_catalog.record_send(ROW({', '.join(values)}))"

    def read_rows(self, rows: Sequence[bytes]) -> pa.RecordBatch:
        return self.read(b"".join(rows), np.fromiter(map(len, rows), np.int64, len(rows)))

    def read_joined(self, data: bytes, lengths: bytes) -> pa.RecordBatch:
        return self.read(data, np.frombuffer(lengths, ">i4").astype(np.int64))

    def read(self, data: bytes, lengths: _Positions) -> pa.RecordBatch:
        """From rows laid end to end."""
        data += bytes(8)  # so that a last NULL can be read like any value
        at = np.cumsum(lengths) - lengths + 4
        arrays = []
        for _, _, field in self._fields:
            sizes = _gather(data, ">i4", at + 4)
            start, missing = at + 8, sizes < 0
            at = start + np.maximum(sizes, 0)
            if field.dtype is None:
                arrays.append(_variable(data, start, at, missing).cast(field.arrow))
            else:
                arrays.append(_fixed(_gather(data, field.dtype, start), missing, field))
        if not arrays:
            return pa.record_batch({"automl_nothing": pa.nulls(len(lengths))})
        return pa.record_batch(arrays, names=[name for name, _, _ in self._fields])


def _gather(data: bytes, dtype: str, at: _Positions) -> NDArray[np.int64]:
    kind = np.dtype(dtype)
    at_every_byte = np.ndarray(len(data) - kind.itemsize + 1, kind, data, strides=1)
    values: NDArray[np.int64] = at_every_byte[at].astype(kind.newbyteorder("="))
    return values


def _fixed(values: NDArray[np.int64], missing: NDArray[np.bool_], field: _Format) -> pa.Array:
    if field.offset:
        limits = np.iinfo(values.dtype)  # Postgres's infinite dates
        missing = missing | (values == limits.min) | (values > limits.max - field.offset)
        values = values + field.offset
    scaled = values if field.divisor == 1 else values / field.divisor
    return pa.array(scaled, field.arrow, mask=missing)


def _variable(
    data: bytes, start: _Positions, end: _Positions, missing: NDArray[np.bool_]
) -> pa.Array:
    """Views the values and the gaps between them as one array, and takes every other entry."""
    edges = np.column_stack([start, end]).ravel()
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(data)]
    with_gaps = pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)
    with_gaps.validate(full=True)
    return with_gaps.take(pa.array(np.arange(0, len(edges), 2), mask=missing))
