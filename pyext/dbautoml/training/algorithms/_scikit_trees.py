"""What the algorithms built on scikit-learn's trees share."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from dbautoml.scoring.model import Floats, Trees
from dbautoml.training.data.inputs import INPUTS
from dbautoml.training.data.lesson import Binned, Lesson
from dbautoml.training.learner import Algorithm, Fitted, Shape, Snapshot
from dbautoml.training.losses import to_logits
from dbautoml.training.search.space import Choice, Params, Range

_TREES = 64
_TREES_AT_ONCE = 16
# Bounds the blob, which would otherwise grow with the table.
_MOST_LEAF_VALUES = 4_000
# In rows. Pure leaves would tie all the rows that no tree votes for, so classes always get some.
_CLASS_SHRINKAGES = (0.1, 0.5, 1.5, 5.0, 15.0, 45.0)
_NUMBER_SHRINKAGES = (0.0, 1.5, 5.0, 15.0)
_LEAST_VOTE = 1e-3
# One model of all the rows stands for every fold's trees. With no more than one fold's, its
# chance errors outweigh what the extra rows bring.
_REFIT_SIZE = 2.0


def read_trees(estimators: Sequence[Any], values: Sequence[Floats], binned: Binned) -> Trees:
    """Joins fitted trees. `values`, joined, has what every node would add as a leaf."""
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


def picks_one_class(lesson: Lesson) -> bool:
    """Sets of labels are learned as numbers, one for each label."""
    return lesson.train.task in ("binary", "multiclass")


def per_output(values: Floats, model: Any, lesson: Lesson) -> Floats:
    """From a column for each class that the model saw to a column for each of our outputs."""
    if not picks_one_class(lesson):
        return values.reshape(len(values), -1)
    spread = np.zeros((len(values), len(lesson.train.classes)))
    spread[:, model.classes_.astype(np.intp)] = values
    return spread[:, -lesson.width :]


def averaged(model: Any, estimators: Sequence[Any], binned: Binned, lesson: Lesson) -> Fitted:
    """A model whose output is the mean of its trees'. Each step shrinks their leaves further."""
    nodes = _Nodes(estimators)
    means = np.concatenate([each.tree_.value for each in estimators])
    means = per_output(means.reshape(len(means), -1), model, lesson)
    reached = model.apply(binned.held).reshape(len(binned.held), -1) + nodes.roots
    strengths = _CLASS_SHRINKAGES if lesson.classifies else _NUMBER_SHRINKAGES

    def values(step: int) -> Floats:
        return nodes.shrunk(means, strengths[step]) / len(estimators)

    @cache
    def held(step: int) -> Floats:
        leaves = values(step)
        return np.asarray(sum(leaves[of_one_tree] for of_one_tree in reached.T))

    def at(step: int) -> Snapshot:
        return Snapshot(held(step), lambda: [read_trees(estimators, [values(step)], binned)])

    def loss(step: int) -> float:
        votes, each = held(step), lesson.train.is_multilabel
        return lesson.loss(to_logits(votes, _LEAST_VOTE, each) if lesson.classifies else votes)

    curve = [loss(0)]
    while len(curve) < len(strengths) and (
        len(curve) <= lesson.steps or np.argmin(curve) == len(curve) - 1
    ):
        curve.append(loss(len(curve)))
    return Fitted(curve, at)


class _Nodes:
    """The nodes of several trees, numbered through."""

    def __init__(self, estimators: Sequence[Any]) -> None:
        trees = [estimator.tree_ for estimator in estimators]
        sizes = np.array([tree.node_count for tree in trees])
        self.roots = np.cumsum(sizes) - sizes
        self._rows = np.concatenate([tree.weighted_n_node_samples for tree in trees])
        local = np.hstack([[tree.children_left, tree.children_right] for tree in trees])
        children, parents = local + np.repeat(self.roots, sizes), self.roots
        self._levels = []
        while len(parents := parents[local[0, parents] >= 0]):
            self._levels.append((parents, children[:, parents]))
            parents = children[:, parents].ravel()

    def shrunk(self, means: Floats, strength: float) -> Floats:
        """Hierarchical shrinkage: a split of few rows moves its children less from their parent."""
        values = means.copy()
        for parents, children in self._levels if strength else ():
            trust = (self._rows[parents] / (self._rows[parents] + strength))[:, None]
            values[children] = values[parents] + trust * (means[children] - means[parents])
        return values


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
    wanted = round(_TREES * lesson.effort * (_REFIT_SIZE if lesson.is_refit else 1))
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
        return _fit_forest(classifier if picks_one_class(lesson) else regressor, lesson, params)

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
        refit_size=_REFIT_SIZE,
        share=share,
    )
