"""Kernel ridge regression that learns its own distance.

As a recursive feature machine, each step stretches the directions in which the last model's output
changes most. The steps work on a sample; only the chosen one is fitted to all the rows. As a
Gaussian process, it has one step, which scales each input by its likelihood.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from dbautoml.scoring.model import Floats, Kernel
from dbautoml.training.algorithms import _likelihood
from dbautoml.training.algorithms._geometry import (
    GEOMETRY_PROXY,
    GEOMETRY_SPACE,
    Points,
    leading_axes,
    similarities,
    squared_distances,
)
from dbautoml.training.data.lesson import Lesson
from dbautoml.training.learner import Algorithm, Fitted, Patience, Shape, Snapshot
from dbautoml.training.losses import AnyFloats
from dbautoml.training.search.space import Choice, Params, Range

_STEPS = 4
_SAMPLE = 1_200
_MOST_ROWS = 40_000
_BLOCK = 2_000
_LIKELIHOOD_ROWS = 3_000
# Inputs that together make up less of the distance than this are not worth their scoring time.
_NEGLIGIBLE = 0.002
_RIDGE_ROWS = 350
_RIDGES = tuple(np.geomspace(0.002, 20, 13).tolist())


@dataclass(frozen=True)
class _Step:
    points: Points
    ridge: float
    loss: float = 0.0


def fit(lesson: Lesson, params: Params) -> Fitted:
    lesson = lesson.at_most(_MOST_ROWS)
    offset = np.average(lesson.train.matrix(), axis=0, weights=lesson.train.weight)
    wanted = lesson.train.matrix() - offset
    learn = _by_likelihood if params["stretch"] == "likelihood" else _by_gradients
    steps = learn(lesson, offset, params)

    @cache
    def at(step: int) -> Snapshot:
        points = steps[step].points
        centres, coefficients = _fit_all(points.train, wanted, steps[step].ridge, lesson, params)
        blocks = np.split(points.held, range(_BLOCK, len(points.held), _BLOCK))
        held = np.vstack([_similar(block, centres, params) @ coefficients for block in blocks])
        body = Kernel(points.recipe, params["shape"], params["gamma"], centres, coefficients)
        return Snapshot(held + offset, lambda: [body], offset)

    return Fitted([step.loss for step in steps], at)


def _by_gradients(lesson: Lesson, offset: Floats, params: Params) -> list[_Step]:
    points, patience = Points.of(lesson, params), Patience(lesson, steps=1)
    wanted, checked = lesson.train.matrix() - offset, lesson.valid.matrix()[:_BLOCK] - offset
    sample = _spread_sample(lesson, wanted, round(_SAMPLE * lesson.effort ** (1 / 3)))
    steps: list[_Step] = []
    while True:
        centres, rows = points.train[sample], points.held[: len(checked)]
        ridge = _choose_ridge(centres, wanted[sample], params)
        coefficients = _solve(centres, wanted[sample], np.full(len(sample), ridge), params)
        errors = _similar(rows, centres, params) @ coefficients - checked
        steps.append(_Step(points, ridge, np.square(errors).sum() / max(len(errors), 1)))
        is_last = params["stretch"] == "none" or len(steps) == _STEPS
        if patience.should_stop(steps[-1].loss) or is_last:
            return steps
        points = points.project(_stretch(centres, coefficients, params))


def _by_likelihood(lesson: Lesson, offset: Floats, params: Params) -> list[_Step]:
    points, wanted = Points.of(lesson, params), lesson.train.matrix() - offset
    sample = _spread_sample(lesson, wanted, _LIKELIHOOD_ROWS)
    scales, ridge = _likelihood.likeliest(points.train[sample], wanted[sample], params, lesson.seed)
    shares = points.sample().var(axis=0) * scales**2
    order = np.argsort(shares)
    kept = np.sort(order[np.cumsum(shares[order]) >= _NEGLIGIBLE * shares.sum()])
    return [_Step(points.times(np.diag(scales)[:, kept]), ridge * params["ridge"])]


def _similar(rows: AnyFloats, centres: AnyFloats, params: Params) -> AnyFloats:
    return similarities(rows, centres, params["shape"], params["gamma"])


def _spread_sample(lesson: Lesson, wanted: Floats, size: int) -> np.ndarray:
    """Rows to stand for all, with more of a rare class than its share."""
    generator = np.random.default_rng(lesson.seed)
    chance = np.linalg.norm(wanted, axis=1) ** 0.5 if lesson.classifies else np.ones(len(wanted))
    return np.sort(np.argsort(generator.exponential(size=len(wanted)) / (chance + 1e-9))[:size])


def _choose_ridge(points: Floats, wanted: Floats, params: Params) -> float:
    """By leave-one-out error on a few rows, where one decomposition serves every choice."""
    few = slice(None, None, len(points) // _RIDGE_ROWS + 1)
    values, vectors = np.linalg.eigh(_similar(points[few], points[few], params))
    rotated, squares = vectors.T @ wanted[few], np.square(vectors)

    def error(ridge: float) -> float:
        inverse = 1 / (np.maximum(values, 0) + ridge)
        residuals = vectors @ (rotated * inverse[:, None]) / (squares @ inverse)[:, None]
        return float(np.square(residuals).sum())

    return float(min(_RIDGES, key=error) * params["ridge"])


def _solve(points: Floats, wanted: Floats, ridges: Floats, params: Params) -> Floats:
    # The Laplace kernel is conditioned well enough for single precision, which is twice as quick.
    single = params["shape"] == "laplace" and ridges.min() >= 1e-3
    narrowed: AnyFloats = points.astype(np.float32) if single else points
    gram = _similar(narrowed, narrowed, params)
    gram[np.diag_indices_from(gram)] += ridges
    factor = cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
    return np.asarray(cho_solve(factor, wanted.astype(gram.dtype), check_finite=False), np.float64)


def _fit_all(
    points: Floats, wanted: Floats, ridge: float, lesson: Lesson, params: Params
) -> tuple[Floats, Floats]:
    """Every row is a centre where that is affordable; otherwise a sample is, after Nyström."""
    weight = lesson.train.weight
    if len(points) <= _exact_rows(lesson.effort) * (1.25 if lesson.is_refit else 1):
        return points, _solve(points, wanted, ridge / weight, params)
    centres = points[_spread_sample(lesson, wanted, round(_centres(lesson.effort)))]
    centres = np.unique(centres, axis=0)
    gram = ridge * _similar(centres, centres, params)
    moments = np.zeros((len(centres), wanted.shape[1]))
    for start in range(0, len(points), _BLOCK):
        block = slice(start, start + _BLOCK)
        root = np.sqrt(weight[block, None])
        similar = _similar(points[block], centres, params) * root
        gram += similar.T @ similar
        moments += similar.T @ (wanted[block] * root)
    gram[np.diag_indices_from(gram)] += 1e-10 * gram.diagonal().mean()
    return centres, cho_solve(cho_factor(gram, check_finite=False), moments)


def _stretch(centres: Floats, coefficients: Floats, params: Params) -> Floats:
    """The root of the mean outer product of the model's gradients, in the present coordinates."""
    points = centres.astype(np.float32)
    slopes = _similar(points, points, params)
    if params["shape"] == "laplace":
        slopes /= np.sqrt(params["gamma"] * squared_distances(points, points) + 1e-4)
    np.fill_diagonal(slopes, 0)
    scatter = np.zeros((points.shape[1],) * 2)
    for column in coefficients.T[:10].astype(np.float32):
        gradients = (slopes @ column)[:, None] * points - slopes @ (column[:, None] * points)
        scatter += gradients.T @ gradients
    scatter += np.eye(len(scatter)) * (1e-6 * np.trace(scatter) / len(scatter) + 1e-30)
    if params["stretch"] == "columns":
        return np.diag(scatter.diagonal() ** params["power"])
    values, vectors = leading_axes(scatter, 0.999)
    stretched: Floats = vectors * values ** params["power"]
    return stretched


def _exact_rows(effort: float) -> float:
    return float(3_400 * effort ** (1 / 3))


def _centres(effort: float) -> float:
    return float(1_000 * effort**0.5)


def seconds(shape: Shape, params: Params) -> float:
    def exact(rows: float) -> float:
        return rows**2 * (1e-8 + 1e-10 * shape.inputs) + rows**3 * 6e-12

    rows, sample = min(shape.rows, _MOST_ROWS), min(shape.rows, _SAMPLE)
    step = exact(sample) + sample**2 * (8e-9 + 4e-11 * shape.inputs * min(shape.width, 10))
    final = exact(rows) if rows <= _exact_rows(1) else rows * (4e-5 + 5e-8 * shape.inputs)
    final += shape.held * min(rows, 2_000) * (1e-8 + 6e-11 * shape.inputs)
    batch = min(shape.rows, _likelihood.BATCH)
    likelihood = _likelihood.STEPS * batch**2 * (4e-8 + 3e-10 * shape.inputs)
    learning = {"none": 0.0, "likelihood": likelihood}.get(params["stretch"], 3 * step)
    return 0.01 + final + 2e-9 * shape.inputs**3 + learning


ALGORITHM = Algorithm(
    view="dense",
    proxy={
        "shape": "laplace", "gamma": 0.1, "ridge": 0.7, "stretch": "columns", "power": 0.2,
        **GEOMETRY_PROXY, "ramps": 12,
    },
    space={
        "ridge": Range(0.05, 5.0, log=True),
        "stretch": Choice(("columns", "likelihood", "directions", "none")),
        "gamma": Range(0.02, 20.0, log=True),
        "shape": Choice(("laplace", "gaussian")),
        "power": Range(0.1, 0.5),
        **GEOMETRY_SPACE,
    },
    fit=fit,
    seconds=seconds,
    efforts=(0.4, 4.0),
    share=5,
)  # fmt: skip
