"""How much a metric would vary from one table to the next, from a bounded sample of the rows.

This is the Bayesian bootstrap over a priority sample. A row that weighs much in a metric (one of
a rare class, or a large error) is more likely to be kept. A kept row that stands for k rows draws
the sum of k rows' random weights.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dbautoml.analysis.tally import widened
from dbautoml.metrics import Outcomes, Weighted
from dbautoml.scoring.model import Floats

_MOST_ROWS = 10_000
_MOST_VALUES = 1_000_000
_DRAWS = 300


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows with a label, as one model or each of two sees them."""

    outcomes: Sequence[Outcomes]
    weights: Floats

    def take(self, rows: NDArray[np.intp]) -> "Rows":
        outcomes = [
            Outcomes(
                o.actual[rows], o.values[rows], None if o.predicted is None else o.predicted[rows]
            )
            for o in self.outcomes
        ]
        return Rows(outcomes, self.weights[rows])

    def followed_by(self, other: "Rows") -> "Rows":
        outcomes = list(map(_joined, self.outcomes, other.outcomes))
        return Rows(outcomes, np.concatenate([self.weights, other.weights]))


def _joined(first: Outcomes, second: Outcomes) -> Outcomes:
    first = widened(first, second.values.shape[1])
    values = np.concatenate([first.values, second.values])
    predicted = None if first.predicted is None else np.r_[first.predicted, second.predicted]
    return Outcomes(np.r_[first.actual, second.actual], values, predicted)


class Sample:
    def __init__(self) -> None:
        self.seen = 0
        self.rows: Rows | None = None
        self._generator = np.random.default_rng(0)
        self._sizes, self._priorities = np.empty(0), np.empty(0)
        self._bar = 0.0  # the highest priority that was let go
        self._class_weights, self._squared_errors = np.empty(0), 0.0

    def add(self, rows: Rows) -> None:
        self.seen += len(rows.weights)
        sizes = self._influence(rows)
        priorities = sizes / (1 - self._generator.random(len(sizes)))
        entering = np.flatnonzero(priorities > self._bar)
        rows = rows.take(entering)
        rows = rows if self.rows is None else self.rows.followed_by(rows)
        sizes = np.concatenate([self._sizes, sizes[entering]])
        priorities = np.concatenate([self._priorities, priorities[entering]])
        room = min(_MOST_ROWS, _MOST_VALUES // rows.outcomes[0].values.shape[1])
        if len(priorities) > room:
            self._bar = float(np.partition(priorities, -room - 1)[-room - 1])
        kept = np.flatnonzero(priorities > self._bar)
        self.rows, self._sizes, self._priorities = rows.take(kept), sizes[kept], priorities[kept]

    def _influence(self, rows: Rows) -> Floats:
        """A guess at each row's pull on the metrics. A poor one costs precision, and no bias."""
        first, last = rows.outcomes[0], rows.outcomes[-1]
        if first.predicted is None:
            squares = sum((each.values[:, 0] - each.actual) ** 2 for each in rows.outcomes)
            self._squared_errors += float(np.sum(squares))
            return rows.weights * (1 + squares / (self._squared_errors / self.seen or 1))
        if first.actual.ndim == 2:
            return rows.weights
        actual = first.actual.astype(np.intp)
        counts = np.bincount(actual, minlength=first.values.shape[1]).astype(np.float64)
        counts[: len(self._class_weights)] += self._class_weights
        self._class_weights = counts
        surprise = -np.log(np.maximum(first.values[np.arange(len(actual)), actual], 1e-9))
        pull = self.seen / counts[actual] + surprise + 20 * (first.predicted != last.predicted)
        return np.asarray(rows.weights * pull)

    def standard_errors(self, statistics: Sequence[Weighted], poll: Callable[[], None]) -> Floats:
        assert self.rows is not None
        generator, stands_for = np.random.default_rng(1), np.maximum(1, self._bar / self._sizes)
        draws = []
        for _ in range(_DRAWS):
            poll()
            weights = self.rows.weights * generator.standard_gamma(stands_for)
            draws.append([statistic(weights) for statistic in statistics])
        return np.asarray(np.std(draws, axis=0, ddof=1))
