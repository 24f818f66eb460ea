"""Reads what really happened from a source's rows, in a model's terms."""

from collections.abc import Sequence
from decimal import InvalidOperation

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dbautoml.errors import DataError, LimitExceeded, nearest
from dbautoml.manifest import Column, Manifest
from dbautoml.scoring.columns import as_text, read_column
from dbautoml.scoring.label_sets import LabelSets
from dbautoml.scoring.model import Floats
from dbautoml.scoring.values import spell_number

_MOST_NEW_CLASSES = 1_000


def is_labelled(actual: NDArray[np.number]) -> NDArray[np.bool_]:
    return np.asarray(~np.isnan(actual if actual.ndim == 1 else actual[:, 0]))


def has_class(actual: NDArray[np.number], position: int) -> NDArray[np.bool_]:
    return np.asarray(actual == position if actual.ndim == 1 else actual[:, position] == 1)


class Labels:
    """A multiclass model may meet classes that it does not know. They follow its own."""

    def __init__(self, manifest: Manifest) -> None:
        self.classes: list[str] = []
        self._manifest = manifest
        self._positions: dict[str | None, int] = {}
        for label in manifest.classes:
            self._add(label)

    @property
    def new_classes(self) -> list[str]:
        return self.classes[len(self._manifest.classes) :]

    def read(self, array: pa.Array) -> Floats:
        """Numbers, positions in `classes`, or a 0/1 for each; NaN where a row has no label."""
        if self._manifest.task == "multilabel":
            sets = LabelSets.read(self._manifest.target, array)
            places = {label: self._position(label) for label in sorted(sets.labels)}
            return sets.matrix(places, len(self.classes))
        if not self._manifest.classes:
            return np.asarray(read_column(array, Column(self._manifest.target, "number")))
        encoded = as_text(array).dictionary_encode(null_encoding="encode")
        positions = np.array(self.positions(encoded.dictionary.to_pylist()), np.float64)
        return positions.take(np.asarray(encoded.indices))

    def positions(self, labels: Sequence[str | None]) -> list[float]:
        return [np.nan if self._key(label) is None else self._position(label) for label in labels]

    def _position(self, label: str | None) -> int:
        if self._key(label) not in self._positions:
            self._refuse_if_foreign(str(label))
            self._add(str(label))
        return self._positions[self._key(label)]

    def _add(self, label: str) -> None:
        self._positions[self._key(label)] = len(self.classes)
        self.classes.append(label)

    def _refuse_if_foreign(self, label: str) -> None:
        target, known = self._manifest.target, self._manifest.classes
        if self._manifest.task == "binary":
            message = (
                f"\"{target}\" holds '{label}', and the model knows '{known[0]}' and '{known[1]}'"
            )
            raise DataError(message, nearest(label, known))
        if len(self.new_classes) >= _MOST_NEW_CLASSES:
            raise LimitExceeded(
                f'"{target}" holds over {_MOST_NEW_CLASSES:,} classes that the model does not know'
            )

    def _key(self, label: str | None) -> str | None:
        """A number is one class however its type spells it: 1, 1.0 or 1.00."""
        if self._manifest.task == "multilabel":
            return label
        if label is None or not label.strip():
            return None
        if self._manifest.target_kind not in ("integer", "float"):
            return label
        try:
            return spell_number(label)
        except InvalidOperation:
            return label
