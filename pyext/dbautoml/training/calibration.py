"""Turns a model's raw outputs into honest probabilities, or numbers on the target's scale."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from dbautoml.scoring.model import Floats, Link
from dbautoml.training.data.target import Target
from dbautoml.training.losses import (
    AnyFloats,
    TargetScale,
    apply_link,
    constant_scores,
    logistic,
    mean_loss,
    to_logits,
)

_MOST_CELLS = 60_000
_NEWTON_STEPS = 10
_SHRINKAGES = (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.9)


@dataclass(frozen=True)
class Calibration:
    """`link(slope * raw + offset)`."""

    slope: float
    offset: Floats
    link: Link
    shift: float = 0.0

    def linear(self, raw: AnyFloats) -> Floats:
        return np.asarray(self.slope * raw.astype(np.float64) + self.offset)

    def scores(self, raw: AnyFloats, target: Target) -> Floats:
        """What blends add up: a classifier's logits, or the numbers."""
        outputs = apply_link(self.linear(raw), self.link, self.shift, target.is_multilabel)
        return to_logits(outputs, each=target.is_multilabel) if target.classes else outputs


def calibrate(
    target: Target, raw: AnyFloats, scale: TargetScale, are_probabilities: bool
) -> Calibration:
    if not target.classes:
        return _unscale(target, raw, scale)
    # A label's offset is learned from its own few rows.
    rows = slice(None, None, raw.size // (_MOST_CELLS * (5 if target.is_multilabel else 1)) + 1)
    if are_probabilities:
        return _shrink(target.take(rows), raw[rows], target.mean())
    return (_fit_labels if target.is_multilabel else _fit_logistic)(target.take(rows), raw[rows])


def _fit_labels(target: Target, scores: AnyFloats) -> Calibration:
    """One slope, and an offset for each label. Newton's method suits rare and common ones alike."""
    centre, prior = scores.mean(axis=0, dtype=np.float64), target.mean()
    spread = float((scores - centre).std()) or 1.0
    x, weight = (scores - centre) / spread, target.weight[:, None]
    softness = 1 / (len(target) + 1)
    wanted = target.values * (1 - softness) + softness * prior
    slope, offsets = 1.0, constant_scores(target, softness / 2)
    for _ in range(_NEWTON_STEPS):
        given = logistic(slope * x + offsets, each=True)
        errors, bends = (given - wanted) * weight, given * (1 - given) * weight
        own, shared = bends.sum(axis=0) + 0.1, (bends * x).sum(axis=0)
        shifts = errors.sum(axis=0) / own
        stiffness = (bends * x * x).sum() - shared @ (shared / own) + 1e-9
        change = np.clip((shared @ shifts - (errors * x).sum()) / stiffness, -slope / 2, slope / 2)
        offsets -= np.clip(shifts + shared / own * change, -2, 2)
        slope += float(change)
    return Calibration(slope / spread, offsets - slope / spread * centre, "logistic")


def _fit_logistic(target: Target, scores: AnyFloats) -> Calibration:
    """A slope and offsets. Labels are softened a little, so that no slope is infinite."""
    rows, classes = len(target), len(target.classes)
    softness = 0.25 / (rows + 1)
    wanted = target.matrix() * (1 - softness) + softness / classes
    share = target.weight[:, None] / target.weight.sum()
    centre = scores.mean(axis=0, dtype=np.float64) if target.width == 1 else np.zeros(classes)
    centred = scores - centre
    spread = float(centred.std()) or 1.0
    centred /= spread
    # Offsets for many classes are many numbers to fit, so they are drawn towards zero.
    pull = 0.0 if target.width == 1 else 8.0 / rows

    def loss(point: Floats) -> tuple[float, Floats]:
        logits, offsets = point[0] * centred + point[1:], point[1:]
        outputs = np.clip(logistic(logits), 1e-300, 1 - 1e-16)
        logs = wanted * np.log(outputs)
        if target.width == 1:
            logs += (1 - wanted) * np.log1p(-outputs)
        errors = (outputs - wanted) * share
        gradient = np.append((errors * centred).sum(), errors.sum(axis=0) + pull * offsets)
        return float(pull * offsets @ offsets / 2 - (logs * share).sum()), gradient

    start = np.append(max(min(spread, 4.0), 1.0), np.zeros(target.width))
    bounds = [(1e-3, 100.0)] + [(-20.0, 20.0)] * target.width
    best = minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 25, "ftol": 1e-6}).x
    slope = float(best[0]) / spread
    return Calibration(slope, best[1:] - slope * centre, "logistic")


def fit_temperature(target: Target, logits: AnyFloats) -> Calibration:
    """A slope alone, drawn towards 1 where the rows are few."""
    # Most labels are rare, so their logits turn about their prior and not about even odds.
    pivot = constant_scores(target, 1e-3) if target.is_multilabel else np.zeros(target.width)

    def loss(log_slope: float) -> float:
        turned = pivot + np.exp(log_slope) * (logits - pivot)
        return mean_loss(target, turned) + 5 * log_slope**2 / len(target)

    slope = float(np.exp(minimize_scalar(loss, bounds=(-1.0, 1.0), options={"xatol": 2e-3}).x))
    return Calibration(slope, pivot - slope * pivot, "logistic")


def _shrink(target: Target, probabilities: AnyFloats, prior: Floats) -> Calibration:
    """Mixes in some of the prior: a vote of zero does not mean that a class is impossible."""
    options = [Calibration(1 - share, share * prior, "identity") for share in _SHRINKAGES]
    return min(options, key=lambda each: mean_loss(target, each.scores(probabilities, target)))


def _unscale(target: Target, raw: AnyFloats, scale: TargetScale) -> Calibration:
    offset = np.array([scale.center])
    if scale.shift is None:
        return Calibration(scale.spread, offset, "identity")
    if target.metric.name in ("rmse", "r2"):
        # The exponential of a mean logarithm falls short of the mean.
        typical = np.exp(np.minimum(scale.spread * raw[:, 0].astype(np.float64) + offset, 300))
        offset += np.log(target.weight @ (target.values + scale.shift) / (target.weight @ typical))
    return Calibration(scale.spread, offset, "exp", scale.shift)
