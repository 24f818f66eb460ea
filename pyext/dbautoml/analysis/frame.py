"""Rows as one matrix, so that mixing the values of two rows is one array operation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dbautoml.manifest import NULL_TEXT, Column
from dbautoml.scoring import values
from dbautoml.scoring.columns import ReadColumn, Rows, read_columns
from dbautoml.scoring.model import Floats
from dbautoml.scoring.predictions import Predictions
from dbautoml.scoring.scorer import Scorer

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_READERS = {"number": values.read_number, "date": values.read_date}
_STRING_READERS = {"category": values.read_category, "text": values.read_text}
_SPELLED_CHARACTERS = 200


@dataclass(frozen=True, eq=False)
class Frame:
    columns: Sequence[Column]
    # (columns, rows). A category's cell is a position in its column's levels.
    cells: Floats
    levels: Mapping[int, pa.Array]
    # The number columns that stand for booleans.
    flags: frozenset[int] = frozenset()

    def __len__(self) -> int:
        return int(self.cells.shape[1])

    @classmethod
    def read(cls, rows: Rows, columns: Sequence[Column]) -> "Frame":
        return cls._encode(columns, read_columns(rows, columns), len(rows))

    @classmethod
    def read_row(cls, row: Mapping[str, Any], columns: Sequence[Column]) -> "Frame":
        cells, levels, given = np.zeros((len(columns), 1)), {}, list(row.values())
        positions = values.match_columns(columns, list(row))
        for at, (column, position) in enumerate(zip(columns, positions, strict=True)):
            if column.kind in _STRING_READERS:
                text = _STRING_READERS[column.kind](given[position], column)
                levels[at] = pa.array([text], pa.large_string())
            else:
                cells[at] = _READERS[column.kind](given[position], column)
        return cls(columns, cells, levels)

    @classmethod
    def _encode(cls, columns: Sequence[Column], read: Sequence[ReadColumn], rows: int) -> "Frame":
        cells, levels = np.empty((len(columns), rows)), {}
        for at, column in enumerate(read):
            if isinstance(column, pa.Array):
                encoded = column.dictionary_encode()
                cells[at], levels[at] = encoded.indices, encoded.dictionary.cast(pa.large_string())
            else:
                cells[at] = column
        return cls(columns, cells, levels)

    def followed_by(self, other: "Frame") -> "Frame":
        joined = [
            pa.concat_arrays([own, their]) if at in self.levels else np.concatenate([own, their])
            for at, (own, their) in enumerate(zip(self._decode(), other._decode(), strict=True))
        ]
        both = self._encode(self.columns, joined, len(self) + len(other))
        return replace(both, flags=self.flags)

    def with_cells(self, cells: Floats) -> "Frame":
        return Frame(self.columns, cells, self.levels, self.flags)

    def take(self, rows: NDArray[np.intp] | slice) -> "Frame":
        return self.with_cells(self.cells[:, rows])

    def with_texts(self, row: int, column: int, texts: Sequence[str]) -> "Frame":
        """Copies of one row, each with another value in a text column."""
        cells = np.repeat(self.cells[:, row : row + 1], len(texts), axis=1)
        cells[column] = np.arange(len(texts))
        levels = {**self.levels, column: pa.array(texts, pa.large_string())}
        return replace(self, cells=cells, levels=levels)

    def text(self, column: int, cell: float) -> str:
        return str(self.levels[column][int(cell)].as_py())

    def score(self, scorer: Scorer, poll: Callable[[], None] | None = None) -> Predictions:
        return scorer.score_columns(self._decode(), len(self), poll)

    def _decode(self) -> list[ReadColumn]:
        return [
            self.levels[at].take(pa.array(cells.astype(np.int32))) if at in self.levels else cells
            for at, cells in enumerate(self.cells)
        ]

    def spell(self, column: int, cell: float) -> str | None:
        """A cell of a column as text; None for NULL."""
        if self.columns[column].kind == "text":
            text = self.text(column, cell)
            return text[:_SPELLED_CHARACTERS] + "…" * (len(text) > _SPELLED_CHARACTERS) or None
        if column in self.levels:
            text = self.text(column, cell)
            return None if text == NULL_TEXT else text
        if np.isnan(cell):
            return None
        if column in self.flags and cell in (0, 1):
            return values.spell(bool(cell))
        if self.columns[column].kind == "date":
            return values.spell(_EPOCH + timedelta(seconds=cell))
        number = np.float32(cell) if self.columns[column].single_precision else float(cell)
        return values.spell_number(str(number))
