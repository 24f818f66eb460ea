"""A weighted mean of the nearest training rows."""

import numpy as np

from dbautoml.scoring.model import Floats, Neighbours
from dbautoml.training.algorithms._geometry import (
    GEOMETRY_PROXY,
    GEOMETRY_SPACE,
    Points,
    squared_distances,
)
from dbautoml.training.data.lesson import Lesson
from dbautoml.training.learner import Algorithm, Fitted, Shape, Snapshot
from dbautoml.training.search.space import Params, Range

# Scoring reads every point for every row.
_MOST_ROWS = 8_000
_BLOCK = 128


def fit(lesson: Lesson, params: Params) -> Fitted:
    lesson = lesson.at_most(_MOST_ROWS)
    points, train = Points.of(lesson, params), lesson.train
    distinct, owner = np.unique(points.train, axis=0, return_inverse=True)
    mass = np.bincount(owner, train.weight).astype(np.float64)
    sums = [np.bincount(owner, train.weight * column) for column in train.matrix().T]
    body = Neighbours(
        inputs=points.recipe,
        points=distinct,
        targets=np.stack(sums, axis=1) / mass[:, None],
        mass=mass,
        k=min(params["neighbours"], len(distinct) - 1),
        softening=params["softening"],
        prior=train.mean(),
        prior_weight=1e-2,
    )
    blocks = np.split(points.held, range(_BLOCK, len(points.held), _BLOCK))
    return Fitted.once(
        Snapshot(np.vstack([_predict(body, rows) for rows in blocks]), lambda: [body])
    )


def _predict(body: Neighbours, rows: Floats) -> Floats:
    distances = squared_distances(rows, body.points)
    nearest = np.argpartition(distances, body.k, axis=1)[:, : body.k + 1]
    closeness = 1 / (np.take_along_axis(distances, nearest, axis=1) + body.softening)
    weights = (closeness - closeness[:, -1:]) * body.mass[nearest]
    total = np.einsum("rk,rkw->rw", weights, body.targets[nearest]) + body.prior_weight * body.prior
    return np.asarray(total / (weights.sum(axis=1, keepdims=True) + body.prior_weight))


def seconds(shape: Shape, params: Params) -> float:
    return 0.01 + min(shape.rows, _MOST_ROWS) * shape.held * (5e-9 + 5e-11 * shape.inputs)


ALGORITHM = Algorithm(
    view="dense",
    proxy={"neighbours": 20, "softening": 0.003, **GEOMETRY_PROXY},
    space={
        "neighbours": Range(3, 100, log=True, integer=True),
        "softening": Range(0.0003, 0.3, log=True),
        **GEOMETRY_SPACE,
    },
    fit=fit,
    seconds=seconds,
    share=0.8,
)
