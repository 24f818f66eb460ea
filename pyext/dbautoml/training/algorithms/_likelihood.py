"""A kernel's scale for each input, and its ridge, by a Gaussian process's marginal likelihood."""

import numpy as np
from scipy.linalg import lapack

from dbautoml.scoring.model import Floats
from dbautoml.training.algorithms._geometry import similarities
from dbautoml.training.data.lesson import Matrix
from dbautoml.training.search.space import Params

STEPS = 25
BATCH = 500
_RATE = 0.35
_FIRST_RIDGE = 0.1
# Single precision needs this much to factorise.
_LEAST_RIDGE = 2e-4
# How strongly the inputs' scales are drawn together.
_PRIOR = 3.0


def likeliest(points: Floats, wanted: Floats, params: Params, seed: int) -> tuple[Floats, float]:
    """By Adam on batches of rows. It steps in logarithms: each input's, a shared one, the ridge."""
    generator = np.random.default_rng(seed)
    logs = np.append(np.zeros(points.shape[1] + 1), np.log(_FIRST_RIDGE))
    mean, square = np.zeros_like(logs), np.zeros_like(logs)
    pull = _PRIOR * min(1.0, BATCH / len(points)) / wanted.shape[1] ** 0.5
    for step in range(1, STEPS + 1):
        rows = generator.permutation(len(points))[:BATCH]
        scaled = (points[rows] * np.exp(logs[:-2] + logs[-2])).astype(np.float32)
        own, ridge = _gradients(scaled, wanted[rows].astype(np.float32), np.exp(logs[-1]), params)
        gradient = np.r_[own + pull * logs[:-2], own.sum(), ridge]
        mean += 0.3 * (gradient - mean)
        square += 0.1 * (gradient**2 - square)
        direction = mean / (1 - 0.7**step) / (np.sqrt(square / (1 - 0.9**step)) + 0.05)
        logs -= _RATE * (1 - step / (STEPS + 3)) * direction
    return np.exp(logs[:-2] + logs[-2]), float(np.exp(logs[-1]) + _LEAST_RIDGE)


def _gradients(
    points: Matrix, wanted: Matrix, ridge: float, params: Params
) -> tuple[Matrix, float]:
    """Of the negative log likelihood, with the signal's variance at its best value."""
    similar = similarities(points, points, params["shape"], params["gamma"])
    inverse = _inverse(similar, ridge + _LEAST_RIDGE)
    solved = inverse @ wanted
    variance = float((solved * wanted).sum()) / len(wanted)
    by_entry = inverse - solved @ solved.T / max(variance, 1e-30)
    by_ridge = ridge * float(np.trace(by_entry)) / 2
    np.fill_diagonal(by_entry, 0)
    # Each entry's slope in the squared distance.
    by_entry *= similar
    if params["shape"] == "laplace":
        by_entry /= -2 * np.log(np.maximum(similar, 1e-30))
    spreads = by_entry.sum(axis=1) @ np.square(points) - (points * (by_entry @ points)).sum(axis=0)
    return -2 * params["gamma"] * spreads, by_ridge


def _inverse(similar: Matrix, ridge: float) -> Matrix:
    gram = similar.copy()
    gram[np.diag_indices_from(gram)] += ridge
    factor, failed = lapack.spotrf(gram.T, lower=True, overwrite_a=True)
    if failed:  # rounding has outweighed the ridge
        return _inverse(similar, 4 * ridge) if ridge < 1 else np.eye(len(gram), dtype=np.float32)
    lower: Matrix = lapack.spotri(factor, lower=True, overwrite_c=True)[0]
    return lower + np.tril(lower, -1).T
