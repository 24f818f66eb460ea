"""Reads a column of sets of labels, which the engines send as JSON arrays."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dbautoml.errors import DataError
from dbautoml.scoring.columns import as_text
from dbautoml.scoring.values import spell


@dataclass(frozen=True, eq=False)
class LabelSets:
    """Order and repeats within a list do not count, nor do its NULLs."""

    distinct: Sequence[frozenset[str] | None]  # None for NULL, which is not the empty set
    codes: NDArray[np.intp]  # each row's position in `distinct`

    @classmethod
    def read(cls, name: str, array: pa.Array | pa.ChunkedArray) -> "LabelSets":
        encoded = as_text(array).dictionary_encode(null_encoding="encode")
        distinct = [_parse(name, text) for text in encoded.dictionary.to_pylist()]
        return cls(distinct, np.asarray(encoded.indices, np.intp))

    def take(self, rows: NDArray[np.intp]) -> "LabelSets":
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return LabelSets([self.distinct[at] for at in used], codes)

    @property
    def present(self) -> NDArray[np.bool_]:
        return np.array([each is not None for each in self.distinct], np.bool_)[self.codes]

    @property
    def labels(self) -> set[str]:
        return set().union(*filter(None, self.distinct))

    def matrix(self, positions: Mapping[str, int], width: int) -> NDArray[np.float64]:
        """A 1 or a 0 for each row and label; NaN in the rows that are NULL."""
        table = np.zeros((len(self.distinct), width))
        for row, labels in zip(table, self.distinct, strict=True):
            if labels is None:
                row[:] = np.nan
            else:
                row[[positions[label] for label in labels]] = 1
        return table[self.codes]


def _parse(name: str, text: str | None) -> frozenset[str] | None:
    try:
        items = json.loads(text or "null")
    except (ValueError, RecursionError):
        items = text
    if items is None:
        return None
    if not isinstance(items, list) or any(isinstance(item, list | dict) for item in items):
        raise DataError(
            f'The target "{name}" holds {str(text)[:60]!r} where a list of labels is needed',
            "A multilabel target is a list or an array of text or numbers, or JSON of one.",
        )
    return frozenset(filter(None, map(spell, items)))
