"""Sorts any number of scores exactly, in bounded memory, by way of a temporary file."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Self

import numpy as np

from dbautoml.scoring.model import Floats

_RUN_ROWS = 2**18
# One score in this many of each sorted run stays in memory, to find the others by.
_FENCE_SPACING = 2**9
_ROW_BYTES = 3 * 8


@dataclass(frozen=True, eq=False)
class Block:
    """Distinct scores, highest first, with the weight of each kind of row at them."""

    scores: Floats
    negative: Floats
    positive: Floats
    # The weight at all the scores of earlier blocks.
    negative_before: float
    positive_before: float

    def cumulative(self) -> tuple[Floats, Floats]:
        """The negative and the positive weight at or above each score."""
        return (
            self.negative_before + np.cumsum(self.negative),
            self.positive_before + np.cumsum(self.positive),
        )


@dataclass(frozen=True, eq=False)
class _Run:
    first: int
    rows: int
    fences: Floats


class Ranking:
    def __init__(self, poll: Callable[[], None] = lambda: None, run_rows: int = _RUN_ROWS) -> None:
        self.negative = self.positive = 0.0
        self._poll, self._run_rows = poll, run_rows
        self._waiting: list[Floats] = []
        self._waiting_rows = 0
        self._runs: list[_Run] = []
        self._file: IO[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._file:
            self._file.close()

    def add(self, scores: Floats, negative: Floats, positive: Floats) -> None:
        self.negative += float(negative.sum())
        self.positive += float(positive.sum())
        # Negated, so that ascending order puts the highest first.
        self._waiting.append(np.column_stack([-scores, negative, positive]))
        self._waiting_rows += len(scores)
        if self._waiting_rows >= self._run_rows:
            self._spill()

    def blocks(self) -> Iterator[Block]:
        negative = positive = 0.0
        for rows in self._sorted():
            if len(rows):
                self._poll()
                yield Block(-rows[:, 0], rows[:, 1], rows[:, 2], negative, positive)
                negative += rows[:, 1].sum()
                positive += rows[:, 2].sum()

    def _sorted(self) -> Iterator[Floats]:
        if not self._runs:
            yield _merged(self._waiting)
            return
        self._spill()
        step = max(1, self._run_rows // _FENCE_SPACING)
        edges = np.sort(np.concatenate([run.fences for run in self._runs]))[step::step]
        for low, high in zip([-np.inf, *edges], [*edges, np.inf], strict=True):
            yield _merged([self._between(run, low, high) for run in self._runs])

    def _spill(self) -> None:
        rows, self._waiting, self._waiting_rows = _merged(self._waiting), [], 0
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 - closed on exit
        first = self._file.seek(0, 2) // _ROW_BYTES
        self._file.write(rows.tobytes())
        self._runs.append(_Run(first, len(rows), rows[::_FENCE_SPACING, 0].copy()))

    def _between(self, run: _Run, low: float, high: float) -> Floats:
        assert self._file is not None
        after, before = np.searchsorted(run.fences, [low, high]) * _FENCE_SPACING
        start, stop = max(after - _FENCE_SPACING, 0), min(before, run.rows)
        self._file.seek((run.first + start) * _ROW_BYTES)
        rows = np.frombuffer(self._file.read((stop - start) * _ROW_BYTES)).reshape(-1, 3)
        return rows[slice(*np.searchsorted(rows[:, 0], [low, high]))]


def _merged(parts: list[Floats]) -> Floats:
    """One row for each distinct key, ascending, with the sums of its weights."""
    rows = np.concatenate([np.empty((0, 3)), *parts])
    rows = rows.take(np.argsort(np.ascontiguousarray(rows[:, 0])), axis=0)
    firsts = np.flatnonzero(np.diff(rows[:, 0], prepend=-np.inf))
    if len(firsts) == len(rows):
        return rows
    merged: Floats = np.add.reduceat(rows, firsts)
    merged[:, 0] = rows[firsts, 0]
    return merged
