"""Describes Arrow columns to the kernels, which read the common types in place."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dbautoml.manifest import Column
from dbautoml.scoring.columns import ReadColumn, Rows, names_of, read_column, take_columns
from dbautoml.scoring.model import Floats
from dbautoml.scoring.native.kernels.inputs import SOURCE_WORDS, Format
from dbautoml.scoring.values import match_columns, read_date, read_number

_FORMATS = {pa.type_for_alias(each.name).id: int(each) for each in Format}
_TEXT = {kind: each for kind, each in _FORMATS.items() if each >= Format.string}
_NUMBERS = {kind: each for kind, each in _FORMATS.items() if kind not in _TEXT}
_READ_IN_PLACE = {"category": _TEXT, "number": _NUMBERS, "date": {}, "text": {}}
# A filter leaves DuckDB's batches about this small, and parsing a column has a large fixed cost.
_FEW_ROWS = 48


class ArrowSources:
    """Finds a model's columns in batches, and remembers where they were."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._last: tuple[list[str] | None, list[int]] = (None, [])

    def find(self, rows: Rows) -> list[ReadColumn]:
        """The model's columns, each in a form that `describe` takes."""
        names = names_of(rows)
        last_names, positions = self._last
        if names != last_names:
            positions = match_columns(self._columns, names)
            self._last = names, positions
        found = []
        for array, column in zip(take_columns(rows, positions), self._columns, strict=True):
            if isinstance(array, pa.ChunkedArray) and array.num_chunks == 1:
                array = array.chunk(0)
            is_plain = isinstance(array, pa.Array) and array.type.id in _READ_IN_PLACE[column.kind]
            found.append(array if is_plain else _read(array, column))
        return found

    def describe(self, arrays: Sequence[ReadColumn], rows: int) -> list[int]:
        """The words that the kernels read the columns by. The arrays must outlive their use."""
        words: list[int] = []
        for array, column in zip(arrays, self._columns, strict=True):
            words += _describe(array, column, rows)
        return words

    @staticmethod
    def describe_readings(readings: Floats) -> list[int]:
        return [word for numbers in readings for word in _describe_numbers(numbers)]


def _read(array: pa.Array | pa.ChunkedArray, column: Column) -> ReadColumn:
    if len(array) > _FEW_ROWS or array.type.id not in _TEXT or column.kind in ("category", "text"):
        return read_column(array, column)
    read = read_date if column.kind == "date" else read_number
    return np.array([read(text, column) for text in array.to_pylist()], np.float64)


def _describe_numbers(numbers: Floats) -> tuple[int, ...]:
    return Format.double, 0, len(numbers), 0, numbers.ctypes.data, 0


def _describe(array: ReadColumn, column: Column, rows: int) -> tuple[int, ...]:
    if len(array) != rows:
        raise ValueError(f'The column "{column.name}" has {len(array)} rows, not {rows}')
    if column.kind == "text":  # Only its readers' outputs reach the kernels.
        return (0,) * SOURCE_WORDS
    if not isinstance(array, pa.Array):
        if column.kind == "category" or array.dtype != "float64" or not array.flags.c_contiguous:
            raise TypeError(f'The column "{column.name}" has not been read')
        return _describe_numbers(array)
    kind = _READ_IN_PLACE[column.kind][array.type.id]
    buffers = array.buffers()
    validity = buffers[0].address if array.null_count else 0
    text = buffers[2].address if len(buffers) > 2 and buffers[2] is not None else 0
    return kind, array.offset, rows, validity, buffers[1].address, text
