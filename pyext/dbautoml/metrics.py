"""The metrics that a model can be judged by, and their intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import SupportsFloat

import numpy as np
from numpy.typing import NDArray

from dbautoml.errors import InvalidArgument, nearest
from dbautoml.manifest import Task

Floats = NDArray[np.float64]
# A metric as a function of the rows' weights, so that resampling repeats no sorting.
Weighted = Callable[[Floats], float]

_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Outcomes:
    """What happened to some rows, beside what a model said.

    With sets of labels, `actual` and `predicted` are both (rows, labels), and true or false.
    """

    actual: NDArray[np.float64] | NDArray[np.intp]  # numbers, or class positions
    values: Floats  # (rows, classes) probabilities, or (rows, 1) numbers
    predicted: NDArray[np.intp] | NDArray[np.bool_] | None = None  # class positions


@dataclass(frozen=True)
class Metric:
    name: str
    tasks: tuple[Task, ...]
    higher_is_better: bool
    prepare: Callable[[Outcomes], Weighted]
    bounds: tuple[float, float] = (0.0, 1.0)

    def measure(self, outcomes: Outcomes, weights: Floats | None = None) -> float:
        """The metric's value, or NaN where these rows do not define it."""
        return self.prepare(outcomes)(np.ones(len(outcomes.actual)) if weights is None else weights)


def _ratio(numerator: SupportsFloat, denominator: SupportsFloat) -> float:
    return float(numerator) / float(denominator) if float(denominator) > 0 else float("nan")


def _mean(losses: Floats) -> Weighted:
    return lambda weights: _ratio(losses @ weights, weights.sum())


def _by_score(outcomes: Outcomes) -> Callable[[Floats], Floats]:
    """The negative and the positive weight at each distinct score, highest score first."""
    scores, ranks = np.unique(-outcomes.values[:, 1], return_inverse=True)
    cells = ranks + len(scores) * outcomes.actual.astype(np.intp)
    return lambda weights: np.asarray(np.bincount(cells, weights, 2 * len(scores)), float).reshape(
        2, -1
    )


def _auc(outcomes: Outcomes) -> Weighted:
    tally = _by_score(outcomes)

    def auc(weights: Floats) -> float:
        negative, positive = tally(weights)
        ahead = np.cumsum(positive) - positive / 2
        return _ratio(negative @ ahead, negative.sum() * positive.sum())

    return auc


def _pr_auc(outcomes: Outcomes) -> Weighted:
    tally = _by_score(outcomes)

    def average_precision(weights: Floats) -> float:
        negative, positive = tally(weights)
        precision = np.cumsum(positive) / np.maximum(np.cumsum(positive + negative), _EPSILON)
        return _ratio(precision @ positive, positive.sum())

    return average_precision


def _log_loss(outcomes: Outcomes) -> Weighted:
    if outcomes.actual.ndim == 2:
        each = np.where(outcomes.actual > 0, outcomes.values, 1 - outcomes.values)
        return _mean(-np.log(np.maximum(each, _EPSILON)).mean(axis=1))
    given = outcomes.values[np.arange(len(outcomes.actual)), outcomes.actual.astype(np.intp)]
    return _mean(-np.log(np.clip(given, _EPSILON, 1 - _EPSILON)))


def _accuracy(outcomes: Outcomes) -> Weighted:
    return _mean(np.asarray(outcomes.predicted == outcomes.actual, dtype=np.float64))


def _by_class(outcomes: Outcomes) -> Callable[[Floats], Floats]:
    """Each class's weight among the hits, the actual labels and the predicted labels."""
    actual, predicted = outcomes.actual.astype(np.intp), np.asarray(outcomes.predicted)
    classes, hit = outcomes.values.shape[1], actual == predicted
    return lambda weights: np.array(
        [
            np.bincount(actual, weights * hit, classes),
            np.bincount(actual, weights, classes),
            np.bincount(predicted, weights, classes),
        ],
        dtype=np.float64,
    )


def _balanced_accuracy(outcomes: Outcomes) -> Weighted:
    tally = _by_class(outcomes)

    def mean_recall(weights: Floats) -> float:
        hits, actual, _ = tally(weights)
        present = actual > 0
        return _ratio((hits[present] / actual[present]).sum(), present.sum())

    return mean_recall


def _hit_rate(of_actual: float) -> Callable[[Outcomes], Weighted]:
    """Hits over a mix of the actual and the predicted: recall at 1, precision at 0, F1 between.

    It is the positive class's for two classes, and the mean over the classes present for more.
    """

    def prepare(outcomes: Outcomes) -> Weighted:
        tally = _by_class(outcomes)

        def hit_rate(weights: Floats) -> float:
            hits, actual, predicted = tally(weights)
            chances = of_actual * actual + (1 - of_actual) * predicted
            if len(hits) == 2:
                return _ratio(hits[1], chances[1])
            rates = hits[chances > 0] / chances[chances > 0]
            return _ratio(rates.sum(), np.count_nonzero(actual + predicted))

        return hit_rate

    return prepare


def jaccard_by_row(outcomes: Outcomes) -> Floats:
    """The labels in both sets over those in either. Two empty sets agree wholly."""
    actual, predicted = outcomes.actual > 0, np.asarray(outcomes.predicted)
    both, either = (actual & predicted).sum(axis=1), (actual | predicted).sum(axis=1)
    return np.where(either > 0, both / np.maximum(either, 1), 1.0)


def _wrong_labels(outcomes: Outcomes) -> Floats:
    return np.asarray(((outcomes.actual > 0) != outcomes.predicted).mean(axis=1))


def label_f1(hits: Floats, chances: Floats, macro: bool) -> float:
    """From each label's hits, and its actual and predicted rows added together."""
    if not macro:
        return _ratio(2 * hits.sum(), chances.sum())
    return _ratio((2 * hits[chances > 0] / chances[chances > 0]).sum(), (chances > 0).sum())


def _f1_of_labels(macro: bool) -> Callable[[Outcomes], Weighted]:
    def prepare(outcomes: Outcomes) -> Weighted:
        actual, predicted = np.asarray(outcomes.actual, np.float64), np.asarray(outcomes.predicted)
        hits, chances = actual * predicted, actual + predicted
        return lambda weights: label_f1(weights @ hits, weights @ chances, macro)

    return prepare


def _brier(outcomes: Outcomes) -> Weighted:
    return _mean((outcomes.values[:, 1] - outcomes.actual) ** 2)


def _root_mean_square(errors: Floats) -> Weighted:
    mean_square = _mean(errors**2)
    return lambda weights: float(np.sqrt(mean_square(weights)))


def _errors(outcomes: Outcomes) -> Floats:
    return np.asarray(outcomes.values[:, 0] - outcomes.actual, dtype=np.float64)


def _rmsle(outcomes: Outcomes) -> Weighted:
    predicted = np.log1p(np.maximum(outcomes.values[:, 0], 0))
    return _root_mean_square(predicted - np.log1p(outcomes.actual))


def _r2(outcomes: Outcomes) -> Weighted:
    actual, squares = outcomes.actual, _errors(outcomes) ** 2

    def r2(weights: Floats) -> float:
        spread = (actual - _ratio(actual @ weights, weights.sum())) ** 2
        return 1 - _ratio(squares @ weights, spread @ weights)

    return r2


_CLASSES: tuple[Task, ...] = ("binary", "multiclass")
_SETS: tuple[Task, ...] = ("multilabel",)
_UNBOUNDED = (0.0, float("inf"))

METRICS = {
    metric.name: metric
    for metric in (
        Metric("auc", ("binary",), True, _auc),
        Metric("pr_auc", ("binary",), True, _pr_auc),
        Metric("log_loss", _CLASSES + _SETS, False, _log_loss, _UNBOUNDED),
        Metric("accuracy", _CLASSES, True, _accuracy),
        Metric("balanced_accuracy", _CLASSES, True, _balanced_accuracy),
        Metric("f1", _CLASSES, True, _hit_rate(0.5)),
        Metric("jaccard", _SETS, True, lambda o: _mean(jaccard_by_row(o))),
        Metric("micro_f1", _SETS, True, _f1_of_labels(macro=False)),
        Metric("macro_f1", _SETS, True, _f1_of_labels(macro=True)),
        Metric("exact_match", _SETS, True, lambda o: _mean(1.0 * (_wrong_labels(o) == 0))),
        Metric("hamming_loss", _SETS, False, lambda o: _mean(_wrong_labels(o))),
        Metric("rmse", ("regression",), False, lambda o: _root_mean_square(_errors(o)), _UNBOUNDED),
        Metric("mae", ("regression",), False, lambda o: _mean(np.abs(_errors(o))), _UNBOUNDED),
        Metric("rmsle", ("regression",), False, _rmsle, _UNBOUNDED),
        Metric("r2", ("regression",), True, _r2, (-float("inf"), 1.0)),
    )
}
# An evaluation also gives these, which make poor aims for a fit.
REPORTED = METRICS | {
    "precision": Metric("precision", _CLASSES, True, _hit_rate(0)),
    "recall": Metric("recall", _CLASSES, True, _hit_rate(1)),
    "brier": Metric("brier", ("binary",), False, _brier),
}
DEFAULT_METRICS: dict[Task, str] = {
    "binary": "auc",
    "multiclass": "log_loss",
    "multilabel": "jaccard",
    "regression": "rmse",
}


def find_metric(name: str) -> Metric:
    if name not in METRICS:
        hint = nearest(name, METRICS) or f"The metrics are {', '.join(METRICS)}."
        raise InvalidArgument(f'Unknown metric "{name}"', hint)
    return METRICS[name]


def standard_error(
    statistic: Weighted, weights: Floats, groups: NDArray[np.intp], draws: int = 100
) -> float:
    """By the Bayesian bootstrap over groups of rows, whose draws never lose a rare class."""
    generator = np.random.default_rng(0)
    distinct, positions = np.unique(groups, return_inverse=True)
    values = [
        statistic(weights * generator.standard_exponential(len(distinct))[positions])
        for _ in range(draws)
    ]
    return float(np.std(values, ddof=1))
