"""Judges one model, or one against another, on a stream of labelled rows."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, stdtr, stdtrit

from dbautoml.analysis.resampling import Rows, Sample
from dbautoml.analysis.results import ConfusionCell, Contest, Measurement
from dbautoml.analysis.tally import Confusion, Tally, metrics_of
from dbautoml.manifest import Manifest
from dbautoml.metrics import Metric, Outcomes, Weighted, jaccard_by_row

Poll = Callable[[], None]

_SHARES = ("auc", "pr_auc", "accuracy", "balanced_accuracy", "f1", "precision", "recall")
_DECISIONS = (*_SHARES[2:], "exact_match")


def evaluate(manifest: Manifest, stream: Iterable[Rows], poll: Poll) -> list[Measurement]:
    """The stream must hold a row."""
    tally, sample = Tally(manifest.task, poll), Sample()
    with tally.ranking:
        for rows in stream:
            tally.add(rows.outcomes[0], rows.weights)
            sample.add(rows)
        totals = tally.totals()
    assert sample.rows is not None
    metrics = [metric for metric in metrics_of(manifest) if metric.name in totals.values]
    errors = sample.standard_errors([m.prepare(sample.rows.outcomes[0]) for m in metrics], poll)
    measured = []
    for metric, error in zip(metrics, errors, strict=True):
        value, baseline = totals.values[metric.name], totals.baselines[metric.name]
        trials = _trials(metric, tally.confusion, sample.seen)
        bounds = _interval(metric, value, error, sample.seen, trials)
        measured.append(Measurement(metric.name, *map(_finite, (value, *bounds, baseline))))
    return measured


def _trials(metric: Metric, confusion: Confusion, rows: int) -> float:
    """How many rows stand behind a share: all of them, or else the rarest class's."""
    if metric.name == "accuracy" or metric.name not in _SHARES:
        return rows
    weights = confusion.cells.sum(axis=1)
    return float(rows * weights[weights > 0].min() / weights.sum())


def _interval(
    metric: Metric, value: float, error: float, rows: int, trials: float
) -> Sequence[float]:
    if rows < 2 or not math.isfinite(value + error):
        return math.nan, math.nan
    z = stdtrit(rows - 1, 0.975)
    if metric.name not in _SHARES:
        return tuple(np.clip([value - z * error, value + z * error], *metric.bounds))
    # Wilson's interval, which stays honest at 0 and 1, where resampling sees no variation.
    variance = max(value * (1 - value), 0)
    pull = z**2 * (error**2 / variance if min(error, variance) > 1e-12 else 1 / trials)
    centre, half = value + pull / 2, math.sqrt(pull * variance + pull**2 / 4)
    low, high = np.clip(np.array([centre - half, centre + half]) / (1 + pull), 0, 1)
    return min(low, value), max(high, value)


def confusion(stream: Iterable[Rows], classes: Sequence[str]) -> list[ConfusionCell]:
    """`classes` may grow while the stream is read. Past two classes, empty cells are left out."""
    counts = Confusion()
    for rows in stream:
        counts.add(rows.outcomes[0], np.ones(len(rows.weights)))
    listed = np.argwhere(counts.cells >= (0 if len(classes) == 2 else 1))
    return [ConfusionCell(classes[a], classes[p], int(counts.cells[a, p])) for a, p in listed]


@dataclass
class _Record:
    """On how many rows the first model did better than the second, and worse."""

    wins: int = 0
    losses: int = 0

    def add(self, advantage: NDArray[np.generic]) -> None:
        self.wins += int(np.count_nonzero(np.greater(advantage, 0)))
        self.losses += int(np.count_nonzero(np.less(advantage, 0)))

    def p_value(self) -> float:
        """McNemar's exact test."""
        trials = self.wins + self.losses
        return min(1.0, 2 * float(bdtr(min(self.wins, self.losses), trials, 0.5)))


def compare(manifest: Manifest, stream: Iterable[Rows], poll: Poll) -> list[Contest]:
    tallies, sample = [Tally(manifest.task, poll) for _ in range(2)], Sample()
    closer, right, weighted = _Record(), _Record(), False
    with tallies[0].ranking, tallies[1].ranking:
        for rows in stream:
            first, second = rows.outcomes
            for tally, outcomes in zip(tallies, rows.outcomes, strict=True):
                tally.add(outcomes, rows.weights)
            sample.add(rows)
            closer.add(_closeness(first) - _closeness(second))
            right.add(_hits(first) - _hits(second))
            weighted |= bool((rows.weights != 1).any())
        own, other = (tally.totals().values for tally in tallies)
    assert sample.rows is not None
    metrics = [metric for metric in metrics_of(manifest) if metric.name in own]
    errors = sample.standard_errors([_gap(m, *sample.rows.outcomes) for m in metrics], poll)
    contests = []
    for metric, error in zip(metrics, errors, strict=True):
        name, record = metric.name, right if metric.name in _DECISIONS else closer
        p_value = _p_value(own[name] - other[name], error, sample.seen, record)
        if name == "accuracy" and not weighted:
            p_value = record.p_value()
        figures = _finite(own[name]), _finite(other[name]), _finite(p_value)
        contests.append(Contest(name, *figures, record.wins, record.losses))
    return contests


def _hits(outcomes: Outcomes) -> NDArray[np.float64]:
    same = np.asarray(outcomes.predicted == outcomes.actual)
    return np.asarray(same.reshape(len(same), -1).all(axis=1), np.float64)


def _closeness(outcomes: Outcomes) -> NDArray[np.float64]:
    if outcomes.actual.ndim == 2:
        return jaccard_by_row(outcomes)
    if outcomes.predicted is None:
        return -np.abs(outcomes.values[:, 0] - outcomes.actual)
    return outcomes.values[np.arange(len(outcomes.actual)), outcomes.actual.astype(np.intp)]


def _gap(metric: Metric, first: Outcomes, second: Outcomes) -> Weighted:
    own, other = metric.prepare(first), metric.prepare(second)
    return lambda weights: own(weights) - other(weights)


def _p_value(gap: float, error: float, rows: int, record: _Record) -> float:
    """Two-sided. A few rows that differ cannot prove more than if all had gone one way."""
    if not math.isfinite(gap + error):
        return math.nan
    if not gap or rows < 2:
        return 1.0
    by_resampling = 2 * float(stdtr(rows - 1, -abs(gap) / error)) if error else 0.0
    return max(by_resampling, _Record(record.wins + record.losses).p_value())


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
