"""The reported score, from predictions for rows that steered none of the choices behind them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from dbautoml.metrics import Outcomes, Weighted, standard_error
from dbautoml.records import HeldOut, Score
from dbautoml.scoring.model import Floats
from dbautoml.training.blending import Price, choose_blend
from dbautoml.training.candidates import Candidate
from dbautoml.training.data.target import Rows, Target
from dbautoml.training.decisions import as_values, choose_rule, finite, outcomes_of, predicted_by
from dbautoml.training.losses import constant_scores

_PARTS = 4
_FEWEST_ROWS = 8
_FEW_GROUPS = 30
_BOOTSTRAP_ROWS = 15_000
_Z_95 = 1.96
# With nothing to learn, a cross-validated score varies this much more than one of fixed
# predictions: folds train on each other's rows, so a chance pattern counts twice, and the search
# finds the luckiest one.
_CHANCE_SPREAD = 1.8
_PERMUTATIONS = 200
_SMALL_TABLE = 2_000
_HELD_OUT_ROWS = 10_000
_HELD_OUT_VALUES = 100_000


@dataclass(frozen=True)
class CrossFitted:
    scores: Floats
    outcomes: Outcomes


def cross_fit(
    target: Target, groups: Rows, candidates: Sequence[Candidate], price: Price
) -> CrossFitted:
    """Predicts each part of the rows by the members, weights and threshold that the rest choose."""
    distinct, positions = np.unique(groups, return_inverse=True)
    parts = (np.random.default_rng(0).permutation(len(distinct)) % _PARTS)[positions]
    scores = np.zeros((len(target), target.width))
    predicted: np.ndarray = np.zeros(
        target.values.shape, np.bool_ if target.is_multilabel else np.intp
    )
    for part in np.unique(parts):
        held, steering = np.flatnonzero(parts == part), np.flatnonzero(parts != part)
        blend = choose_blend(target, candidates, price, steering)
        calibrated = blend.calibration(target, steering).linear(blend.scores())
        scores[held] = calibrated[held]
        if target.classes:
            values = as_values(target, calibrated)
            rule = choose_rule(target.take(steering), values[steering])
            predicted[held] = predicted_by(rule, values[held])
    values = as_values(target, scores)
    return CrossFitted(
        scores, Outcomes(target.values, values, predicted if target.classes else None)
    )


@dataclass(frozen=True)
class Verdict:
    score: Score
    beats_baseline: bool
    # On small tables: the share of shuffles of the labels that scored as well.
    p_value: float | None = None


def judge(target: Target, groups: Rows, model: Outcomes) -> Verdict:
    """Scores the outcomes beside always answering the classes' shares, or the mean."""
    metric = target.metric
    if not len(target):
        return Verdict(Score(metric.name, None, None, None, None), False)
    baseline = _constant_guess(target)
    value = metric.measure(model, target.weight) if len(target) >= _FEWEST_ROWS else np.nan
    base = metric.measure(baseline, target.weight)
    if not np.isfinite(value):
        return Verdict(Score(metric.name, None, None, None, finite(base)), False)

    # Whole groups are sampled, and the error is scaled back to the full count.
    rows = np.flatnonzero(groups % (len(target) // _BOOTSTRAP_ROWS + 1) == 0)
    rows = rows if np.isfinite(metric.measure(_take(model, rows))) else np.arange(len(target))
    shrink, sign = (len(rows) / len(target)) ** 0.5, 1 if metric.higher_is_better else -1
    own, other = metric.prepare(_take(model, rows)), metric.prepare(_take(baseline, rows))
    weights = target.weight[rows]
    error = shrink * _error(own, weights, groups[rows], 100)
    gap_error = shrink * _error(lambda w: own(w) - other(w), weights, groups[rows], 40)
    p_value = _permutation_test(target, model, value) if len(target) <= _SMALL_TABLE else None
    beats = sign * (value - base) > _Z_95 * _CHANCE_SPREAD * gap_error and (p_value or 0) < 0.025
    margin = _Z_95 * error * (1 if beats else _CHANCE_SPREAD)
    low, high = np.clip([value - margin, value + margin], *metric.bounds)
    score = Score(metric.name, value, float(low), float(high), finite(base))
    return Verdict(score, bool(beats), p_value)


def _error(statistic: Weighted, weights: Floats, groups: Rows, draws: int) -> float:
    """A few groups may agree by chance, so theirs is widened, and no less than that over rows."""
    error, count = standard_error(statistic, weights, groups, draws), len(np.unique(groups))
    if count >= _FEW_GROUPS or count == len(groups):
        return error
    freedom = max(count - 1, 1)
    widened = error * ((count + 1) / freedom) ** 0.5 * float(stdtrit(freedom, 0.975)) / _Z_95
    return max(widened, standard_error(statistic, weights, np.arange(len(groups)), draws))


def held_out(target: Target, rows: Rows, outcomes: Outcomes) -> HeldOut:
    size = min(_HELD_OUT_ROWS, _HELD_OUT_VALUES // target.width)
    kept = np.sort(np.random.default_rng(0).permutation(len(target))[:size])
    return HeldOut(rows[kept], target.values[kept], outcomes.values[kept], target.weight[kept])


def _constant_guess(target: Target) -> Outcomes:
    values = as_values(target, np.tile(constant_scores(target), (len(target), 1)))
    return outcomes_of(target, values, choose_rule(target, values))


def _take(outcomes: Outcomes, rows: Rows) -> Outcomes:
    predicted = None if outcomes.predicted is None else outcomes.predicted[rows]
    return Outcomes(outcomes.actual[rows], outcomes.values[rows], predicted)


def _permutation_test(target: Target, model: Outcomes, value: float) -> float:
    generator, sign = np.random.default_rng(0), 1 if target.metric.higher_is_better else -1
    by_chance = np.empty(_PERMUTATIONS)
    for draw in range(_PERMUTATIONS):
        order = generator.permutation(len(target))
        shuffled = Outcomes(model.actual[order], model.values, model.predicted)
        by_chance[draw] = target.metric.measure(shuffled, target.weight[order])
    widened = by_chance.mean() + _CHANCE_SPREAD * (by_chance - by_chance.mean())
    return float(((sign * (widened - value) >= 0).sum() + 1) / (_PERMUTATIONS + 1))
