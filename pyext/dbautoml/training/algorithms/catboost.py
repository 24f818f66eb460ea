"""Gradient-boosted symmetric trees, on our own category encodings."""

import json
import tempfile
from typing import Any

import catboost
import numpy as np

from dbautoml.scoring.model import SymmetricTrees
from dbautoml.training.data.inputs import INPUTS
from dbautoml.training.data.lesson import Binned, Lesson
from dbautoml.training.learner import Algorithm, Fitted, Patience, Shape, Snapshot
from dbautoml.training.search.space import Choice, Params, Range

_ROUNDS_PER_STEP = 10
_MOST_ROUNDS = 5000
_LOSSES = {
    "binary": "Logloss",
    "multiclass": "MultiClass",
    "multilabel": "MultiLogloss",
    "regression": "RMSE",
}


class _Stopper:
    def __init__(self, lesson: Lesson) -> None:
        self.patience = Patience(lesson, steps=3)

    def after_iteration(self, info: Any) -> bool:
        if info.iteration == 1 or (info.iteration - 1) % _ROUNDS_PER_STEP:
            return True
        losses = next(iter(info.metrics.get("validation", {}).values()), [0.0])
        return not self.patience.should_stop(losses[-1])


def fit(lesson: Lesson, params: Params) -> Fitted:
    binned, stopper = lesson.binned(), _Stopper(lesson)
    train = catboost.Pool(binned.train, lesson.train.values, weight=lesson.train.weight)
    valid = lesson.valid
    held = None
    if len(valid):
        held = catboost.Pool(binned.held[: len(valid)], valid.values, weight=valid.weight)
    model = catboost.CatBoost(_settings(lesson, params))
    model.fit(train, eval_set=held, callbacks=[stopper])

    def at(step: int) -> Snapshot:
        trees = min((step + 1) * _ROUNDS_PER_STEP + 1, model.tree_count_)
        raw = model.predict(binned.held, "RawFormulaVal", ntree_end=trees, thread_count=1)
        return Snapshot(
            raw.reshape(len(binned.held), -1),
            lambda: [_read_trees(model, trees, binned, lesson.width)],
            np.asarray(model.get_scale_and_bias()[1], np.float64),
        )

    return Fitted(stopper.patience.curve or [0.0], at)


def _settings(lesson: Lesson, params: Params) -> dict[str, Any]:
    task, rows = lesson.train.task, len(lesson.train)
    settings = {
        "loss_function": "MAE" if lesson.train.metric.name == "mae" else _LOSSES[task],
        "iterations": _MOST_ROUNDS,
        "learning_rate": min(params["rate"] * lesson.width**0.4 / lesson.effort, 0.5),
        "depth": params["depth"],
        "l2_leaf_reg": params["l2"],
        "rsm": min(params["column_share"], max(0.1, 40 / len(lesson.signals))),
        "random_strength": params["noise"],
        "border_count": 254 if rows > 30_000 else 128 if rows > 4_000 else 48,
        "boosting_type": "Plain",
        "bootstrap_type": "No",
        "leaf_estimation_iterations": 1,
        "score_function": params["split_score"],
        "use_best_model": False,
        # Each round copies the losses so far for the callback, so keep them few.
        "metric_period": _ROUNDS_PER_STEP,
        "thread_count": 1,
        "random_seed": lesson.seed,
        "allow_writing_files": False,
        "logging_level": "Silent",
    }
    return settings | ({"classes_count": lesson.width} if task == "multiclass" else {})


def _read_trees(model: Any, count: int, binned: Binned, width: int) -> SymmetricTrees:
    # CatBoost writes only to a path. A file with no name cannot be left behind by a kill.
    with tempfile.TemporaryFile() as file:
        model.save_model(f"/dev/fd/{file.fileno()}", format="json")
        file.seek(0)
        trees = json.load(file)["oblivious_trees"][:count]
    depth = max(1, *(len(tree["splits"] or ()) for tree in trees))
    inputs, cuts = np.zeros((count, depth), np.intp), np.full((count, depth), np.inf)
    values = np.zeros((count, 2**depth, width))
    for at, tree in enumerate(trees):
        for level, split in enumerate(tree["splits"] or ()):
            inputs[at, level], cuts[at, level] = split["float_feature_index"], split["border"]
        leaves = np.reshape(tree["leaf_values"], (-1, width))
        values[at, : len(leaves)] = leaves
    padding = np.isinf(cuts)
    thresholds = np.where(padding, np.inf, binned.thresholds(inputs, np.where(padding, 0, cuts)))
    return SymmetricTrees(binned.features[inputs], thresholds, values)


def seconds(shape: Shape, params: Params) -> float:
    rounds = 40 + 0.25 * shape.rows**0.5 / params["rate"]
    inputs = min(shape.inputs * params["column_share"], max(40, shape.inputs / 10))
    bins = 100 if shape.rows > 4_000 else 30
    by_row = shape.rows * (4e-8 + params["depth"] * (5e-9 + 1.2e-9 * inputs))
    by_leaf = 2 ** params["depth"] * inputs * bins * 6e-9
    return float(0.05 + rounds * (2e-4 + shape.width * (by_row + by_leaf)))


ALGORITHM = Algorithm(
    view="bins",
    proxy={
        "rate": 0.08, "depth": 6, "l2": 3.0, "column_share": 0.5, "noise": 1.0,
        "split_score": "Cosine", "inputs": "rich",
    },
    space={
        "depth": Range(3, 8, integer=True),
        "inputs": Choice(INPUTS),
        "l2": Range(0.1, 30, log=True),
        "noise": Range(0.1, 10, log=True),
        "split_score": Choice(("Cosine", "L2")),
        "column_share": Range(0.2, 1.0),
    },
    fit=fit,
    seconds=seconds,
    efforts=(0.3, 3.0),
    bagging_gain=0.004,
    boosts=True,
    share=8,
)  # fmt: skip
