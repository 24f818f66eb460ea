"""Shallow trees, each fitted to the rows that the ones before it got wrong."""

from typing import Any

import numpy as np
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from dbautoml.scoring.model import Floats
from dbautoml.training.algorithms._scikit_trees import read_trees
from dbautoml.training.data.inputs import INPUTS
from dbautoml.training.data.lesson import Lesson
from dbautoml.training.learner import Algorithm, Fitted, Shape, Snapshot
from dbautoml.training.search.space import Choice, Params, Range

_TREES = 60


def fit(lesson: Lesson, params: Params) -> Fitted:
    binned = lesson.binned()
    boost, tree = (
        (AdaBoostClassifier, DecisionTreeClassifier)
        if lesson.classifies
        else (AdaBoostRegressor, DecisionTreeRegressor)
    )
    model = boost(
        tree(max_depth=params["depth"], max_features=params["column_share"]),
        n_estimators=round(_TREES * lesson.effort),
        learning_rate=params["rate"],
        random_state=lesson.seed,
    )
    model.fit(binned.train, lesson.train.values, lesson.train.weight)
    # Regression takes the trees' weighted mean: their median would not be a sum of trees.
    weights = model.estimator_weights_[: len(model.estimators_)] + 1e-12
    voters = list(zip(model.estimators_, weights / weights.sum(), strict=True))
    held = np.sum([w * _votes(each.predict(binned.held), lesson) for each, w in voters], axis=0)
    values = [w * _votes(_node_predictions(each, lesson), lesson) for each, w in voters]
    return Fitted.once(Snapshot(held, lambda: [read_trees(model.estimators_, values, binned)]))


def _node_predictions(tree: Any, lesson: Lesson) -> Floats:
    values = tree.tree_.value[:, 0]
    return np.asarray(tree.classes_[values.argmax(axis=1)] if lesson.classifies else values[:, 0])


def _votes(predictions: Floats, lesson: Lesson) -> Floats:
    if lesson.width == 1:
        return predictions[:, None]
    return np.asarray(predictions[:, None] == np.arange(lesson.width), np.float64)


def seconds(shape: Shape, params: Params) -> float:
    inputs = 2 + shape.inputs * params["column_share"]
    return float(_TREES * (2e-3 + 2.5e-8 * shape.rows * inputs * params["depth"]))


ALGORITHM = Algorithm(
    view="bins",
    proxy={"depth": 4, "rate": 0.5, "column_share": 0.3, "inputs": "encoded"},
    space={
        "depth": Range(1, 10, integer=True),
        "rate": Range(0.05, 1.5, log=True),
        "column_share": Range(0.1, 1.0),
        "inputs": Choice(INPUTS),
    },
    fit=fit,
    seconds=seconds,
    efforts=(0.5, 3.0),
    share=0.4,
)
