"""Penalised linear models of many inputs and many outputs, by conjugate gradients.

scikit-learn fits one label at a time, and takes no penalty of its own for each weight.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import expit, logit, softmax

from dbautoml.manifest import Task
from dbautoml.scoring.model import Singles

Inputs: TypeAlias = Singles | sparse.csr_array

_TINY = np.full(1, 1e-12, np.float32)
# Newton's method overshoots where a probability is near 0 or 1.
_LARGEST_MOVE = 8
_PRIOR_TEXTS = 2


@dataclass(frozen=True, eq=False)
class Labelled:
    """What a perfect reader would output for some rows, and the rows' weights."""

    task: Task
    wanted: Singles  # (rows, outputs): indicators, or standardised numbers
    weight: Singles

    def take(self, rows: Any) -> "Labelled":
        return Labelled(self.task, self.wanted[rows], self.weight[rows])

    def prior(self) -> Singles:
        """The best constant output."""
        total, weight = self.weight @ self.wanted, self.weight.sum()
        if self.task == "regression":
            return np.asarray(total / weight)
        others = 1 if self.task == "multiclass" else weight - total + 0.5
        logs = np.log((total + 0.5) / others)
        return np.asarray(logs - logs.mean() * (self.task == "multiclass"))

    def expected(self, raw: Singles) -> Singles:
        if self.task == "regression":
            return raw
        return np.asarray(softmax(raw, axis=1) if self.task == "multiclass" else expit(raw))

    def errors(self, raw: Singles) -> Singles:
        return (self.expected(raw) - self.wanted) * self.weight[:, None]

    def curvature(self, raw: Singles) -> Singles:
        if self.task == "regression":
            return np.broadcast_to(self.weight[:, None], raw.shape)
        expected = self.expected(raw)
        return np.asarray(expected * (1 - expected) * self.weight[:, None])

    def dot(self, left: Singles, right: Singles) -> Singles:
        """One product for each output, since each is a problem of its own; a softmax is one."""
        each = np.einsum("ij,ij->j", left, right)
        return np.asarray(each.sum(keepdims=True) if self.task == "multiclass" else each)

    def loss(self, raw: Singles) -> float:
        if self.task == "regression":
            losses = np.square(raw - self.wanted)
        elif self.task == "multiclass":
            losses = -self.wanted * np.log(self.expected(raw) + _TINY)
        else:
            losses = np.logaddexp(0, raw) - raw * self.wanted
        return float(self.weight @ losses.sum(axis=1) / self.weight.sum())


@dataclass(frozen=True, eq=False)
class Line:
    weights: Singles  # (inputs, outputs)
    bias: Singles

    def __call__(self, inputs: Inputs) -> Singles:
        return np.asarray(inputs @ self.weights + self.bias)


def fit_line(
    inputs: Inputs, labels: Labelled, variance: Singles, steps: int, start: Line | None = None
) -> Line:
    """Minimises the weighted loss plus `sum(weights ** 2 / variance) / 2`.

    It works on centred inputs, so that the bias need not chase the weights.
    """
    shape, share = (inputs.shape[1], labels.wanted.shape[1]), labels.weight / labels.weight.sum()
    start = start or Line(np.zeros(shape, np.float32), labels.prior())
    weights, bias, raw = start.weights.copy(), start.bias.copy(), start(inputs)
    mean, dot = share @ inputs, labels.dot
    direction, earlier, earlier_size = np.zeros_like(weights), np.zeros_like(weights), _TINY
    for _ in range(steps):
        errors = labels.errors(raw)
        pull = weights / variance
        gradient = inputs.T @ (errors - np.outer(share, errors.sum(axis=0))) + pull
        descent = gradient * variance
        size = dot(gradient, descent)
        direction *= np.maximum((size - dot(gradient, earlier)) / earlier_size, 0)
        direction -= descent
        earlier, earlier_size = descent, size + _TINY
        change = inputs @ direction - mean @ direction
        penalty = dot(pull, direction), dot(direction / variance, direction)
        step = _step(labels, raw, change, *penalty)
        weights += step * direction
        raw += step * change
        shift = -labels.errors(raw).sum(axis=0) / (labels.curvature(raw).sum(axis=0) + 1)
        bias += shift - step * (mean @ direction)
        raw += shift
    return Line(weights, bias)


def _step(
    labels: Labelled, raw: Singles, change: Singles, slope: Singles, stiffness: Singles
) -> Singles:
    """How far to go along a direction, by Newton's method. The last two are the penalty's."""
    step, largest = np.zeros_like(slope), np.abs(change).max(axis=0) + _TINY
    furthest = _LARGEST_MOVE / (largest.max() if labels.task == "multiclass" else largest)
    for _ in range(2):
        moved = raw + step * change
        bent = labels.curvature(moved) * change
        if labels.task == "multiclass":
            expected = labels.expected(moved)
            centred = change - (expected * change).sum(axis=1, keepdims=True)
            bent = labels.weight[:, None] * expected * centred
        gradient = labels.dot(labels.errors(moved), change) + slope + step * stiffness
        step -= gradient / (labels.dot(bent, change) + stiffness + _TINY)
        np.clip(step, -furthest, furthest, out=step)
    return step


def term_variances(terms: sparse.csr_array, labels: Labelled) -> Singles:
    """A term that tells by itself may weigh more, as in NBSVM (Wang and Manning, 2012)."""
    held = sparse.csr_array((np.ones_like(terms.data), terms.indices, terms.indptr), terms.shape)
    prior = labels.expected(labels.prior()[None, :])
    sums = held.T @ (labels.wanted * labels.weight[:, None])
    means = (sums + _PRIOR_TEXTS * prior) / ((held.T @ labels.weight)[:, None] + _PRIOR_TEXTS)
    if labels.task != "regression":
        means, prior = (logit(np.clip(each, 1e-6, 1 - 1e-6)) for each in (means, prior))
    squares = np.square(means - prior)
    return np.asarray(0.5 + squares / (squares.mean(axis=0) + _TINY), np.float32)
