"""Every metric of one model, exactly, over any number of batches."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dbautoml.analysis.ranking import Ranking
from dbautoml.analysis.set_tally import SetTally
from dbautoml.manifest import Manifest, Task
from dbautoml.metrics import REPORTED, Metric, Outcomes
from dbautoml.scoring.model import Floats

# These are means over rows, or the roots of means, so batches combine by their weights.
_POWERS = {"log_loss": 1, "brier": 1, "mae": 1, "rmse": 2, "rmsle": 2}
_POWERS |= {"jaccard": 1, "exact_match": 1, "hamming_loss": 1}
_FROM_CONFUSION = ("accuracy", "balanced_accuracy", "f1", "precision", "recall")


def metrics_of(manifest: Manifest) -> list[Metric]:
    """The task's metrics, with the one that the model was fitted for first."""
    suitable = [metric for metric in REPORTED.values() if manifest.task in metric.tasks]
    return sorted(suitable, key=lambda metric: metric.name != manifest.metric)


def widened(outcomes: Outcomes, width: int) -> Outcomes:
    """With no probability for the classes past the model's own."""
    if not (extra := width - outcomes.values.shape[1]):
        return outcomes
    parts = {name: part for name, part in vars(outcomes).items() if np.ndim(part) == 2}
    return replace(outcomes, **{name: np.pad(p, [(0, 0), (0, extra)]) for name, p in parts.items()})


class Confusion:
    """The weight of each actual class (rows) and predicted class (columns)."""

    def __init__(self) -> None:
        self.cells: Floats = np.zeros((0, 0))

    def add(self, outcomes: Outcomes, weights: Floats) -> None:
        if (extra := outcomes.values.shape[1] - len(self.cells)) > 0:
            self.cells = np.pad(self.cells, (0, extra))
        actual, predicted = outcomes.actual.astype(np.intp), np.asarray(outcomes.predicted)
        positions = actual * len(self.cells) + predicted
        np.add.at(self.cells.reshape(-1), positions, weights)


@dataclass(frozen=True)
class Totals:
    """By metric. One that these rows do not define is NaN."""

    values: dict[str, float]
    # Of the best constant guess for these rows.
    baselines: dict[str, float]


class Tally:
    def __init__(self, task: Task, poll: Callable[[], None]) -> None:
        self.confusion = Confusion()
        # A binary model's probabilities, or a regressor's actual numbers.
        self.ranking = Ranking(poll)
        self._task = task
        self._sets = SetTally()
        self._weight = 0.0
        self._sums = {name: 0.0 for name in _POWERS if task in REPORTED[name].tasks}

    def add(self, outcomes: Outcomes, weights: Floats) -> None:
        weight = float(weights.sum())
        self._weight += weight
        if self._task == "regression":
            self.ranking.add(np.asarray(outcomes.actual, np.float64), weights, 0 * weights)
            if outcomes.actual.min() < 0:
                self._sums.pop("rmsle", None)
        elif self._task == "multilabel":
            self._sets.add(outcomes, weights)
        else:
            self.confusion.add(outcomes, weights)
        if self._task == "binary":
            positive = weights * outcomes.actual
            self.ranking.add(outcomes.values[:, 1], weights - positive, positive)
        for name in self._sums:
            self._sums[name] += weight * REPORTED[name].measure(outcomes, weights) ** _POWERS[name]

    def totals(self) -> Totals:
        values = {
            name: (total / self._weight) ** (1 / _POWERS[name])
            for name, total in self._sums.items()
        }
        if self._task == "regression":
            baselines = _constant_errors(self.ranking, with_logs="rmsle" in values)
            spread = baselines["rmse"]
            values["r2"] = 1 - (values["rmse"] / spread) ** 2 if spread else math.nan
            return Totals(values, baselines | {"r2": 0.0 if spread else math.nan})
        if self._task == "multilabel":
            return Totals(values | self._sets.values(), self._sets.baselines())
        cells = self.confusion.cells
        values |= _decision_metrics(cells)
        baselines = _constant_classes(cells.sum(axis=1))
        if self._task == "binary":
            values |= ranking_metrics(self.ranking)
            baselines |= {"auc": 0.5, "pr_auc": self.ranking.positive / self._weight}
        return Totals(values, baselines)


def ranking_metrics(ranking: Ranking) -> dict[str, float]:
    ordered_pairs = precisions = 0.0
    for block in ranking.blocks():
        negative, positive = block.cumulative()
        ordered_pairs += float((block.negative * (positive - block.positive / 2)).sum())
        precisions += float((block.positive * positive / (positive + negative)).sum())
    pairs = ranking.negative * ranking.positive
    return {
        "auc": ordered_pairs / pairs if pairs else math.nan,
        "pr_auc": precisions / ranking.positive if ranking.positive else math.nan,
    }


def _decision_metrics(cells: Floats) -> dict[str, float]:
    """Each cell is one row with a weight."""
    actual, predicted = np.nonzero(cells)
    outcomes = Outcomes(actual, np.empty((0, len(cells))), predicted)
    weights = cells[actual, predicted]
    return {name: REPORTED[name].measure(outcomes, weights) for name in _FROM_CONFUSION}


def _constant_classes(weights: Floats) -> dict[str, float]:
    """Each class's share as its probability, and always the commonest class."""
    cells = np.zeros((len(weights), len(weights)))
    cells[:, weights.argmax()] = weights
    shares = Outcomes(np.arange(len(weights)), np.tile(weights / weights.sum(), (len(weights), 1)))
    losses = {name: REPORTED[name].measure(shares, weights) for name in ("log_loss", "brier")}
    return losses | _decision_metrics(cells)


def _constant_errors(actual: Ranking, with_logs: bool) -> dict[str, float]:
    """The errors around the median, the mean and the mean logarithm."""
    total, median = actual.negative, 0.0
    for block in actual.blocks():
        if len(past_half := block.scores[block.cumulative()[0] >= total / 2]):
            median = past_half[0]
            break
    # Moments about the median lose no digits, and are exactly zero for equal numbers.
    moments = np.zeros(5)
    for block in actual.blocks():
        gaps = block.scores - median
        logs = np.log1p(block.scores) - np.log1p(median) if with_logs else 0 * gaps
        terms = np.array([np.abs(gaps), gaps, gaps**2, logs, logs**2])
        moments += (terms * block.negative).sum(axis=1) / total
    distance, gap, gap_squared, log, log_squared = moments.tolist()
    return {
        "mae": distance,
        "rmse": math.sqrt(max(gap_squared - gap**2, 0)),
        "rmsle": math.sqrt(max(log_squared - log**2, 0)),
    }
