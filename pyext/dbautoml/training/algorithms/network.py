"""A neural network with category embeddings and a linear skip connection, trained in numpy."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dbautoml.scoring.model import Dense, Embedding, Layer, Network
from dbautoml.training.algorithms._perceptron import (
    EMBEDDING_SIZE,
    AdamW,
    Muon,
    Perceptron,
    Weights,
)
from dbautoml.training.data.dataset import Signal
from dbautoml.training.data.inputs import INPUTS, SCALINGS, Scaling
from dbautoml.training.data.lesson import Lesson, Matrix
from dbautoml.training.learner import Algorithm, Fitted, Patience, Shape, Snapshot
from dbautoml.training.losses import constant_scores, logistic
from dbautoml.training.search.space import Choice, Params, Range

_WARM_UP = 50
_CHECKPOINTS = 16
_ONE_HOT_LEVELS = 16
# Rarer levels share one embedding, since a few rows cannot teach their own.
_ROWS_PER_EMBEDDING = 20
_MOST_EMBEDDINGS = 500


class _Categories:
    """The categories with too many levels for one-hot entries."""

    def __init__(self, lesson: Lesson) -> None:
        self.signals = [
            signal
            for signal in lesson.signals
            if signal.role == "code" and signal.levels > _ONE_HOT_LEVELS + 1
        ]
        self.sizes = [self._size(signal) for signal in self.signals]
        self.starts = np.cumsum([0, *self.sizes])

    @staticmethod
    def _size(signal: Signal) -> int:
        common = np.bincount(signal.values.astype(np.intp)) >= _ROWS_PER_EMBEDDING
        return min(int(common.sum()), _MOST_EMBEDDINGS) + 1

    def codes(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        codes = np.empty((len(rows), len(self.signals)), np.intp)
        for at, signal in enumerate(self.signals):
            codes[:, at] = self._table_rows(at)[signal.values[rows].astype(np.intp)]
        return codes

    def embeddings(self, table: Matrix) -> Iterator[Embedding]:
        for at, signal in enumerate(self.signals):
            yield Embedding(signal.feature, table[self._table_rows(at)].astype(np.float64))

    def _table_rows(self, at: int) -> NDArray[np.intp]:
        levels = np.arange(self.signals[at].levels)  # codes go from commonest to rarest
        return np.asarray(self.starts[at] + np.minimum(levels, self.sizes[at] - 1))


def fit(lesson: Lesson, params: Params) -> Fitted:
    categories = _Categories(lesson)
    others = [signal for signal in lesson.signals if signal not in categories.signals]
    design = lesson.only(others).design(
        Scaling(params["scaling"], params["ramps"], _ONE_HOT_LEVELS)
    )
    codes, held_codes = categories.codes(lesson.train_rows), categories.codes(lesson.held_rows)
    size = design.train.shape[1] + EMBEDDING_SIZE * codes.shape[1]
    sizes = [size, *[params["width"]] * params["depth"], lesson.width]
    generator = np.random.default_rng(lesson.seed)
    network = Perceptron(sizes, int(categories.starts[-1]), params["dropout"], generator)
    network.weights.biases[-1][:] = constant_scores(lesson.train, 1e-3)

    checkpoints: list[tuple[Weights, Matrix]] = []
    patience = Patience(lesson, steps=4)
    training = _Training(network, lesson, params)
    for average in training.run(design.train, codes):
        weights = Weights.zeros(sizes, int(categories.starts[-1]))
        weights.flat[:] = average
        checkpoints.append((weights, weights.predict(design.held, held_codes)))
        if patience.should_stop(lesson.loss(checkpoints[-1][1])):
            break

    def at(step: int) -> Snapshot:
        weights, held = checkpoints[step]
        return Snapshot(held, lambda: [_body(weights, design.recipe, categories)])

    return Fitted(patience.curve, at, training.effort)


class _Training:
    def __init__(self, network: Perceptron, lesson: Lesson, params: Params) -> None:
        self.effort = lesson.effort
        self._network, self._lesson = network, lesson
        self._adam, self._muons = _optimisers(network, params)
        self._updates = _updates(len(lesson.train), params)
        self._batches = _batches(len(lesson.train), lesson.seed)
        self._wanted = lesson.train.matrix().astype(np.float32)
        self._weight = lesson.train.weight.astype(np.float32)[:, None]

    def run(self, numbers: Matrix, codes: NDArray[np.intp]) -> Iterator[Matrix]:
        """Yields a moving average of the weights at each checkpoint."""
        started = time.monotonic()
        for update in range(_WARM_UP):
            self._update(numbers, codes, (update + 1) / _WARM_UP)
        # A shorter schedule, which ends at a low rate, beats a long one that time cuts off.
        now = time.monotonic()
        affordable = 0.9 * (self._lesson.deadline - now) / (now - started) * _WARM_UP
        self.effort = min(self.effort, max(affordable / self._updates, 0.02))
        length = math.ceil(self._updates * self.effort / _CHECKPOINTS)
        average = self._network.weights.flat.copy()
        for update in range(1, length * _CHECKPOINTS + 1):
            self._update(
                numbers, codes, math.cos(math.pi / 2 * update / length / _CHECKPOINTS) ** 2
            )
            if update % 4 == 0:
                average += (self._network.weights.flat - average) * min(1.0, 4 / (0.1 * update + 1))
            if update % length == 0:
                yield average

    def _update(self, numbers: Matrix, codes: NDArray[np.intp], rate: float) -> None:
        rows, lesson = next(self._batches), self._lesson
        output = self._network.forward(numbers[rows], codes[rows])
        given = logistic(output, lesson.train.is_multilabel) if lesson.classifies else output
        error = given - self._wanted[rows]
        if lesson.train.metric.name == "mae":
            error = np.clip(error * 10, -1, 1)
        self._network.backward(error * self._weight[rows], codes[rows])
        for muon in self._muons:
            muon.step(rate)
        self._adam.step(self._network.gradients.flat, rate)


def _optimisers(network: Perceptron, params: Params) -> tuple[AdamW, list[Muon]]:
    """Muon may step the hidden layers' matrices. Adam steps the rest, and decays them all."""
    sizes = [len(matrix) for matrix in network.weights.matrices] + [network.weights.skip.shape[1]]
    rates, decays = (Weights.zeros(sizes, len(network.weights.table)) for _ in range(2))
    rates.flat[:] = params["rate"]
    rates.gains[:] *= 4
    rates.table[:] *= 2
    for part in (decays.table, decays.skip, *decays.matrices):
        part[:] = params["rate"] * params["decay"]
    muons = []
    for layer in range(params["depth"] if params["muon"] else 0):
        rates.matrices[layer][:] = 0
        weights, gradient = network.weights.matrices[layer], network.gradients.matrices[layer]
        muons.append(Muon(weights, gradient, params["rate"]))
    return AdamW(network.weights.flat, rates.flat, decays.flat), muons


def _batch_size(rows: int) -> int:
    return min(rows, int(np.clip(2 ** round(math.log2(2 * rows**0.5)), 64, 512)))


def _updates(rows: int, params: Params) -> float:
    return float(params["length"] * 800 * (max(rows, 300) / 1000) ** 0.3)


def _batches(rows: int, seed: int) -> Iterator[NDArray[np.intp]]:
    generator, size = np.random.default_rng(seed), _batch_size(rows)
    while True:
        yield from generator.permutation(rows)[: rows // size * size].reshape(-1, size)


def _body(weights: Weights, recipe: Dense, categories: _Categories) -> Network:
    gains = weights.gains.astype(np.float64)[:, None]
    matrices = [matrix.astype(np.float64) for matrix in weights.matrices]
    matrices[0] *= gains
    layers = map(Layer, matrices, [bias.astype(np.float64) for bias in weights.biases])
    embeddings = (*recipe.embeddings, *categories.embeddings(weights.table))
    return Network(replace(recipe, embeddings=embeddings), tuple(layers), weights.skip * gains)


def seconds(shape: Shape, params: Params) -> float:
    size = 2 * shape.inputs + min(400, shape.inputs * params["ramps"])
    weights = params["width"] * (size + params["width"] * (params["depth"] - 1) + shape.width)
    update = 7e-5 + weights * (1.5e-9 + 6e-11 * _batch_size(shape.rows))
    update += params["muon"] * (1e-4 + 5e-10 * weights * min(params["width"], size))
    return float(_updates(shape.rows, params) * update + shape.rows * size * 2e-8)


ALGORITHM = Algorithm(
    view="dense",
    proxy={
        "rate": 0.01, "width": 96, "depth": 2, "dropout": 0.05, "decay": 1.0, "length": 1.5,
        "ramps": 16, "scaling": "robust", "inputs": "rich", "keep": 1.0, "muon": False,
    },
    space={
        "ramps": Choice((0, 6, 16, 32)),
        "decay": Range(0.03, 6.0, log=True),
        "rate": Range(0.001, 0.03, log=True),
        "dropout": Range(0.0, 0.4),
        "depth": Choice((1, 2, 3)),
        "scaling": Choice(SCALINGS),
        "inputs": Choice(INPUTS),
        "width": Choice((48, 96, 160)),
        "keep": Range(0.1, 1.0, log=True),
    },
    fit=fit,
    seconds=seconds,
    efforts=(0.25, 6.0),
    bagging_gain=0.025,
    prefers_folds=True,
    share=9,
)  # fmt: skip
