"""Makes features from columns: codes, flags, counts, target encodings and date parts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from dbautoml.scoring.columns import ReadColumn
from dbautoml.scoring.features import evaluate_feature
from dbautoml.scoring.model import (
    Arithmetic,
    DatePart,
    Feature,
    Floats,
    Lookup,
    MemberOutput,
    NumberCode,
    Pair,
    ReaderOutput,
    SignedLog,
    TextCode,
    Value,
)
from dbautoml.scoring.structure import reader_columns
from dbautoml.training.data.bins import COARSE_EDGES, FINE_EDGES, find_edges, to_bins
from dbautoml.training.data.dataset import Dataset, Role, Signal
from dbautoml.training.data.encodings import TargetEncoding, response_count, responses
from dbautoml.training.data.readers import FittedReader

# Rarer levels than the commonest so many share the code for unseen ones.
MOST_LEVELS = 50_000
MOST_FLAGS = 12
_ROWS_FOR_FINE_BINS = 5_000
_MOST_DATES_TO_SUBTRACT = 5
_DATE_PARTS: tuple[Literal["month", "day", "weekday", "day_of_year", "second_of_day"], ...] = (
    "month", "day", "weekday", "day_of_year", "second_of_day",
)  # fmt: skip


class SignalMaker:
    """Adds features to a dataset. Those it already has keep their numbers."""

    def __init__(self, dataset: Dataset, columns: Sequence[ReadColumn] = ()) -> None:
        self._base = dataset
        self._columns = columns
        self._rows = len(dataset)
        self._features = list(dataset.features)
        self._signals = list(dataset.signals)
        self._values = {signal.feature: signal.values for signal in dataset.signals}
        self._constructing = bool(dataset.features)
        self._codes: dict[int, tuple[int, int]] = {}

    def finish(self) -> Dataset:
        return replace(self._base, features=tuple(self._features), signals=tuple(self._signals))

    def add_columns(self) -> None:
        kinds = [column.kind for column in self._base.columns]
        for at in (at for at, kind in enumerate(kinds) if kind == "number"):
            self._add_number(self._add(Value(at)), frozenset([at]))
        self._add_dates([at for at, kind in enumerate(kinds) if kind == "date"])
        # Last, because encodings of a numeric target are measured against the numbers' trend.
        for at in (at for at, kind in enumerate(kinds) if kind == "category"):
            self._add_category(at)

    def add_arithmetic(self, feature: Arithmetic, columns: frozenset[int]) -> None:
        self._add_number(self._add(feature), columns)

    def add_combination(self, signals: Sequence[Signal]) -> None:
        """Treats codes or whole numbers, taken together, as one category."""
        code, size = self._code_of(signals[0])
        for signal in signals[1:]:
            right, stride = self._code_of(signal)
            code, size = self._add_number_code(self._add(Pair(code, right, stride)))
        columns = frozenset().union(*(signal.columns for signal in signals))
        if len(signals) > 1 or signals[0].role != "code":
            self._add_count(code, size, columns)
        last_only = self._base.target.task == "regression"
        self._add_targets(code, size, columns, [1] if last_only else None)

    def add_member_output(self, feature: MemberOutput, values: Floats) -> None:
        self._features.append(feature)
        self._offer(self._signal(len(self._features) - 1, "stack", frozenset(), values))

    def add_reader(self, fitted: FittedReader) -> None:
        """Its scores come first, one for each of the target's outputs, and then any words."""
        number, columns = len(self._base.readers), frozenset(reader_columns(fitted.reader))
        self._base = replace(self._base, readers=(*self._base.readers, fitted))
        for output, values in enumerate(np.ascontiguousarray(fitted.outputs.T)):
            self._features.append(ReaderOutput(number, output))
            if fitted.is_shared:
                role: Role = "text" if output < self._base.target.width else "word"
                signal = self._signal(len(self._features) - 1, role, columns, values)
                self._offer(replace(signal, constructed=False))

    def _add(self, feature: Feature) -> int:
        number = len(self._features)
        self._features.append(feature)
        self._values[number] = evaluate_feature(feature, self._columns, self._values)
        return number

    def _signal(
        self, feature: int, role: Role, columns: frozenset[int], values: Floats, levels: int = 0
    ) -> Signal:
        fine = role == "number" and self._rows >= _ROWS_FOR_FINE_BINS
        edges = find_edges(values[: self._rows], FINE_EDGES if fine else COARSE_EDGES)
        bins = to_bins(values, edges)
        return Signal(feature, role, columns, values, edges, bins, levels, self._constructing)

    def _offer(self, signal: Signal) -> None:
        if np.ptp(signal.bins[: self._rows]):
            self._signals.append(signal)

    def _add_number(self, feature: int, columns: frozenset[int]) -> None:
        signal = self._signal(feature, "number", columns, self._values[feature])
        low, quartile, median, high = np.abs(signal.summary.quantiles[[0, 8, 16, 32]])
        is_skewed = max(low, high) > 8 * median and len(signal.edges) > 8
        if is_skewed:
            unit = max(quartile / 2, signal.summary.deviation / 50)
            log = self._add(SignedLog(feature, 1 / unit))
            signal = replace(signal, tamed=replace(signal, feature=log, values=self._values[log]))
        self._offer(signal)

    def _add_dates(self, columns: list[int]) -> None:
        dates = {at: self._add(Value(at)) for at in columns}
        for at, date in dates.items():
            self._add_number(date, frozenset([at]))
            for part in _DATE_PARTS:
                self._add_number(self._add(DatePart(date, part)), frozenset([at]))
        for left, right in combinations(columns[:_MOST_DATES_TO_SUBTRACT], 2):
            self.add_arithmetic(
                Arithmetic("-", dates[right], dates[left]), frozenset([left, right])
            )

    def _add_category(self, at: int) -> None:
        counted = pc.value_counts(self._columns[at][: self._rows])
        commonest = np.argsort(-counted.field("counts").to_numpy(), kind="stable")[:MOST_LEVELS]
        levels = tuple(counted.field("values").take(commonest).to_pylist())
        code, size, columns = self._add(TextCode(at, levels)), len(levels) + 1, frozenset([at])
        self._offer(self._signal(code, "code", columns, self._values[code], size))
        if len(levels) <= 2:
            return
        for level in range(min(len(levels), MOST_FLAGS)):
            flag = self._add(Lookup(code, (np.arange(size) == level).astype(np.float64)))
            self._offer(self._signal(flag, "flag", columns, self._values[flag], size))
        if len(levels) > MOST_FLAGS:
            self._add_count(code, size, columns)
        self._add_targets(code, size, columns)

    def _code_of(self, signal: Signal) -> tuple[int, int]:
        if signal.role == "code":
            return signal.feature, signal.levels
        if signal.feature not in self._codes:
            self._codes[signal.feature] = self._add_number_code(signal.feature)
        return self._codes[signal.feature]

    def _add_number_code(self, source: int) -> tuple[int, int]:
        values = self._values[source][: self._rows]
        keys, counts = np.unique(values[values == np.round(values)], return_counts=True)
        keys = np.sort(keys[np.argsort(-counts, kind="stable")[:MOST_LEVELS]])
        return self._add(NumberCode(source, keys)), len(keys) + 1

    def _add_count(self, code: int, size: int, columns: frozenset[int]) -> None:
        codes = self._values[code][: self._rows].astype(np.intp)
        counts = np.bincount(codes, minlength=size).astype(np.float64)
        counts[-1] = 0
        feature = self._add(Lookup(code, np.log1p(counts)))
        values = self._values[feature]
        # A training row does not count itself, since a row to be scored is not counted either.
        values[: self._rows] = np.log1p(np.maximum(counts - 1, 0))[codes]
        self._offer(self._signal(feature, "count", columns, values, size))

    def _add_targets(
        self, code: int, size: int, columns: frozenset[int], which: Sequence[int] | None = None
    ) -> None:
        target, parts = self._base.target, self._base.splits.parts(0)
        codes = self._values[code][: self._rows].astype(np.int32)
        for at in which or range(response_count(target)):
            encoding, response = TargetEncoding(codes, size, at), self._responses[at]
            feature = self._add(Lookup(code, encoding.table(response, target.weight)))
            values = self._values[feature]
            values[: self._rows] = encoding.cross_fitted(response, target.weight, parts)
            signal = self._signal(feature, "target", columns, values, size)
            self._offer(replace(signal, encoding=encoding))

    @cached_property
    def _responses(self) -> Floats:
        return responses(self._base.target, self._base.target.weight, self.finish().trend)
