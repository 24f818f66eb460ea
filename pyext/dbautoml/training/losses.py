"""The smooth losses that steer a fit, and the links and scales that lead to them.

AUC, accuracy and F1 move in jumps and choose noisily, so classifiers are steered by log loss.
"""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from dbautoml.scoring.model import Floats, Link
from dbautoml.training.data.target import Target

Array = TypeVar("Array", bound=NDArray[np.floating[Any]])
AnyFloats = NDArray[np.floating[Any]]

SMALLEST_PROBABILITY = 1e-6


def logistic(raw: Array, each: bool = False) -> Array:
    """A softmax of the last axis; or a sigmoid, of its one entry or of `each` label."""
    if each or raw.shape[-1] == 1:
        return 0.5 + 0.5 * np.tanh(0.5 * raw)  # type: ignore[return-value]
    powers = np.exp(raw - raw.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)  # type: ignore[no-any-return]


def to_logits(
    probabilities: AnyFloats, floor: float = SMALLEST_PROBABILITY, each: bool = False
) -> Floats:
    clipped = np.clip(probabilities.astype(np.float64), floor, 1 - floor)
    logs: Floats = np.log(clipped)
    return logs - np.log1p(-clipped) if each or logs.shape[-1] == 1 else logs


def apply_link(raw: Floats, link: Link, shift: float, each: bool) -> Floats:
    if link == "logistic":
        return logistic(raw, each)
    return np.exp(np.minimum(raw, 700)) - shift if link == "exp" else raw


def row_losses(target: Target, scores: AnyFloats) -> AnyFloats:
    """Of logits or numbers shaped (..., rows, width)."""
    if target.task == "multiclass":
        shifted = scores - scores.max(axis=-1, keepdims=True)
        given = shifted[..., np.arange(len(target)), target.labels]
        return np.asarray(np.log(np.exp(shifted).sum(axis=-1)) - given)
    actual = target.values.astype(scores.dtype)
    if target.is_multilabel:
        return np.asarray(_binary_losses(scores, actual).sum(axis=-1))
    score = scores[..., 0]
    if target.task == "binary":
        return _binary_losses(score, actual)
    if target.metric.name == "rmsle":
        score, actual = np.log1p(np.maximum(score, 0)), np.log1p(actual)
    return np.abs(score - actual) if target.metric.name == "mae" else np.square(score - actual)


def _binary_losses(logits: AnyFloats, actual: AnyFloats) -> AnyFloats:
    return np.asarray(np.log1p(np.exp(-np.abs(logits))) + np.maximum(logits, 0) - logits * actual)


def constant_scores(target: Target, floor: float = SMALLEST_PROBABILITY) -> Floats:
    """The best constant, as logits or a number."""
    return (
        to_logits(target.mean(), floor, target.is_multilabel) if target.classes else target.mean()
    )


def mean_losses(target: Target, scores: AnyFloats) -> AnyFloats:
    """Squared errors get their root, so that a share of any loss means about the same."""
    means = row_losses(target, scores) @ (target.weight / target.weight.sum()).astype(scores.dtype)
    return np.asarray(means if target.classes or target.metric.name == "mae" else np.sqrt(means))


def mean_loss(target: Target, scores: AnyFloats) -> float:
    return float(mean_losses(target, scores))


def is_skewed(target: Target) -> bool:
    """Whether a logarithm would even out a long right tail."""
    if target.classes or target.values.min() < 0:
        return False
    standard = (target.values - target.values.mean()) / target.values.std()
    return bool(np.mean(standard**3) > 0.9)


@dataclass(frozen=True)
class TargetScale:
    """Learners see a number as `(t(y) - center) / spread`, where t may be `log(y + shift)`."""

    center: float = 0.0
    spread: float = 1.0
    shift: float | None = None

    @classmethod
    def of(cls, target: Target, log: bool) -> "TargetScale":
        if target.classes:
            return cls()
        values, shift = target.values, None
        if target.metric.name == "rmsle":
            shift = 1.0
        elif log and values.min() >= 0:
            shift = float(np.median(values[values > 0])) / 10
        if shift is not None:
            values = np.log(values + shift)
        return cls(float(values.mean()), float(values.std()) or 1.0, shift)

    def apply(self, target: Target) -> Target:
        if target.classes:
            return target
        values = target.values if self.shift is None else np.log(target.values + self.shift)
        metric = (
            target.metric if target.metric.name == "mae" else replace(target.metric, name="rmse")
        )
        return replace(target, values=(values - self.center) / self.spread, metric=metric)
