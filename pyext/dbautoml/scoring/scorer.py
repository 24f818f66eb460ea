"""Scores rows with the compiled kernels. Nothing here imports pyarrow until a batch arrives."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from dbautoml.manifest import Column
from dbautoml.scoring import values
from dbautoml.scoring.blob import read_blob, wire
from dbautoml.scoring.cost import estimate_us
from dbautoml.scoring.model import Model, TextCode, Value
from dbautoml.scoring.native.kernels.inputs import SOURCE_WORDS
from dbautoml.scoring.native.kernels.tiles import SLOT, TILE
from dbautoml.scoring.native.plan import Plan, plan
from dbautoml.scoring.native.program import Workspace
from dbautoml.scoring.predictions import Predictions, decide
from dbautoml.scoring.structure import bodies, encoded_readers, simplified
from dbautoml.scoring.text.encoding import Poll
from dbautoml.scoring.text.readings import Readings

if TYPE_CHECKING:
    from dbautoml.scoring.columns import ReadColumn, Rows
    from dbautoml.scoring.native.sources import ArrowSources

_Reader = Callable[[object, Column], float]
# How to read each root from a row, and the row's name for each text column.
_Matched = tuple[list[tuple[str, Column, _Reader]], dict[int, str]]
_BYTES_PER_LEVEL = 150
# A batch that takes less than this many microseconds is not worth waking another thread for.
_WORTH_SHARING = 1_500


class Scorer:
    """A model made ready to score. Any number of threads may share one."""

    def __init__(self, blob: bytes) -> None:
        model = simplified(read_blob(blob))
        self.manifest = model.manifest
        self._blob = blob
        self._plan = plan(model)
        self._outputs = len(self.manifest.classes) or 1
        self._microseconds = sum(map(estimate_us, bodies(model)))
        readings = self._plan.readings
        filled = [*self._plan.roots, *readings]
        self._slots = np.array([number * SLOT for number in filled], np.intp)
        self._readings = Readings(model.readers, readings.values()) if readings else None
        self._idle: list[_Seat] = []
        self._row_readers: tuple[list[str] | None, _Matched] = (None, ([], {}))
        levels = sum(len(f.levels) for f in model.features if isinstance(f, TextCode))
        own = len(wire.sections(blob)[0])
        self.nbytes = own + self._plan.program.nbytes + levels * _BYTES_PER_LEVEL
        self.nbytes += self._readings.nbytes if self._readings else 0
        # An encoder is held in the blob, and again by onnxruntime. It takes milliseconds a row.
        self.has_encoder = bool(encoded_readers(model))
        self.encoder_bytes = 2 * (len(blob) - own)

    @cached_property
    def model(self) -> Model:
        return read_blob(self._blob)

    def score(self, rows: "Rows", poll: Poll | None = None, threads: int = 1) -> Predictions:
        """Scores a batch, table or array of structs, whose columns are matched by name.

        Only an encoder is slow enough to call `poll`.
        """
        return self._score(self._sources.find(rows), len(rows), poll, threads)

    def score_columns(
        self, columns: Sequence["ReadColumn"], rows: int | None = None, poll: Poll | None = None
    ) -> Predictions:
        """Scores the manifest's columns as `read_column` gives them. With none, pass `rows`."""
        arrays = [np.ascontiguousarray(c) if isinstance(c, np.ndarray) else c for c in columns]
        return self._score(arrays, len(columns[0]) if rows is None else rows, poll)

    def score_row(self, row: Mapping[str, object]) -> Predictions:
        """Scores one row of Python or JSON values, exactly as it would be in a batch."""
        names, (readers, text_names) = self._row_readers
        if list(row) != names:
            readers, text_names = self._match(list(row))
        roots = [read(row[name], column) for name, column, read in readers]
        if self._readings:
            columns = self.manifest.columns
            texts = {at: [values.read_text(row[n], columns[at])] for at, n in text_names.items()}
            roots += self._readings(texts)[:, 0].tolist()
        seat = self._take_seat()
        seat.features[self._slots] = roots
        seat.header[0] = seat.result_address
        seat.workspace.run(0, 1, self._plan.after_roots)
        result = seat.result.copy()
        self._idle.append(seat)
        return decide(result, self.manifest)

    def _score(
        self, arrays: Sequence["ReadColumn"], rows: int, poll: Poll | None, threads: int = 1
    ) -> Predictions:
        result = np.empty((rows, self._outputs))
        if rows:
            header = [result.ctypes.data, *self._sources.describe(arrays, rows)]
            if self._readings:
                texts = {at: cast(Any, arrays[at]).to_pylist() for at in self._readings.columns}
                readings = self._readings(texts, poll)
                header += self._sources.describe_readings(readings)
            if threads > 1 and rows * self._microseconds > _WORTH_SHARING:
                from dbautoml.scoring.teamwork import share

                share(partial(self._run, header, rows, TILE), range(0, rows, TILE), threads)
            else:
                self._run(header, rows, rows, iter([0]))
        return decide(result, self.manifest)

    def _run(self, header: list[int], rows: int, size: int, starts: Iterator[int]) -> None:
        seat = self._take_seat()
        seat.header[:] = header
        for start in starts:
            seat.workspace.run(start, min(size, rows - start))
        self._idle.append(seat)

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

    def _match(self, names: list[str]) -> _Matched:
        columns = self.manifest.columns
        positions = values.match_columns(columns, names)
        readers = [(names[positions[at]], columns[at], read) for at, read in self._root_readers]
        text_columns = self._readings.columns if self._readings else ()
        matched = readers, {at: names[positions[at]] for at in text_columns}
        self._row_readers = names, matched
        return matched


class _Seat:
    """One call's workspace, with views of the parts that Python fills."""

    def __init__(self, plan: Plan, columns: int, outputs: int) -> None:
        sources = columns + len(plan.readings)
        slots = max([-1, *plan.roots, *plan.readings]) + 1
        self.workspace = Workspace(plan.program)
        self.header = self.workspace.view(plan.header, 1 + sources * SOURCE_WORDS)
        self.features = self.workspace.view(plan.features, slots * SLOT)
        self.result = np.empty((1, outputs))
        self.result_address = self.result.ctypes.data


def _reader(root: Value | TextCode, column: Column) -> _Reader:
    if isinstance(root, Value):
        return values.read_date if column.kind == "date" else values.read_number
    codes = {level: code for code, level in enumerate(root.levels)}

    def read_code(value: object, column: Column) -> float:
        text = value.strip(" ") if type(value) is str else values.read_category(value, column)
        return codes.get(text, len(codes))

    return read_code
