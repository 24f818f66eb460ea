"""Ridge or logistic regression. With ramps it is an additive model."""

from collections.abc import Iterator

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from dbautoml.scoring.model import Floats, Layer, Network
from dbautoml.text.linear import fit_line
from dbautoml.training.data.inputs import INPUTS, SCALINGS, Scaling
from dbautoml.training.data.lesson import Lesson, Matrix, labelled
from dbautoml.training.learner import Algorithm, Fitted, Patience, Shape, Snapshot
from dbautoml.training.search.space import Choice, Params, Range

# The steps of training: each relaxes the penalty.
_PENALTIES = (300.0, 60.0, 15.0, 4.0, 1.0, 0.2, 0.03, 0.003)
_UNSEEN_CLASS = -12.0
_LABEL_STEPS = 12


def fit(lesson: Lesson, params: Params) -> Fitted:
    design = lesson.design(Scaling(params["scaling"], params["ramps"], levels=50))
    patience, path = Patience(lesson, steps=1), _label_path if lesson.train.is_multilabel else _path
    layers: list[Layer] = []
    outputs: list[Floats] = []
    for layer in path(design.train, lesson):
        layers.append(layer)
        outputs.append(design.held @ layer.weights + layer.bias)
        if patience.should_stop(lesson.loss(outputs[-1])):
            break
    return Fitted(
        patience.curve,
        lambda step: Snapshot(outputs[step], lambda: [Network(design.recipe, (layers[step],))]),
    )


def _path(inputs: Matrix, lesson: Lesson) -> Iterator[Layer]:
    exact = inputs if lesson.classifies else inputs.astype(np.float64)
    model = LogisticRegression(warm_start=True, max_iter=30) if lesson.classifies else Ridge()
    for penalty in _PENALTIES:
        model.set_params(**{"C": 1 / penalty} if lesson.classifies else {"alpha": penalty})
        yield _layer(model.fit(exact, lesson.train.values, lesson.train.weight), lesson)


def _label_path(inputs: Matrix, lesson: Lesson) -> Iterator[Layer]:
    labels, line = labelled(lesson.train), None
    for penalty in _PENALTIES:
        line = fit_line(inputs, labels, np.array(1 / penalty, np.float32), _LABEL_STEPS, line)
        yield Layer(line.weights.astype(np.float64), line.bias.astype(np.float64))


def _layer(model: LogisticRegression | Ridge, lesson: Lesson) -> Layer:
    slopes = np.atleast_2d(model.coef_).T.astype(np.float64)
    intercepts = np.atleast_1d(model.intercept_).astype(np.float64)
    if lesson.width == 1:
        return Layer(slopes, intercepts)
    # A sample may lack classes, and for two of them scikit-learn keeps only the second's line.
    seen = model.classes_.astype(np.intp)
    weights, bias = np.zeros((len(slopes), lesson.width)), np.full(lesson.width, _UNSEEN_CLASS)
    bias[seen] = 0
    weights[:, seen[-len(intercepts) :]], bias[seen[-len(intercepts) :]] = slopes, intercepts
    return Layer(weights, bias)


def seconds(shape: Shape, params: Params) -> float:
    size = shape.inputs * 2 + min(400, shape.inputs * params["ramps"])
    return float(0.02 + shape.rows * (size * (8e-8 + 1e-8 * shape.width) + 2e-6 * shape.width))


ALGORITHM = Algorithm(
    view="dense",
    proxy={"scaling": "robust", "ramps": 4, "inputs": "rich", "keep": 1.0},
    space={
        "ramps": Choice((0, 4, 8, 16)),
        "scaling": Choice(SCALINGS),
        "inputs": Choice(INPUTS),
        "keep": Range(0.1, 1.0, log=True),
    },
    fit=fit,
    seconds=seconds,
    share=2,
)
