"""The one encoder from Arrow, shared by training and scoring.

A value reads the same whichever type holds it, so widening a column changes no prediction.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types

from dbautoml.errors import DataError
from dbautoml.manifest import MOST_CHARACTERS, NULL_TEXT, Column
from dbautoml.scoring import values
from dbautoml.scoring.model import Floats
from dbautoml.scoring.parsing import finite_or_nan, is_blank, parse_dates, parse_numbers
from dbautoml.scoring.values import match_columns

__all__ = [
    "ReadColumn",
    "Rows",
    "as_text",
    "is_blank",
    "is_filled",
    "match_columns",
    "names_of",
    "parse_dates",
    "parse_numbers",
    "plain",
    "read_column",
    "read_columns",
    "take_columns",
]

ReadColumn: TypeAlias = Floats | pa.Array
Rows: TypeAlias = pa.RecordBatch | pa.Table | pa.StructArray | pa.ChunkedArray

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_INTERVAL = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])


def read_columns(rows: Rows, columns: Sequence[Column]) -> list[ReadColumn]:
    """Finds each of the model's columns among the rows' by name, and reads it."""
    arrays = take_columns(rows, match_columns(columns, names_of(rows)))
    return [read_column(array, column) for array, column in zip(arrays, columns, strict=True)]


def names_of(rows: Rows) -> list[str]:
    return list((rows.schema if isinstance(rows, pa.RecordBatch | pa.Table) else rows.type).names)


def take_columns(rows: Rows, positions: Sequence[int]) -> list[pa.Array | pa.ChunkedArray]:
    """Some columns of the rows. Those of a NULL struct are NULL."""
    if isinstance(rows, pa.RecordBatch | pa.Table):
        return [rows.column(at) for at in positions]
    # Not `flatten`, which aborts the process where any field is a union.
    structs = plain(rows)
    fields = [structs.field(at) for at in positions]
    if not structs.null_count:
        return fields
    present = pa.array(np.arange(len(structs)), mask=np.asarray(structs.is_null()))
    return [plain(field).take(present) for field in fields]


def read_column(array: pa.Array | pa.ChunkedArray, column: Column) -> ReadColumn:
    """Doubles with NaN for a number or a date; strings for a category or a text.

    Outer spaces are no part of a category: char(n) and CSV files have them on some paths only.
    """
    array = plain(array)
    try:
        if column.kind == "category":
            text = pc.ascii_trim(as_text(array), " ")
            return text.fill_null(NULL_TEXT) if text.null_count else text
        if column.kind == "text":
            return pc.utf8_slice_codeunits(as_text(array), 0, MOST_CHARACTERS).fill_null("")
        if array.null_count == len(array):
            return np.full(len(array), np.nan)
        return _dates(array, column) if column.kind == "date" else _numbers(array, column)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
        message = f'The column "{column.name}" is of type {array.type}, not a {column.kind}'
        raise DataError(message) from error


def plain(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The same values in one chunk, with no dictionary, view or extension around them."""
    if isinstance(array, pa.ChunkedArray):
        if types.is_string(array.type) and array.nbytes >= 2**31:
            array = array.cast(pa.large_string())
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    kind = array.type
    if isinstance(kind, pa.DictionaryType):
        return plain(array.dictionary).take(array.indices)
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name == "arrow.uuid":
            return _spell_uuids(array.storage)
        is_boolean = kind.extension_name == "arrow.bool8"
        return array.storage.cast(pa.bool_()) if is_boolean else plain(array.storage)
    return array.cast(pa.large_string()) if types.is_string_view(kind) else array


def as_text(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Each value's one spelling, with NULLs kept: 7, 7.0 and 7.00 are all '7'."""
    array = plain(array)
    kind = array.type
    if _is_text(kind):
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), pa.string())
    if types.is_floating(kind) or types.is_decimal(kind):
        return _spell_numbers(array)
    if types.is_timestamp(kind):
        text = array.cast(pa.timestamp("us"), safe=False).cast(pa.string())
        text = pc.replace_substring_regex(text, r"( 00:00:00)?\.000000$", "")
        return pc.replace_substring(text, " ", "T")
    if types.is_time(kind):
        return pc.replace_substring_regex(array.cast(pa.string()), r"\.0+$", "")
    return array.cast(pa.string())


def is_filled(array: pa.Array | pa.ChunkedArray) -> NDArray[np.bool_]:
    """Where there is a label: 'NA' or 'None' may be a class, but empty text is missing."""
    filled = pc.not_equal(pc.utf8_trim_whitespace(as_text(array)), "").fill_null(False)
    return np.asarray(filled, dtype=np.bool_)


def _is_text(kind: pa.DataType) -> bool:
    return bool(types.is_string(kind) or types.is_large_string(kind))


def _numbers(array: pa.Array, column: Column) -> Floats:
    kind = array.type
    if types.is_integer(kind) or types.is_floating(kind):
        numbers = array.to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
    elif types.is_boolean(kind):
        numbers = array.cast(pa.float64()).to_numpy(zero_copy_only=False)
    elif _is_text(kind):
        numbers = parse_numbers(array, column.decimal_comma)
        numbers = _read_the_rest(numbers, array, column, values.read_number)
    elif types.is_decimal(kind):
        numbers = _decimals(array)
    elif types.is_time(kind) or types.is_duration(kind):
        numbers = _nulls_as_nan(_seconds(_ticks(array), kind.unit), array)
    elif types.is_interval(kind):
        numbers = _nulls_as_nan(_intervals(array), array)
    else:
        raise values.unreadable(array.drop_null()[0], column)
    if column.single_precision and not types.is_float32(kind):
        with np.errstate(over="ignore"):
            numbers = numbers.astype(np.float32).astype(np.float64)
    return finite_or_nan(numbers)


def _dates(array: pa.Array, column: Column) -> Floats:
    kind = array.type
    if not (types.is_date(kind) or types.is_timestamp(kind)):
        text = as_text(array)
        seconds = parse_dates(text, column.date_format)
        if column.date_format and np.isnan(seconds).sum() > text.null_count:
            seconds = np.where(np.isnan(seconds), parse_dates(text), seconds)
        return _read_the_rest(seconds, text, column, values.read_date)
    ticks = _ticks(array)
    if types.is_date32(kind):
        seconds = ticks.astype(np.float64) * values.DAY
    else:
        seconds = _seconds(ticks, "ms" if types.is_date64(kind) else kind.unit)
        # DuckDB's infinities are the ends of int64, which in nanoseconds lie within our years.
        seconds[(ticks >= 2**63 - 1) | (ticks <= 1 - 2**63)] = np.nan
    seconds[(seconds < values.FIRST_SECOND) | (seconds > values.LAST_SECOND)] = np.nan
    return _nulls_as_nan(seconds, array)


def _read_the_rest(
    parsed: Floats, text: pa.Array, column: Column, read: Callable[[object, Column], float]
) -> Floats:
    """Hands each distinct unparsed text to `read`, which knows the rare spellings or objects."""
    unparsed = np.isnan(parsed)
    if unparsed.sum() == text.null_count:
        return parsed
    rest = text.filter(unparsed).dictionary_encode(null_encoding="encode")
    numbers = np.array([read(value, column) for value in rest.dictionary.to_pylist()])
    completed = parsed.copy()
    completed[unparsed] = numbers[rest.indices.to_numpy()]
    return completed


def _raw(array: pa.Array, dtype: np.dtype[np.generic]) -> NDArray[np.generic]:
    """A fixed-width array's own memory, with anything at all under its NULLs."""
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def _ticks(array: pa.Array) -> NDArray[np.int64]:
    return _raw(array, np.dtype(f"i{array.type.byte_width}")).astype(np.int64, copy=False)


def _nulls_as_nan(numbers: Floats, array: pa.Array) -> Floats:
    return np.where(np.asarray(array.is_null()), np.nan, numbers) if array.null_count else numbers


def _seconds(ticks: NDArray[np.int64], unit: str) -> Floats:
    # Postgres keeps microseconds, so finer digits would set the engines apart.
    return ticks // 1000 / 1e6 if unit == "ns" else ticks / _PER_SECOND[unit]


def _intervals(array: pa.Array) -> Floats:
    parts = _raw(array, _INTERVAL).view(np.recarray)
    years = np.trunc(parts.months / 12)
    calendar = years * values.YEAR + (parts.months - 12 * years) * values.MONTH
    seconds: Floats = calendar + parts.days * float(values.DAY) + _seconds(parts.nanoseconds, "ns")
    return seconds


def _decimals(array: pa.Array) -> Floats:
    """The nearest doubles. Arrow's own cast can be one unit off, which may cross a threshold."""
    if types.is_decimal128(array.type) and 0 <= array.type.scale <= 22:
        low, high = _raw(array, np.dtype((np.int64, 2))).astype(np.int64, copy=False).T
        digits = _nulls_as_nan(np.where(high == low >> 63, low, np.inf), array)
        if not (np.abs(digits) >= 2**53).any():
            exact: Floats = digits / float(10**array.type.scale)
            return exact
    return np.asarray(array.cast(pa.string()).cast(pa.float64()), dtype=np.float64)


def _spell_numbers(array: pa.Array) -> pa.Array:
    text = array.cast(pa.string())
    unusual = pc.match_substring_regex(text, "[a-zA-Z]|^-0$").fill_null(False)
    if types.is_decimal(array.type) and array.type.scale > 0:
        text = pc.if_else(unusual, text, pc.utf8_rtrim(pc.utf8_rtrim(text, "0"), "."))
    if not unusual.true_count:
        return text
    rest = text.filter(unusual).dictionary_encode()
    spelled = pa.array(map(values.spell_number, rest.dictionary.to_pylist()), pa.string())
    return pc.replace_with_mask(text, unusual, spelled.take(rest.indices))


def _spell_uuids(storage: pa.Array) -> pa.Array:
    digits = np.frombuffer(_raw(storage, np.dtype("V16")).tobytes().hex().encode(), np.uint8)
    letters = np.insert(digits.reshape(-1, 32), [8, 12, 16, 20], ord("-"), axis=1)
    buffers = [None, pa.py_buffer(letters.tobytes())]
    text = pa.Array.from_buffers(pa.binary(36), len(storage), buffers).cast(pa.string())
    return pc.if_else(storage.is_valid(), text, None)
