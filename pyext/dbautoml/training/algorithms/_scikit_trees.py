"""What the algorithms built on scikit-learn's trees share."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dbautoml.scoring.model import Floats, Trees
from dbautoml.training.data.inputs import INPUTS
from dbautoml.training.data.lesson import Binned, Lesson
from dbautoml.training.learner import Algorithm, Fitted, Shape, Snapshot
from dbautoml.training.search.space import Choice, Params, Range

_TREES = 64
_TREES_AT_ONCE = 16
# Bounds the blob, which would otherwise grow with the table.
_MOST_LEAF_VALUES = 4_000


def read_trees(estimators: Sequence[Any], values: Sequence[Floats], binned: Binned) -> Trees:
    """Joins fitted trees. `values` has, for each, what every node would add as a leaf."""
    trees = [estimator.tree_ for estimator in estimators]
    sizes = np.array([tree.node_count for tree in trees])
    starts = np.cumsum(sizes) - sizes
    left = np.concatenate([tree.children_left for tree in trees])
    right = np.concatenate([tree.children_right for tree in trees])
    splits = left >= 0
    renumbered = np.where(
        splits, np.cumsum(splits) - 1, -np.cumsum(~splits, dtype=np.int64)
    ).astype(np.int32)
    start = np.repeat(starts, sizes)[splits]
    inputs = np.concatenate([tree.feature for tree in trees])[splits]
    cuts = np.concatenate([tree.threshold for tree in trees])[splits]
    return Trees(
        roots=renumbered[starts],
        first_output=np.zeros(len(trees), np.int32),
        feature=binned.features[inputs],
        threshold=binned.thresholds(inputs, cuts),
        left=renumbered[left[splits] + start],
        right=renumbered[right[splits] + start],
        values=np.concatenate(values)[~splits],
    )


def per_output(values: Floats, model: Any, lesson: Lesson) -> Floats:
    """From a column for each class that the model saw to a column for each of our outputs."""
    if not lesson.classifies:
        return values.reshape(-1, 1)
    spread = np.zeros((len(values), len(lesson.train.classes)))
    spread[:, model.classes_.astype(np.intp)] = values
    return spread[:, -lesson.width :]


def averaged(model: Any, estimators: Sequence[Any], binned: Binned, lesson: Lesson) -> Fitted:
    """A model whose output is the mean of its trees'."""
    predict = model.predict_proba if lesson.classifies else model.predict

    def bodies() -> list[Trees]:
        values = [per_output(each.tree_.value[:, 0], model, lesson) for each in estimators]
        return [read_trees(estimators, [each / len(values) for each in values], binned)]

    return Fitted.once(Snapshot(per_output(predict(binned.held), model, lesson), bodies))


def leaf_rows(lesson: Lesson, wanted: int) -> int:
    return max(wanted, int(len(lesson.train) * lesson.width**0.5 / _MOST_LEAF_VALUES / 2))


def _fit_forest(kind: type, lesson: Lesson, params: Params) -> Fitted:
    binned = lesson.binned()
    forest = kind(
        max_features=math.ceil(params["column_share"] * len(lesson.signals)),
        min_samples_leaf=leaf_rows(lesson, params["leaf_rows"]),
        random_state=lesson.seed,
        warm_start=True,
    )
    weight = lesson.train.weight if lesson.train.weighted else None
    wanted = round(_TREES * lesson.effort)
    for trees in range(_TREES_AT_ONCE, wanted + _TREES_AT_ONCE, _TREES_AT_ONCE):
        forest.set_params(n_estimators=trees).fit(binned.train, lesson.train.values, weight)
        if lesson.out_of_time():
            break
    fitted = averaged(forest, forest.estimators_, binned, lesson)
    return replace(fitted, effort=len(forest.estimators_) / _TREES)


def forest_algorithm(
    classifier: type, regressor: type, proxy: Params, seconds_per_value: float, share: float
) -> Algorithm:
    def fit(lesson: Lesson, params: Params) -> Fitted:
        return _fit_forest(classifier if lesson.classifies else regressor, lesson, params)

    def seconds(shape: Shape, params: Params) -> float:
        values = (
            shape.rows * math.log2(shape.rows + 1) * (2 + shape.inputs * params["column_share"])
        )
        return float(_TREES * (7e-4 + seconds_per_value * values))

    return Algorithm(
        view="bins",
        proxy=proxy,
        space={
            "column_share": Range(0.05, 1.0, log=True),
            "leaf_rows": Range(1, 32, log=True, integer=True),
            "inputs": Choice(INPUTS),
        },
        fit=fit,
        seconds=seconds,
        efforts=(0.5, 3.0),
        gives_probabilities=True,
        share=share,
    )
