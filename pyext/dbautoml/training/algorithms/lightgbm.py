"""Gradient-boosted trees, grown leaf by leaf."""

import re
from collections.abc import Callable
from typing import Any

import lightgbm
import numpy as np

from dbautoml.scoring.model import Body, Floats, Layer, Network, Trees
from dbautoml.training.data.inputs import INPUTS, Scaling
from dbautoml.training.data.lesson import Binned, Lesson
from dbautoml.training.learner import Algorithm, Fitted, Patience, Shape, Snapshot
from dbautoml.training.losses import constant_scores, logistic, to_logits
from dbautoml.training.search.space import Choice, Params, Range

_ROUNDS_PER_STEP = 10
_MOST_STEPS = 1000


def fit(lesson: Lesson, params: Params) -> Fitted:
    binned, start = lesson.binned(params["fine_bins"]), _Start(lesson, params["linear_start"])
    settings = _settings(lesson, params)
    weight = lesson.train.weight if lesson.train.weighted else None
    # LightGBM has no objective for sets of labels, so it is given their gradients.
    is_sets = lesson.train.is_multilabel
    labels, objective = (None, _label_gradients(lesson)) if is_sets else (lesson.train.values, None)
    train = lightgbm.Dataset(
        binned.train, labels, weight=weight, init_score=start.train, params=settings
    )
    booster = lightgbm.Booster(settings, train)
    held = train.create_valid(binned.held, np.zeros(len(binned.held)), init_score=start.held)
    booster.add_valid(held, "held")
    outputs: list[Floats] = []
    rounds: list[int] = []

    def keep(predictions: Floats, _: lightgbm.Dataset) -> tuple[str, float, bool]:
        columns = predictions.reshape(len(binned.held), -1)
        is_raw = is_sets or not lesson.classifies
        outputs.append(columns.copy() if is_raw else to_logits(columns, 1e-15))
        return "kept", 0.0, False

    patience = Patience(lesson, steps=3)
    for _ in range(_MOST_STEPS):
        for _ in range(_ROUNDS_PER_STEP):
            booster.update(fobj=objective)
        booster.eval_valid(keep)
        rounds.append(booster.current_iteration())  # a round that finds no split adds no tree
        if patience.should_stop(lesson.loss(outputs[-1])):
            break
    booster.free_dataset()

    def at(step: int) -> Snapshot:
        def bodies() -> list[Body]:
            text = booster.model_to_string(num_iteration=rounds[step])
            return [*start.bodies, read_trees(text, binned, lesson.width)]

        return Snapshot(outputs[step], bodies, start.offset)

    return Fitted(patience.curve, at)


def _label_gradients(lesson: Lesson) -> Callable[[Floats, lightgbm.Dataset], tuple[Floats, Floats]]:
    wanted, weight = lesson.train.values, lesson.train.weight[:, None]

    def gradients(raw: Floats, _: lightgbm.Dataset) -> tuple[Floats, Floats]:
        given = logistic(raw.reshape(wanted.shape), each=True)
        return np.squeeze((given - wanted) * weight), np.squeeze(given * (1 - given) * weight)

    return gradients


class _Start:
    """What boosting starts from: a constant, or a line, which trees alone cannot extend."""

    def __init__(self, lesson: Lesson, linear: bool) -> None:
        mean = lesson.train.mean()
        self.offset = constant_scores(lesson.train)
        self.bodies: list[Body] = []
        self.train = np.tile(self.offset, (len(lesson.train), 1))
        self.held = np.tile(self.offset, (len(lesson.held_rows), 1))
        numbers = lesson.only([s for s in lesson.signals if s.role in ("number", "stack", "text")])
        if linear and not lesson.classifies and numbers.signals:
            design = numbers.design(Scaling("standard"))
            inputs = design.train.astype(np.float64)
            gram = inputs.T @ inputs + np.eye(inputs.shape[1]) * len(inputs) ** 0.5
            slopes = np.linalg.solve(gram, inputs.T @ (lesson.train.matrix() - mean))
            self.bodies = [Network(design.recipe, (Layer(slopes, np.zeros(1)),))]
            self.train += inputs @ slopes
            self.held += design.held @ slopes
        if lesson.width == 1:
            self.train, self.held = self.train[:, 0], self.held[:, 0]


def _settings(lesson: Lesson, params: Params) -> dict[str, Any]:
    objective = "l1" if lesson.train.metric.name == "mae" else lesson.train.task
    rows = len(lesson.train)
    return {
        "objective": "none" if lesson.train.is_multilabel else objective,
        "num_class": lesson.width,
        "learning_rate": min(params["rate"] / lesson.effort, 0.35),
        "num_leaves": params["leaves"],
        "min_data_in_leaf": max(1, min(params["leaf_rows"], rows // 12)),
        "feature_fraction": params["column_share"],
        "bagging_fraction": params["row_share"],
        "bagging_freq": 1,
        "lambda_l2": params["l2"],
        "feature_fraction_bynode": params["node_share"],
        "extra_trees": params["random_cuts"],
        "min_sum_hessian_in_leaf": 1e-5,
        "max_delta_step": 8.0 if lesson.classifies else 0.0,
        # Few rows need few bins, and a leaf costs as much as its bins do.
        "max_bin": 1023 if params["fine_bins"] else 255 if rows > 2_000 else 63,
        "min_data_in_bin": 1,
        "bin_construct_sample_cnt": 40_000,
        "boost_from_average": False,
        "force_col_wise": True,
        "metric": "None",
        "num_threads": 1,
        "seed": lesson.seed,
        "verbosity": -1,
    }


def read_trees(text: str, binned: Binned, width: int) -> Trees:
    """From LightGBM's text format, which is many times quicker to get than its JSON."""

    def numbers(key: str) -> Floats:
        lines = re.findall(f"\n{key}=(.*)", text)
        return np.array(" ".join(lines).split(), dtype=np.float64)

    leaves = numbers("num_leaves").astype(np.int32)
    nodes = leaves - 1
    first_leaf, first_node = np.cumsum(leaves) - leaves, np.cumsum(nodes) - nodes

    def children(key: str) -> Any:
        local = numbers(key).astype(np.int32)
        shift = np.where(local < 0, -np.repeat(first_leaf, nodes), np.repeat(first_node, nodes))
        return (local + shift).astype(np.int32)

    inputs = numbers("split_feature").astype(np.intp)
    return Trees(
        roots=np.where(nodes > 0, first_node, ~first_leaf).astype(np.int32),
        first_output=np.arange(len(leaves), dtype=np.int32) % width,
        feature=binned.features[inputs],
        threshold=binned.thresholds(inputs, numbers("threshold")),
        left=children("left_child"),
        right=children("right_child"),
        values=numbers("leaf_value")[:, None],
    )


def seconds(shape: Shape, params: Params) -> float:
    rounds = 80 + 0.2 * shape.rows**0.5 / params["rate"] * (1.5 if params["random_cuts"] else 1)
    leaves = min(params["leaves"], max(2, shape.rows / params["leaf_rows"]))
    inputs = min(shape.inputs, 10 * shape.inputs**0.5) * params["column_share"]
    by_row = shape.rows * (4e-8 + 1.6e-9 * inputs * params["row_share"])
    per_tree = 6e-5 + by_row + leaves * (4e-6 + 5e-7 * inputs)
    return float(shape.rows * shape.inputs * 6e-8 + rounds * shape.width * per_tree)


ALGORITHM = Algorithm(
    view="bins",
    proxy={
        "rate": 0.06, "leaves": 32, "leaf_rows": 15, "column_share": 0.45, "row_share": 0.85,
        "l2": 1.0, "node_share": 1.0, "random_cuts": False, "fine_bins": False,
        "linear_start": False, "inputs": "rich",
    },
    space={
        "leaves": Range(4, 128, log=True, integer=True),
        "random_cuts": Choice((False, True)),
        "leaf_rows": Range(2, 100, log=True, integer=True),
        "column_share": Range(0.1, 1.0),
        "inputs": Choice(INPUTS),
        "l2": Range(0.001, 50, log=True),
        "linear_start": Choice((False, True)),
        "node_share": Range(0.2, 1.0),
        "row_share": Range(0.5, 1.0),
        "fine_bins": Choice((False, True)),
    },
    fit=fit,
    seconds=seconds,
    efforts=(0.3, 3.0),
    bagging_gain=0.006,
    boosts=True,
    share=10,
)  # fmt: skip
