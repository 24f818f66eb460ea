"""The one copy of the data that all trials read: features, their bins, and the folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dbautoml.manifest import Column
from dbautoml.scoring.model import Feature, Floats
from dbautoml.training.data.bins import Bins, to_bins
from dbautoml.training.data.encodings import TargetEncoding, responses
from dbautoml.training.data.readers import FittedReader
from dbautoml.training.data.splits import Fold, Splits
from dbautoml.training.data.target import Target

Role = Literal["number", "code", "flag", "count", "target", "stack", "text", "word"]

_TREND_COLUMNS = 50
_LARGEST = 1e100


@dataclass(frozen=True, eq=False)
class Signal:
    """A feature that learners may use. Its arrays hold the training rows, then the probe rows."""

    feature: int
    role: Role
    columns: frozenset[int]
    values: Floats
    edges: Floats
    bins: Bins
    # Of the category that it comes from, the unseen level included.
    levels: int = 0
    # Found by the search for interactions, rather than made for every such column.
    constructed: bool = False
    encoding: TargetEncoding | None = None
    # For a skewed number: its signed logarithm.
    tamed: "Signal | None" = None

    @cached_property
    def summary(self) -> "Summary":
        return Summary.of(self.values)


@dataclass(frozen=True)
class Summary:
    mean: float
    deviation: float
    quantiles: Floats  # 0%, 1/32, ..., 100%
    has_missing: bool

    @classmethod
    def of(cls, values: Floats) -> "Summary":
        sample = values[:: len(values) // 20_000 + 1]
        known = np.sort(np.clip(sample[~np.isnan(sample)], -_LARGEST, _LARGEST))
        if not len(known):
            return cls(0.0, 1.0, np.zeros(33), True)
        quantiles = known[np.linspace(0, len(known) - 1, 33).round().astype(np.intp)]
        # The probe rows have NULLs in every column, and are too few to count here.
        has_missing = bool(np.isnan(values[:-PROBE_ROWS]).any())
        return cls(float(known.mean()), float(known.std()) or 1.0, quantiles, has_missing)


PROBE_ROWS = 64


@dataclass(frozen=True, eq=False)
class Encoded:
    """A target encoding as one fold sees it."""

    values: NDArray[np.float32]
    bins: Bins


@dataclass(frozen=True, eq=False)
class Dataset:
    columns: tuple[Column, ...]
    target: Target
    splits: Splits
    # Real rows, some given NULLs and unseen categories, on which the blob is checked.
    probe: pa.Table
    features: tuple[Feature, ...] = ()
    signals: tuple[Signal, ...] = ()
    # Each text column's values, for the training rows and then the probe rows.
    texts: Mapping[int, pa.Array] = field(default_factory=dict, repr=False)
    readers: tuple[FittedReader, ...] = ()
    # Each fold's scores for the columns, by ranker, so that trials need not work them out again.
    rankings: dict[tuple[Fold, str], Floats] = field(default_factory=dict, repr=False)
    _encoded: dict[tuple[Fold, int], Encoded] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.target)

    @property
    def is_only_text(self) -> bool:
        return len(self.texts) == len(self.columns) > 0

    def encoded(self, fold: Fold, signals: Sequence[Signal]) -> dict[int, Encoded]:
        """The target encodings among the signals, by feature, from the fold's training rows."""
        wanted = {
            signal.feature: (signal, signal.encoding) for signal in signals if signal.encoding
        }
        missing = [pair for feature, pair in wanted.items() if (fold, feature) not in self._encoded]
        if missing:
            weight = np.where(self.splits.is_held(fold), 0.0, self.target.weight)
            response = responses(self.target, weight, self.trend)
            parts = self.splits.parts(fold.repeat)
            for signal, encoding in missing:
                values = encoding.cross_fitted(response[encoding.response], weight, parts)
                values = np.concatenate([values, signal.values[len(self) :]])
                bins = to_bins(values, signal.edges)
                self._encoded[fold, signal.feature] = Encoded(values.astype(np.float32), bins)
        return {feature: self._encoded[fold, feature] for feature in wanted}

    @cached_property
    def trend(self) -> Floats:
        """The table's own numbers, standardised, for a straight line through a numeric target."""
        numbers = [s for s in self.signals if s.role == "number" and not s.constructed]
        numbers = [] if self.target.classes else numbers[:_TREND_COLUMNS]
        trend = np.zeros((len(self), len(numbers)), order="F")
        for at, signal in enumerate(numbers):
            centred = signal.values[: len(self)] - signal.summary.mean
            trend[:, at] = np.nan_to_num(np.clip(centred / signal.summary.deviation, -30, 30))
        return trend
