"""The layout: a model's structure as JSON, with a reference in place of each stored array."""

import json
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from dbautoml.scoring.blob.graph import Graph, Tensor
from dbautoml.scoring.model import Model


class Layout:
    """Notes where each part of a model goes as the graph is written."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        # The features in each matrix that bodies read, by the matrix's name.
        self.matrices: dict[str, list[int]] = {}
        self._places: dict[tuple[int, str | None], dict[str, Any]] = {}

    def note(self, part: object, field: str | None, **place: Any) -> None:
        """Records where a field lies; or, with no field, the whole part."""
        self._places[id(part), field] = place

    def stored(self, part: object, field: str) -> Tensor:
        """A field's array as a constant of the graph."""
        tensor = self.graph.constant(np.asarray(getattr(part, field), dtype=np.float64))
        self.note(part, field, tensor=tensor.name)
        return tensor

    def single(self, part: object, field: str) -> Tensor:
        """The same for an array in single precision."""
        tensor = self.graph.constant(getattr(part, field))
        self.note(part, field, tensor=tensor.name)
        return tensor

    def shared(self, part: object, field: str) -> Tensor:
        """The same for an encoder's array, which other models may have too."""
        tensor = self.graph.shared(getattr(part, field))
        self.note(part, field, tensor=tensor.name)
        return tensor

    def positions(self, part: Any, matrix: Tensor) -> np.ndarray[Any, np.dtype[np.int64]]:
        """Where the part's features are in the matrix."""
        numbers = self.matrices[matrix.name]
        positions = np.zeros(numbers[-1] + 1, np.int64)
        positions[numbers] = range(len(numbers))
        return np.asarray(positions.take(part.feature))

    def stored_positions(self, part: object, matrix: Tensor) -> Tensor:
        tensor = self.graph.constant(self.positions(part, matrix))
        self.note(part, "feature", tensor=tensor.name, matrix=matrix.name)
        return tensor

    def to_json(self, model: Model) -> str:
        layout = {"matrices": self.matrices, "model": self._entry(model)}
        return json.dumps(layout, separators=(",", ":"))

    def _entry(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return [self._entry(item) for item in value]
        if isinstance(value, np.ndarray):
            # The graph had no use for it: it is empty, or all zeros.
            return {"array": value.tolist(), "dtype": value.dtype.kind}
        if not is_dataclass(value):
            return value.item() if isinstance(value, np.generic) else value
        entry = self._places.get((id(value), None)) or {
            name: self._places.get((id(value), name)) or self._entry(getattr(value, name))
            for name in (field.name for field in fields(value))
            if name != "manifest"
        }
        return {"type": type(value).__name__} | entry
