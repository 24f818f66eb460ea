"""Support vector machines with a Gaussian kernel, one for each output."""

import numpy as np
from sklearn.svm import SVC, SVR

from dbautoml.scoring.model import Kernel
from dbautoml.training.algorithms._geometry import (
    GEOMETRY_PROXY,
    GEOMETRY_SPACE,
    Points,
    similarities,
)
from dbautoml.training.data.lesson import Lesson
from dbautoml.training.learner import Algorithm, Fitted, Shape, Snapshot
from dbautoml.training.search.space import Params, Range

_MOST_ROWS = 4_000
_BLOCK = 2_000


def fit(lesson: Lesson, params: Params) -> Fitted:
    lesson = lesson.at_most(_MOST_ROWS)
    points, gamma = Points.of(lesson, params), params["gamma"]
    gram = similarities(points.train, points.train, "gaussian", gamma)
    coefficients, offset = np.zeros((len(gram), lesson.width)), np.full(lesson.width, -1.0)
    kind = SVC if lesson.classifies else SVR
    for output, wanted in enumerate(lesson.train.matrix().T):
        if np.ptp(wanted):  # a sample may lack a class
            machine = kind(kernel="precomputed", C=params["cost"], max_iter=20 * len(gram))
            machine.fit(gram, wanted, lesson.train.weight)
            coefficients[machine.support_, output] = machine.dual_coef_[0]
            offset[output] = machine.intercept_[0]
    support = coefficients.any(axis=1)
    body = Kernel(points.recipe, "gaussian", gamma, points.train[support], coefficients[support])
    blocks = np.split(points.held, range(_BLOCK, len(points.held), _BLOCK))
    held = [
        similarities(rows, body.centres, "gaussian", gamma) @ body.coefficients for rows in blocks
    ]
    return Fitted.once(Snapshot(np.vstack(held) + offset, lambda: [body], offset))


def seconds(shape: Shape, params: Params) -> float:
    rows = min(shape.rows, _MOST_ROWS)
    return 0.01 + rows * (rows + shape.held) * (1e-8 + 5e-11 * shape.inputs + 3e-9 * shape.width)


ALGORITHM = Algorithm(
    view="dense",
    proxy={"cost": 3.0, "gamma": 1.0, **GEOMETRY_PROXY},
    space={
        "cost": Range(0.1, 300.0, log=True),
        "gamma": Range(0.05, 20.0, log=True),
        **GEOMETRY_SPACE,
    },
    fit=fit,
    seconds=seconds,
    share=1.5,
)
