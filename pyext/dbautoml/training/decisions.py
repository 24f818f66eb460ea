"""From a blend's scores to classes, and to the user's metric."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dbautoml.metrics import METRICS, Outcomes
from dbautoml.scoring.model import Floats
from dbautoml.scoring.predictions import Chosen, Rule, decide
from dbautoml.training.data.target import Rows, Target
from dbautoml.training.losses import AnyFloats, logistic

_DECIDING_METRICS = ("accuracy", "balanced_accuracy", "f1")
_QUICK_ROWS = 20_000
_THRESHOLDS = np.r_[0.01, 0.025, np.linspace(0.05, 0.75, 15)]
_THRESHOLD_CELLS = 300_000


def as_values(target: Target, scores: AnyFloats) -> Floats:
    """A column for each class's probability, or one for the number."""
    if not target.classes:
        return scores.astype(np.float64)
    outputs = logistic(scores.astype(np.float64), target.is_multilabel)
    return np.hstack([1 - outputs, outputs]) if target.task == "binary" else outputs


def predicted_by(rule: Rule, values: Floats) -> Rows | Chosen | None:
    predictions = decide(values, rule)
    classes = predictions.classes
    return predictions.chosen if classes is None else classes.astype(np.intp)


def outcomes_of(target: Target, values: Floats, rule: Rule) -> Outcomes:
    return Outcomes(target.values, values, predicted_by(rule, values))


def choose_rule(target: Target, values: Floats) -> Rule:
    """Tuned where the metric judges classes. Nearby rules share their scores, to smooth noise."""
    if target.is_multilabel:
        return _choose_thresholds(target, values)
    if target.metric.name not in _DECIDING_METRICS or not len(target):
        return Rule(target.task)
    prior = target.mean()
    if target.task == "binary":
        cuts = np.quantile(values[:, 1], np.linspace(0.005, 0.995, 40))
        cuts = np.unique(np.concatenate([cuts, np.linspace(0.05, 0.95, 19), prior]))
        rules = [Rule("binary", float(cut)) for cut in cuts]
    else:
        weights = [tuple((prior**-power).tolist()) for power in np.linspace(0, 1, 6)]
        rules = [Rule("multiclass", class_weights=each) for each in weights]
    measured = [target.metric.measure(outcomes_of(target, values, r), target.weight) for r in rules]
    return rules[_smoothed_best(measured)]


def _smoothed_best(measured: Sequence[float]) -> int:
    padded = np.pad(np.nan_to_num(measured), 1, "edge")
    return int(np.argmax(np.convolve(padded, [1, 2, 1], "valid")))


def _choose_thresholds(target: Target, values: Floats) -> Rule:
    """With calibrated labels one threshold serves all, unless the metric weighs each alike."""
    name, never_empty = target.metric.name, bool(target.values.any(axis=1).all())
    if not len(target) or name == "hamming_loss":
        return Rule("multilabel", thresholds=(0.5,) * target.width)
    rows = slice(None, None, values.size // _THRESHOLD_CELLS + 1)
    target, values = target.take(rows), values[rows]
    rules = [
        Rule("multilabel", thresholds=(cut,) * target.width, never_empty=never_empty)
        for cut in _THRESHOLDS.tolist()
    ]
    metric = METRICS["jaccard" if name == "log_loss" else name]
    measured = [metric.measure(outcomes_of(target, values, r), target.weight) for r in rules]
    shared = rules[_smoothed_best(measured)]
    if name != "macro_f1":
        return shared
    chosen = values > _THRESHOLDS[:, None, None]
    hits, actual = target.weight @ (chosen * target.values), target.weight @ target.values
    f1 = hits / np.maximum(target.weight @ chosen + actual, 1e-12)
    own = np.where(hits[0] > 0, _THRESHOLDS[list(map(_smoothed_best, f1.T))], shared.thresholds)
    return replace(shared, thresholds=tuple(own.tolist()))


def quick_score(target: Target, scores: AnyFloats) -> float | None:
    """The user's metric, for the record of a trial; on a sample where rows are many."""
    rows = slice(None, None, len(target) // _QUICK_ROWS + 1)
    target = target.take(rows)
    values = as_values(target, scores[rows])
    outcomes = outcomes_of(target, values, choose_rule(target, values))
    return finite(target.metric.measure(outcomes, target.weight))


def finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def describe(target: Target, score: float | None) -> str:
    return f"{target.metric.name} {'unknown' if score is None else format(score, '.5g')}"
