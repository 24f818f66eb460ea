"""Scores rows with the compiled kernels. Nothing here imports pyarrow until a batch arrives."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dbautoml.manifest import Column
from dbautoml.scoring import values
from dbautoml.scoring.blob import read_blob
from dbautoml.scoring.model import Model, TextCode, Value
from dbautoml.scoring.native.kernels.inputs import SOURCE_WORDS
from dbautoml.scoring.native.kernels.tiles import SLOT
from dbautoml.scoring.native.plan import Plan, plan
from dbautoml.scoring.native.program import Workspace
from dbautoml.scoring.predictions import Predictions, decide

if TYPE_CHECKING:
    from dbautoml.scoring.columns import ReadColumn, Rows
    from dbautoml.scoring.native.sources import ArrowSources

_Reader = Callable[[object, Column], float]
_BYTES_PER_LEVEL = 150


class Scorer:
    """A model made ready to score. Any number of threads may share one."""

    def __init__(self, blob: bytes) -> None:
        model = read_blob(blob)
        self.manifest = model.manifest
        self._blob = blob
        self._plan = plan(model)
        self._outputs = len(self.manifest.classes) or 1
        self._slots = np.array([number * SLOT for number in self._plan.roots], np.intp)
        self._idle: list[_Seat] = []
        self._row_readers: tuple[list[str] | None, list[tuple[str, Column, _Reader]]] = (None, [])
        levels = sum(len(f.levels) for f in model.features if isinstance(f, TextCode))
        self.nbytes = len(blob) + self._plan.program.nbytes + levels * _BYTES_PER_LEVEL

    @cached_property
    def model(self) -> Model:
        return read_blob(self._blob)

    def score(self, rows: "Rows") -> Predictions:
        """Scores a batch, table or array of structs, whose columns are matched by name."""
        return self._score(self._sources.find(rows), len(rows))

    def score_columns(
        self, columns: Sequence["ReadColumn"], rows: int | None = None
    ) -> Predictions:
        """Scores the manifest's columns as `read_column` gives them. With none, pass `rows`."""
        arrays = [np.ascontiguousarray(c) if isinstance(c, np.ndarray) else c for c in columns]
        return self._score(arrays, len(columns[0]) if rows is None else rows)

    def score_row(self, row: Mapping[str, object]) -> Predictions:
        """Scores one row of Python or JSON values, exactly as it would be in a batch."""
        names, readers = self._row_readers
        if list(row) != names:
            readers = self._match(list(row))
        roots = [read(row[name], column) for name, column, read in readers]
        seat = self._take_seat()
        seat.features[self._slots] = roots
        seat.header[0] = seat.result_address
        seat.workspace.run(1, self._plan.after_roots)
        result = seat.result.copy()
        self._idle.append(seat)
        return decide(result, self.manifest)

    def _score(self, arrays: Sequence["ReadColumn"], rows: int) -> Predictions:
        result = np.empty((rows, self._outputs))
        if rows:
            header = [result.ctypes.data, *self._sources.describe(arrays, rows)]
            seat = self._take_seat()
            seat.header[:] = header
            seat.workspace.run(rows)
            self._idle.append(seat)
        return decide(result, self.manifest)

    def _take_seat(self) -> "_Seat":
        try:
            return self._idle.pop()
        except IndexError:
            return _Seat(self._plan, len(self.manifest.columns), self._outputs)

    @cached_property
    def _sources(self) -> "ArrowSources":
        from dbautoml.scoring.native.sources import ArrowSources

        return ArrowSources(self.manifest.columns)

    @cached_property
    def _root_readers(self) -> list[tuple[int, _Reader]]:
        columns = self.manifest.columns
        return [(r.column, _reader(r, columns[r.column])) for r in self._plan.roots.values()]

    def _match(self, names: list[str]) -> list[tuple[str, Column, _Reader]]:
        columns = self.manifest.columns
        positions = values.match_columns(columns, names)
        readers = [(names[positions[at]], columns[at], read) for at, read in self._root_readers]
        self._row_readers = names, readers
        return readers


class _Seat:
    """One call's workspace, with views of the parts that Python fills."""

    def __init__(self, plan: Plan, columns: int, outputs: int) -> None:
        self.workspace = Workspace(plan.program)
        self.header = self.workspace.view(plan.header, 1 + columns * SOURCE_WORDS)
        self.features = self.workspace.view(plan.features, (max(plan.roots, default=-1) + 1) * SLOT)
        self.result = np.empty((1, outputs))
        self.result_address = self.result.ctypes.data


def _reader(root: Value | TextCode, column: Column) -> _Reader:
    if isinstance(root, Value):
        return values.read_date if column.kind == "date" else values.read_number
    codes = {level: code for code, level in enumerate(root.levels)}

    def read_code(value: object, column: Column) -> float:
        text = value.rstrip(" ") if type(value) is str else values.read_category(value, column)
        return codes.get(text, len(codes))

    return read_code
